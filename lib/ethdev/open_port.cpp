#include "lib/ethdev/open_port.h"

#include "pmd/udp/udp_port.h"
#include "roce/base/error.h"
#include "roce/transport/handover.h"

namespace uroce::lib {
namespace {

std::string or_empty(const char* given) { return given == nullptr ? "" : given; }

bool given(const char* field) { return !or_empty(field).empty(); }

template <class T>
std::vector<T> for_each_engine(const uroce_port_attr& attr, const T* items) {
  if (items == nullptr) return {};
  return {items, items + std::max<size_t>(attr.engines, 1)};
}

bool has_flag(const uroce_port_attr& attr, uroce_port_flags flag) {
  return (attr.flags & flag) != 0;
}

std::optional<uint8_t> pfc_priority_of(const uroce_port_attr& attr) {
  constexpr uint64_t kHighestPriority = 7;
  if (!has_flag(attr, UROCE_PORT_PFC)) {
    if (attr.pfc_priority != 0) refuse(EINVAL, "uroce_port_attr.pfc_priority needs UROCE_PORT_PFC");
    return std::nullopt;
  }
  if (attr.pfc_priority > kHighestPriority) {
    refuse(EINVAL, "uroce_port_attr.pfc_priority is ", attr.pfc_priority, ": give 0 to 7");
  }
  if (attr.pause > UROCE_PAUSE_OFF) {
    refuse(EINVAL, "a link has PFC or pause frames, not both: leave one out");
  }
  return attr.pfc_priority;
}

void check_flags(const uroce_port_attr& attr) {
  constexpr uint64_t kKnownFlags = UROCE_PORT_PROMISCUOUS | UROCE_PORT_APPLICATION_ANSWERS |
                                   UROCE_PORT_UDP_NO_OFFLOAD | UROCE_PORT_INTERRUPTS |
                                   UROCE_PORT_PFC;
  if ((attr.flags & ~kKnownFlags) != 0) {
    refuse(EOPNOTSUPP, "uroce_port_attr.flags has bits that this release does not know");
  }
}

pmd::EthdevOptions ethdev_options(const uroce_port_attr& attr, PortLog log) {
  check_flags(attr);
  if (attr.pause > UROCE_PAUSE_BOTH) {
    refuse(EINVAL, "uroce_port_attr.pause is ", attr.pause, ": give one of enum uroce_pause");
  }
  if (attr.engines > roce::kMaxEngines) {
    refuse(EINVAL, "uroce_port_attr.engines is ", attr.engines, ": give ", roce::kMaxEngines,
           " at most");
  }
  pmd::EthdevOptions options{
      .port_id = attr.port_id,
      .mtu = attr.mtu,
      .rx_descriptors = attr.rx_descriptors,
      .tx_descriptors = attr.tx_descriptors,
      .pool_size = attr.pool_size,
      .pfc_priority = pfc_priority_of(attr),
      .interrupts = has_flag(attr, UROCE_PORT_INTERRUPTS),
      .promiscuous = has_flag(attr, UROCE_PORT_PROMISCUOUS),
      .engines = static_cast<uint16_t>(attr.engines),
      .lcores = for_each_engine(attr, attr.lcores),
      .pools = for_each_engine(attr, attr.pools),
      .tx_queues = for_each_engine(attr, attr.tx_queues),
      .log = log,
  };
  if (!or_empty(attr.mac).empty()) options.mac = pmd::parse_mac(attr.mac);
  if (attr.pause != UROCE_PAUSE_DEFAULT) {
    const bool both = attr.pause == UROCE_PAUSE_BOTH;
    options.pause = {both || attr.pause == UROCE_PAUSE_RX, both || attr.pause == UROCE_PAUSE_TX};
  }
  return options;
}

/// Each setting is a name, and whether it is set.
void refuse_any(std::initializer_list<std::pair<const char*, bool>> settings,
                std::string_view where) {
  for (const auto& [name, is_set] : settings) {
    if (is_set) refuse(EINVAL, "cannot set ", name, " ", where, ": leave it out");
  }
}

void refuse_what_the_kernel_decides(const uroce_port_attr& attr, std::string_view name) {
  refuse_any(
      {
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
          {"PFC", has_flag(attr, UROCE_PORT_PFC)},
          {"promiscuous mode", has_flag(attr, UROCE_PORT_PROMISCUOUS)},
          {"several engines", attr.engines > 1},
          {"pools", attr.pools != nullptr},
          {"next_hop", attr.next_hop != nullptr},
      },
      text("on ", name, ", whose settings are the kernel's"));
}

void refuse_what_clashes(const uroce_port_attr& attr) {
  if (attr.pools != nullptr) {
    refuse_any({{"a tap", given(attr.tap)},
                {"pool_size", attr.pool_size != 0},
                {"pause frames", attr.pause != UROCE_PAUSE_DEFAULT},
                {"PFC", has_flag(attr, UROCE_PORT_PFC)},
                {"UROCE_PORT_INTERRUPTS", has_flag(attr, UROCE_PORT_INTERRUPTS)},
                {"promiscuous mode", has_flag(attr, UROCE_PORT_PROMISCUOUS)}},
               "with pools, which leave the port to the application");
  } else {
    refuse_any({{"tx_queues", attr.tx_queues != nullptr},
                {"UROCE_PORT_APPLICATION_ANSWERS", has_flag(attr, UROCE_PORT_APPLICATION_ANSWERS)}},
               "without pools");
  }
  if (attr.next_hop != nullptr) refuse_any({{"a gateway", given(attr.gateway)}}, "with next_hop");
}

auto asking_application(const uroce_port_attr& attr) {
  return [ask = attr.next_hop, argument = attr.next_hop_argument](const IpAddress& destination) {
    using enum wire::NextHop::State;
    const auto gid = std::bit_cast<ibv_gid>(destination);
    wire::NextHop hop;
    const int error = ask(argument, &gid, hop.mac.bytes.data());
    if (error == 0) hop.state = resolved;
    if (error == EINPROGRESS) hop.state = pending;
    return hop;
  };
}

}  // namespace

std::unique_ptr<pmd::EthdevPort> open_port(const uroce_port_attr& attr, PortLog log) {
  refuse_any({{"udp_buffer", attr.udp_buffer != 0},
              {"UROCE_PORT_UDP_NO_OFFLOAD", has_flag(attr, UROCE_PORT_UDP_NO_OFFLOAD)}},
             "without udp");
  const pmd::EthdevOptions options = ethdev_options(attr, log);
  refuse_what_clashes(attr);
  if (attr.interface != nullptr) {
    refuse_what_the_kernel_decides(attr, text("interface ", pmd::in_quotes(attr.interface)));
    return pmd::EthdevPort::open_on_interface(options, attr.interface);
  }
  pmd::HostSettings settings = pmd::parse_settings(or_empty(attr.address), or_empty(attr.gateway),
                                                   or_empty(attr.neighbours), attr.vlan_id);
  settings.answers = !has_flag(attr, UROCE_PORT_APPLICATION_ANSWERS);
  if (attr.next_hop != nullptr) settings.next_hop = asking_application(attr);
  return pmd::EthdevPort::open(options, settings, or_empty(attr.tap));
}

std::unique_ptr<pmd::Port> open_udp_port(const uroce_port_attr& attr, PortLog log) {
  check_flags(attr);
  refuse_what_clashes(attr);
  refuse_what_the_kernel_decides(attr, "a UDP socket");
  refuse_any({{"an interface", attr.interface != nullptr},
              {"receive descriptors", attr.rx_descriptors != 0},
              {"pool_size", attr.pool_size != 0}},
             "with udp");
  return std::make_unique<udp::UdpPort>(udp::Options{
      .name = attr.udp,
      .buffer_size = static_cast<uint32_t>(std::min<uint64_t>(attr.udp_buffer, INT32_MAX)),
      .offload = !has_flag(attr, UROCE_PORT_UDP_NO_OFFLOAD),
      .log = log});
}

}  // namespace uroce::lib
