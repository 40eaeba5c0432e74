// What is known of particular poll-mode drivers, beyond what ethdev reports of them.
#pragma once

#include <cstdint>
#include <string_view>

namespace uroce::pmd {

/// The virtual drivers that are set up in a way of their own. A NIC's is `other`.
enum class Driver : uint8_t { other, af_packet, af_xdp, memif, ring, tap, vhost };

/// What a port needs once its link has gone down.
enum class LinkLoss : uint8_t {
  recovers,
  /// The link stays down until a reset succeeds.
  reset_until_up,
  /// The link comes back by itself, but carries nothing until a reset.
  reset_when_up,
};

/// The mbufs that the AF_XDP driver lends to the kernel, whatever its descriptors.
inline constexpr uint16_t kXdpFillRing = 2048;

struct DriverTraits {
  std::string_view name;
  Driver kind = Driver::other;
  /// The default descriptors. For a virtual port, the mbufs that it may hold.
  uint16_t rx_descriptors = 1024;
  uint16_t tx_descriptors = 512;
  /// The port delivers every frame, so it need not be told of our MAC or groups.
  bool unfiltered = false;
  /// How many mbufs the driver takes for each receive descriptor, without and with scatter.
  uint8_t mbufs_per_descriptor = 1;
  uint8_t mbufs_per_scatter_descriptor = mbufs_per_descriptor;
  /// The longest multicast list to give it. Each change rewrites the whole list.
  uint16_t most_groups = 128;
  LinkLoss after_link_loss = LinkLoss::recovers;
  /// The driver arms an rte_timer when the port starts.
  bool uses_timers = false;
  /// The driver accepts receive interrupts, but frames do not raise them.
  bool loses_interrupts = false;
  /// The port stays at MTU 1500 unless rte_eth_dev_set_mtu() works.
  bool ignores_configured_mtu = false;
};

/// `name` is rte_eth_dev_info::driver_name. An unknown driver gets the defaults.
DriverTraits traits_of(std::string_view name);

}  // namespace uroce::pmd
