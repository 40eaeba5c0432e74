#include "pmd/ethdev/driver.h"

#include <algorithm>
#include <array>

namespace uroce::pmd {
namespace {

// From the drivers' source in DPDK 22.11 and 24.11.
constexpr std::array kKnownDrivers = std::to_array<DriverTraits>({
    {"net_af_packet", Driver::af_packet, 32, 32},
    {"net_af_xdp", Driver::af_xdp, kXdpFillRing},
    {"net_memif", Driver::memif, 32, 32, true},
    {"net_ring", Driver::ring, 32, 1024, true},
    {"net_tap", Driver::tap, 32, 32, true},
    {"net_vhost", Driver::vhost, 32, 32, true},

    // Scatter adds an aggregation ring that is four times as long as the receive ring.
    {.name = "net_bnxt", .mbufs_per_scatter_descriptor = 5},
    // Each receive queue has two rings of buffers.
    {.name = "net_idpf", .mbufs_per_descriptor = 2},
    {.name = "net_vmxnet3", .mbufs_per_descriptor = 2},
    // The mailbox to the parent holds 30 groups, and the driver drops the rest without an error.
    // It can also miss the message by which the parent tells of a reset, which then shows only in
    // the link. igb's function reports the parent's carrier, and ixgbe's whether the parent
    // answers.
    {.name = "net_e1000_igb_vf", .most_groups = 30, .after_link_loss = LinkLoss::reset_when_up},
    {.name = "net_ixgbe_vf", .most_groups = 30, .after_link_loss = LinkLoss::reset_until_up},
    // The timer is the watchdog, and is also what reports that the device needs a reset.
    {.name = "net_ena", .uses_timers = true},
    // As seen on QEMU's e1000 and e1000e.
    {.name = "net_e1000_em", .loses_interrupts = true},
    {.name = "net_netvsc", .ignores_configured_mtu = true},
});

}  // namespace

DriverTraits traits_of(std::string_view name) {
  const auto* known = std::ranges::find(kKnownDrivers, name, &DriverTraits::name);
  return known == kKnownDrivers.end() ? DriverTraits{} : *known;
}

}  // namespace uroce::pmd
