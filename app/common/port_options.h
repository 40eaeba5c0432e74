// The options that describe a port, alike in every program that opens one. Free of DPDK.
#pragma once

#include <uroce/port.h>

#include <optional>
#include <string>

#include "app/common/command_line.h"
#include "pmd/udp/options.h"

namespace uroce::app {

/// The fields of uroce_port_attr, with strings that it owns.
struct PortOptions {
  std::string addresses;
  std::string gateways;
  std::string neighbours;
  std::string mac;
  std::string tap;
  std::string interface;
  std::string udp;
  uint32_t udp_buffer = 0;
  uint32_t mtu = 0;
  uint32_t rx_descriptors = 0;
  uint32_t tx_descriptors = 0;
  uint32_t pool_size = 0;
  uint32_t pause = UROCE_PAUSE_DEFAULT;
  std::optional<uint32_t> pfc_priority;
  uint16_t port_id = 0;
  uint16_t vlan_id = 0;
  bool promiscuous = false;
  bool udp_offload = true;
};

/// Options that write to `port`.
OptionGroup port_option_group(PortOptions& port);

/// Refuses options that contradict each other.
void check_port_options(const OptionNames& given);

udp::Options udp_options(const PortOptions& port, udp::Log log);

/// The result points into `port`.
uroce_port_attr port_attr(const PortOptions& port);

}  // namespace uroce::app
