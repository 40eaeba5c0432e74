// The Ethernet, IP and UDP headers of one flow, built once and copied in front of each packet.
#pragma once

#include "roce/resource/address_vector.h"
#include "roce/wire/packet.h"

namespace uroce::roce {

struct Flow {
  QpNumber local;
  QpNumber remote;
  /// Whether switches may mark its packets in place of dropping them.
  bool ecn_capable = false;
};

class Path {
 public:
  void set(const AddressVector& vector, const IpAddress& source);

  [[nodiscard]] const AddressVector& vector() const { return vector_; }
  [[nodiscard]] IpAddress source() const {
    const uint8_t* ip = &headers_[ip_offset_];
    return is_v4_ ? IpAddress::from_v4(load<Ipv4Bytes>(ip + offsetof(wire::Ipv4, source)))
                  : load<IpAddress>(ip + offsetof(wire::Ipv6, source));
  }

  /// Whether the packet's addresses are this path's, reversed.
  [[nodiscard]] bool is_reverse_of(const wire::Packet& packet) const {
    if (!packet.is_v4()) {
      return packet.source() == vector_.destination && packet.destination() == source();
    }
    // One word holds both IPv4 addresses.
    constexpr size_t kAddresses = offsetof(wire::Ipv4, source);
    return is_v4_ && std::rotl(load<uint64_t>(&packet.ip_header[kAddresses]), 32) ==
                         load<uint64_t>(&headers_[ip_offset_ + kAddresses]);
  }

  /// Whether resolve() has succeeded since the network last changed.
  [[nodiscard]] bool is_current(uint32_t epoch) const { return epoch_ == epoch; }
  /// Whether resolve() has yet to succeed.
  [[nodiscard]] bool is_pending() const { return epoch_ == 0; }

  /// Builds the headers. While the next hop is being looked for, it returns false and the path
  /// carries no frame.
  bool resolve(wire::Network& network, const Flow& flow, Time now);

  /// Changes the traffic class and the VLAN priority of the built headers.
  void set_class(uint8_t traffic_class, uint8_t priority);

  /// The largest frame that the path carries: 0 if the destination is unreachable.
  [[nodiscard]] uint32_t frame_limit() const { return frame_limit_; }
  [[nodiscard]] uint32_t ip_offset() const { return ip_offset_; }
  [[nodiscard]] uint32_t header_size() const { return header_size_; }

  /// Writes the headers for `udp_payload` bytes. Returns where the BTH goes. It may overwrite the
  /// bytes there, so write the BTH afterwards.
  [[gnu::always_inline]] uint8_t* write_headers(uint8_t* frame, uint32_t udp_payload) const {
    using wire::Udp;
    uint8_t* ip = frame + ip_offset_;
    const auto udp_length = static_cast<uint16_t>(sizeof(Udp) + udp_payload);
    if (is_v4_) [[likely]] {
      using wire::Ipv4;
      constexpr size_t kWholeVectors = 48;
      static_assert(kWholeVectors >= wire::kShortestFrame + sizeof(Ipv4) + sizeof(Udp));
      std::memcpy(frame, headers_.data(), kWholeVectors);
      // The Internet checksum may be summed in either byte order (RFC 1071).
      const uint16_t length = raw(Be16(static_cast<uint16_t>(sizeof(Ipv4) + udp_length)));
      uint16_t sum = 0;
      const bool carry = __builtin_add_overflow(ipv4_sum_, length, &sum);
      store(ip + offsetof(Ipv4, total_length), length);
      store(ip + offsetof(Ipv4, checksum), static_cast<uint16_t>(~(sum + (carry ? 1 : 0))));
      store(ip + sizeof(Ipv4) + offsetof(Udp, length), Be16(udp_length));
      return ip + sizeof(Ipv4) + sizeof(Udp);
    }
    using wire::Ipv6;
    store(frame, headers_);
    store(ip + offsetof(Ipv6, payload_length), Be16(udp_length));
    store(ip + sizeof(Ipv6) + offsetof(Udp, length), Be16(udp_length));
    return ip + sizeof(Ipv6) + sizeof(Udp);
  }

 private:
  uint8_t* write_ip_header(uint8_t* to, const IpAddress& source, uint32_t flow_label);

  uint32_t epoch_ = 0;
  uint16_t frame_limit_ = 0;
  /// The checksum's sum over the IPv4 header with a length of zero, in network byte order.
  uint16_t ipv4_sum_ = 0;
  uint8_t ip_offset_ = 0;
  uint8_t header_size_ = 0;
  bool is_v4_ = false;
  /// From set() on they hold the IP header, which is the only record of the source address.
  std::array<uint8_t, wire::kShortestFrame + sizeof(wire::Ipv6) + sizeof(wire::Udp)> headers_{};
  AddressVector vector_;
};

}  // namespace uroce::roce
