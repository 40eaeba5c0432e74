// The fields by which a host decides that a frame is RoCE for one of its addresses: the destination
// MAC, the VLAN, the protocols, the destination address and the port.
#pragma once

#include <algorithm>
#include <cstddef>

#include "roce/base/branch.h"
#include "roce/wire/frame.h"
#include "roce/wire/link.h"

namespace uroce::pmd {

class Addressing {
 public:
  /// Whether every frame is addressed like the remembered one. A frame that is shorter than an ACK
  /// never is.
  [[nodiscard]] bool matches_all(std::span<const wire::RxFrame> frames) const {
    const uint32_t flags = flags_;
    const uint32_t least_size = least_size_;
    Lanes differences{};
    for (const wire::RxFrame& frame : frames) {
      if (seldom(frame.size < least_size) || seldom(frame.flags() != flags)) return false;
      const Lanes theirs = lanes_of(frame.data);
      differences = {differences.a | (theirs.a ^ bytes_.a), differences.b | (theirs.b ^ bytes_.b),
                     differences.c | (theirs.c ^ bytes_.c), differences.d | (theirs.d ^ bytes_.d)};
    }
    const Lane any = (differences.a & mask_.a) | (differences.b & mask_.b) |
                     (differences.c & mask_.c) | (differences.d & mask_.d);
    return (any[0] | any[1]) == 0;
  }

  /// Remembers a RoCE frame's addressing. False, and nothing changes, if the frame is short or for
  /// a group.
  bool remember_if_unicast(const wire::RxFrame& frame) {
    using namespace wire;
    if (frame.size < kSize) return false;
    const auto payload = EthernetPayload::of(frame.bytes());
    const size_t ip = payload.bytes.data() - frame.data;
    const bool is_v4 = payload.type == kEtherTypeIpv4;
    const size_t to = ip + (is_v4 ? offsetof(Ipv4, destination) : offsetof(Ipv6, destination));
    const IpAddress destination = is_v4 ? IpAddress::from_v4(load<Ipv4Bytes>(frame.data + to))
                                        : load<IpAddress>(frame.data + to);
    if ((frame.data[0] & 1) != 0 || destination.is_multicast()) return false;

    std::array<uint8_t, kSize> mask{};
    const auto include = [&](size_t at, size_t size) { std::fill_n(&mask[at], size, 0xFF); };
    const size_t udp = ip + (is_v4 ? sizeof(Ipv4) : sizeof(Ipv6));
    include(0, sizeof(MacAddress));
    include(offsetof(Ethernet, type), ip - offsetof(Ethernet, type));
    include(ip + (is_v4 ? offsetof(Ipv4, protocol) : offsetof(Ipv6, protocol)), 1);
    include(to, udp - to);
    include(udp + offsetof(Udp, destination_port), sizeof(Be16));
    if (is_v4) {
      include(ip, 1);
      include(ip + offsetof(Ipv4, fragment), sizeof(Be16));
    }
    bytes_ = lanes_of(frame.data);
    mask_ = lanes_of(mask.data());
    flags_ = frame.flags();
    least_size_ = std::max(kSize, udp + sizeof(Udp));
    return true;
  }

 private:
  /// Up to the end of the port, behind a tag and an IPv6 header.
  static constexpr size_t kSize =
      wire::kShortestFrame + sizeof(wire::Ipv6) + offsetof(wire::Udp, length);

  using Lane [[gnu::vector_size(16)]] = uint64_t;
  /// The compiler would keep an array in memory.
  struct Lanes {
    Lane a, b, c, d;
  };

  /// The last lane overlaps the one before it.
  static Lanes lanes_of(const uint8_t* bytes) {
    return {load<Lane>(bytes), load<Lane>(bytes + sizeof(Lane)),
            load<Lane>(bytes + 2 * sizeof(Lane)), load<Lane>(bytes + kSize - sizeof(Lane))};
  }

  Lanes bytes_{};
  Lanes mask_{};
  uint32_t flags_ = 0;
  uint32_t least_size_ = UINT32_MAX;
};

}  // namespace uroce::pmd
