// The calls of uroce/port.h.
#include <uroce/port.h>

#include "lib/boundary.h"
#include "lib/open.h"
#include "pmd/ethdev/ethdev_port.h"

namespace uroce::lib {
namespace {

using pmd::EthdevPort;

std::string or_empty(const char* given) { return given == nullptr ? "" : given; }

const char* required_text(const char* given, std::string_view name) {
  return &required(given, name);
}

pmd::EthdevOptions ethdev_options(const uroce_port_attr& attr) {
  if ((attr.flags & ~uint64_t{UROCE_PORT_PROMISCUOUS}) != 0) {
    refuse(EOPNOTSUPP, "uroce_port_attr.flags has bits that this release does not know");
  }
  if (attr.pause > UROCE_PAUSE_BOTH) {
    refuse(EINVAL, "uroce_port_attr.pause is ", attr.pause, ": give one of enum uroce_pause");
  }
  pmd::EthdevOptions options{
      .port_id = attr.port_id,
      .mtu = attr.mtu,
      .rx_descriptors = attr.rx_descriptors,
      .tx_descriptors = attr.tx_descriptors,
      .pool_size = attr.pool_size,
      .promiscuous = (attr.flags & UROCE_PORT_PROMISCUOUS) != 0,
      .log = log,
  };
  if (!or_empty(attr.mac).empty()) options.mac = pmd::parse_mac(attr.mac);
  if (attr.pause != UROCE_PAUSE_DEFAULT) {
    const bool both = attr.pause == UROCE_PAUSE_BOTH;
    options.pause = {both || attr.pause == UROCE_PAUSE_RX, both || attr.pause == UROCE_PAUSE_TX};
  }
  return options;
}

void refuse_what_the_kernel_decides(const uroce_port_attr& attr) {
  const auto given = [](const char* field) { return !or_empty(field).empty(); };
  const auto settings = std::to_array<std::pair<const char*, bool>>({
      {"an address", given(attr.address)},
      {"an MTU", attr.mtu != 0},
      {"a port number", attr.port_id != 0},
      {"a VLAN", attr.vlan_id != 0},
      {"a gateway", given(attr.gateway)},
      {"neighbours", given(attr.neighbours)},
      {"a MAC address", given(attr.mac)},
      {"a tap", given(attr.tap)},
      {"transmit descriptors", attr.tx_descriptors != 0},
      {"pause frames", attr.pause != UROCE_PAUSE_DEFAULT},
      {"promiscuous mode", attr.flags != 0},
  });
  for (const auto& [name, is_set] : settings) {
    if (!is_set) continue;
    refuse(EINVAL, "cannot set ", name, " on interface ", pmd::in_quotes(attr.interface),
           ", whose settings are the kernel's: leave it out");
  }
}

std::unique_ptr<EthdevPort> open_port(const uroce_port_attr& attr) {
  const pmd::EthdevOptions options = ethdev_options(attr);
  if (attr.interface != nullptr) {
    refuse_what_the_kernel_decides(attr);
    return EthdevPort::open_on_interface(options, attr.interface);
  }
  const pmd::HostSettings settings = pmd::parse_settings(
      or_empty(attr.address), or_empty(attr.gateway), or_empty(attr.neighbours), attr.vlan_id);
  return EthdevPort::open(options, settings, or_empty(attr.tap));
}

/// Runs `call` on the device's port as the engine's owner, and returns 0 or an errno.
template <class Call>
int on_ethdev(ibv_context* context, const Call& call) {
  return errno_of([&] {
    with_port(&required(context, "context"), [&call](pmd::Port& port) {
      auto* ethdev = dynamic_cast<EthdevPort*>(&port);
      if (ethdev == nullptr) refuse(EOPNOTSUPP, "the device is not on a DPDK port");
      call(*ethdev);
    });
  });
}

}  // namespace
}  // namespace uroce::lib

namespace lib = uroce::lib;
namespace pmd = uroce::pmd;

ibv_context* uroce_open_device(const uroce_port_attr* port, const uroce_device_attr* device) {
  return lib::null_on_error([&] {
    auto opened = lib::open_port(lib::read_sized(&lib::required(port, "port"), "uroce_port_attr"));
    ibv_context* context = lib::open_device(std::move(opened), device);
    lib::on_ethdev(context, [](pmd::EthdevPort& ethdev) { ethdev.close_in_the_end(); });
    return context;
  });
}

int uroce_add_address(ibv_context* context, const char* address) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    port.own_network().add_address(pmd::parse_prefix(lib::required_text(address, "address")),
                                   port.now());
  });
}

int uroce_remove_address(ibv_context* context, const char* address) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    const std::string_view given = lib::required_text(address, "address");
    port.own_network().remove_address(pmd::parse_address(given.substr(0, given.find('/'))),
                                      port.now());
  });
}

int uroce_set_neighbour(ibv_context* context, const char* address, const char* mac) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    port.own_network().set_neighbour(
        pmd::parse_address(lib::required_text(address, "address")),
        mac == nullptr ? std::nullopt : std::optional(pmd::parse_mac(mac)));
  });
}

int uroce_stop_port(ibv_context* context) {
  return lib::on_ethdev(context, [](pmd::EthdevPort& port) { port.stop(); });
}

int uroce_start_port(ibv_context* context) {
  return lib::on_ethdev(context, [](pmd::EthdevPort& port) { port.start(); });
}

int uroce_reset_port(ibv_context* context) {
  return lib::on_ethdev(context, [](pmd::EthdevPort& port) { port.reset(); });
}

int uroce_set_impairment(ibv_context* context, const uroce_impairment* impairment) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    const uroce_impairment asked = lib::read_sized(impairment, "uroce_impairment");
    port.impair({asked.seed, asked.loss, asked.duplication, asked.reordering, asked.corruption});
  });
}
