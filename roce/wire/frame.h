// The one parser of the Ethernet, VLAN, IP and UDP headers in front of a RoCE packet. It is inline
// because links and engines run it on every frame.
#pragma once

#include <cstddef>

#include "roce/wire/inet.h"

namespace uroce::wire {

/// A frame shorter than this has no room for a tagged Ethernet header.
inline constexpr size_t kShortestFrame = sizeof(Ethernet) + sizeof(VlanTag);

/// What follows a frame's Ethernet header and its VLAN tag, if it has one.
struct EthernetPayload {
  Bytes bytes;
  uint16_t type;
  /// The 802.1Q control word, if `tagged`.
  uint16_t vlan = 0;
  bool tagged = false;

  /// `frame` has at least kShortestFrame bytes.
  [[gnu::always_inline]] static EthernetPayload of(Bytes frame) {
    const uint16_t type = load<Be16>(&frame[offsetof(Ethernet, type)]);
    if (type != kEtherTypeVlan) [[likely]] {
      return {frame.subspan(sizeof(Ethernet)), type};
    }
    const auto tag = load<VlanTag>(&frame[sizeof(Ethernet)]);
    return {frame.subspan(kShortestFrame), tag.type, tag.control, true};
  }

  /// `frame` has at least an Ethernet header.
  static bool is_untagged_ipv4(Bytes frame) {
    return load<uint16_t>(&frame[offsetof(Ethernet, type)]) == raw(Be16(kEtherTypeIpv4));
  }

  /// Whether this is UDP to RoCE's port, with no IP options or extension headers. The engine
  /// checks the lengths and the ICRC.
  [[nodiscard, gnu::always_inline]] bool is_roce() const {
    constexpr uint16_t kFragmentOffset = 0x1FFF;
    if (type != kEtherTypeIpv4) return type == kEtherTypeIpv6 && has_roce_port<Ipv6>();
    return has_roce_port<Ipv4>() && bytes[0] == Ipv4::kNoOptions &&
           (load<Be16>(&bytes[offsetof(Ipv4, fragment)]) & kFragmentOffset) == 0;
  }

 private:
  template <class Ip>
  [[nodiscard]] bool has_roce_port() const {
    return bytes.size() >= sizeof(Ip) + sizeof(Udp) &&
           bytes[offsetof(Ip, protocol)] == kProtocolUdp &&
           load<Be16>(&bytes[sizeof(Ip) + offsetof(Udp, destination_port)]) == kRocePort;
  }
};

}  // namespace uroce::wire
