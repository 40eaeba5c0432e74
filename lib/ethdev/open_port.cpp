#include "lib/ethdev/open_port.h"

#include "roce/wire/error.h"

namespace uroce::lib {
namespace {

std::string or_empty(const char* given) { return given == nullptr ? "" : given; }

pmd::EthdevOptions ethdev_options(const uroce_port_attr& attr, PortLog log) {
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

}  // namespace

std::unique_ptr<pmd::EthdevPort> open_port(const uroce_port_attr& attr, PortLog log) {
  const pmd::EthdevOptions options = ethdev_options(attr, log);
  if (attr.interface != nullptr) {
    refuse_what_the_kernel_decides(attr);
    return pmd::EthdevPort::open_on_interface(options, attr.interface);
  }
  const pmd::HostSettings settings = pmd::parse_settings(
      or_empty(attr.address), or_empty(attr.gateway), or_empty(attr.neighbours), attr.vlan_id);
  return pmd::EthdevPort::open(options, settings, or_empty(attr.tap));
}

}  // namespace uroce::lib
