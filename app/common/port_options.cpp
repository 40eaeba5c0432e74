#include "app/common/port_options.h"

#include <array>

#include "roce/base/error.h"

namespace uroce::app {
namespace {

Setter set_pause(uint32_t& pause) {
  return [&pause](std::string_view word) {
    static constexpr std::array<Choice, 4> kModes{{{"off", 0}, {"rx", 1}, {"tx", 2}, {"both", 3}}};
    pause = UROCE_PAUSE_OFF + parse_choice(word, kModes);
  };
}

Setter set_priority(std::optional<uint32_t>& priority) {
  return [&priority](std::string_view word) { set_number(priority.emplace(), 0, 7)(word); };
}

const char* null_if_empty(const std::string& value) {
  return value.empty() ? nullptr : value.c_str();
}

}  // namespace

OptionGroup port_option_group(PortOptions& port) {
  return {
      "Port",
      {
          {"--udp", "ADDR|NAME",
           "Run on UDP sockets at this address or interface, with no privilege",
           set_text(port.udp)},
          {"--udp-buffer", "BYTES", "The socket's receive buffer (4 MiB, or net.core.rmem_max)",
           set_size(port.udp_buffer, 1, INT32_MAX)},
          {"--udp-no-offload", "", "Send one packet to a datagram, with UDP checksum 0",
           set_flag(port.udp_offload, false)},
          {"--iface", "NAME", "Run on this kernel interface, with its addresses, routes and MTU",
           set_text(port.interface)},
          {"--ip", "ADDR/LEN", "An IPv4 or IPv6 address of the port; may be repeated",
           add_to_list(port.addresses)},
          {"--gateway", "ADDR", "The router to other networks; one for each IP version",
           add_to_list(port.gateways)},
          {"--vlan", "ID", "The VLAN that the addresses are on", set_number(port.vlan_id, 1, 4094)},
          {"--mtu", "BYTES", "The largest IP packet; 4200 allows a path MTU of 4096",
           set_size(port.mtu, 1, UINT16_MAX)},
          {"--neighbour", "ADDR=MAC", "A static ARP or neighbour entry; may be repeated",
           add_to_list(port.neighbours)},
          {"--mac", "MAC", "Replace the port's own MAC address", set_text(port.mac)},
          {"--tap", "NAME", "Make a kernel interface that carries all other traffic",
           set_text(port.tap)},
          {"--port-id", "N", "Which of the EAL's ports to use (0)", set_number(port.port_id)},
          {"--rx-descriptors", "N", "Size of the port's receive queue",
           set_size(port.rx_descriptors, 1, UINT16_MAX)},
          {"--tx-descriptors", "N", "Size of the port's transmit queue",
           set_size(port.tx_descriptors, 1, UINT16_MAX)},
          {"--pool-size", "N", "Packet buffers in the pool", set_size(port.pool_size, 1)},
          {"--pause", "MODE", "Pause frames: off, rx, tx or both", set_pause(port.pause)},
          {"--pfc", "PRIORITY", "Priority flow control for this 802.1p priority, 0 to 7",
           set_priority(port.pfc_priority)},
          {"--promiscuous", "", "Let every frame through the port's filters",
           set_flag(port.promiscuous)},
      }};
}

void check_port_options(const OptionNames& given) {
  const bool on_udp = given.contains("--udp");
  for (const char* name : {"--udp-buffer", "--udp-no-offload"}) {
    if (given.contains(name) && !on_udp) refuse(EINVAL, name, " goes with --udp");
  }
  for (const char* name : {"--iface", "--rx-descriptors", "--pool-size", "--eal", "--link-wait"}) {
    if (given.contains(name) && on_udp) refuse(EINVAL, name, " does not go with --udp");
  }
  if (!on_udp && !given.contains("--iface")) return;
  for (const char* name : {"--ip", "--gateway", "--vlan", "--mtu", "--neighbour", "--mac", "--tap",
                           "--port-id", "--tx-descriptors", "--pause", "--pfc", "--promiscuous"}) {
    if (given.contains(name)) {
      refuse(EINVAL, name, " does not go with ", on_udp ? "--udp" : "--iface",
             ", which follows the kernel's settings: change those instead");
    }
  }
}

udp::Options udp_options(const PortOptions& port, udp::Log log) {
  return {port.udp, port.udp_buffer, port.udp_offload, log};
}

uroce_port_attr port_attr(const PortOptions& port) {
  return {
      .size = sizeof(uroce_port_attr),
      .address = null_if_empty(port.addresses),
      .mtu = port.mtu,
      .port_id = port.port_id,
      .vlan_id = port.vlan_id,
      .gateway = null_if_empty(port.gateways),
      .neighbours = null_if_empty(port.neighbours),
      .mac = null_if_empty(port.mac),
      .tap = null_if_empty(port.tap),
      .interface = null_if_empty(port.interface),
      .rx_descriptors = port.rx_descriptors,
      .tx_descriptors = port.tx_descriptors,
      .pool_size = port.pool_size,
      .pause = port.pause,
      .flags = (port.promiscuous ? uint64_t{UROCE_PORT_PROMISCUOUS} : 0) |
               (port.udp_offload ? 0 : uint64_t{UROCE_PORT_UDP_NO_OFFLOAD}) |
               (port.pfc_priority ? uint64_t{UROCE_PORT_PFC} : 0),
      .pfc_priority = port.pfc_priority.value_or(0),
      .udp = null_if_empty(port.udp),
      .udp_buffer = port.udp_buffer,
  };
}

}  // namespace uroce::app
