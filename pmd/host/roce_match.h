// Whether an IP packet is for an engine. This reads no more than it must: the engine checks the
// lengths and the ICRC.
#pragma once

#include <cstddef>

#include "roce/wire/inet.h"

namespace uroce::pmd {

template <class Ip>
bool has_roce_port(Bytes packet) {
  return packet.size() >= sizeof(Ip) + sizeof(wire::Udp) &&
         packet[offsetof(Ip, protocol)] == wire::kProtocolUdp &&
         load<wire::Udp>(&packet[sizeof(Ip)]).destination_port == wire::kRocePort;
}

[[gnu::always_inline]] inline bool is_roce_v4(Bytes packet) {
  constexpr uint16_t kFragmentOffset = 0x1FFF;
  return has_roce_port<wire::Ipv4>(packet) && packet[0] == wire::Ipv4::kNoOptions &&
         (load<Be16>(&packet[offsetof(wire::Ipv4, fragment)]) & kFragmentOffset) == 0;
}

[[gnu::always_inline]] inline bool is_roce_v6(Bytes packet) {
  return has_roce_port<wire::Ipv6>(packet);
}

}  // namespace uroce::pmd
