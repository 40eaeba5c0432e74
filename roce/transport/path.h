// The headers that the packets of one flow share, from Ethernet to the BTH. They are built once,
// and copied in front of each packet.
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

/// What differs between the BTHs of a flow.
struct BthFields {
  uint8_t opcode;
  uint32_t ack_request_and_psn;
  /// The solicited event bit and the pad count.
  uint32_t flags;
};

class Path {
 public:
  /// For `congestion_and_qp`.
  static constexpr uint32_t kBecn = 1U << 30;

  void set(const AddressVector& vector, const IpAddress& source);
  void set_bth(uint8_t flags, uint16_t pkey, uint32_t congestion_and_qp) {
    bth_ = uint64_t{flags} << 48 | uint64_t{pkey} << 32 | congestion_and_qp;
  }
  [[nodiscard]] QpNumber destination_qp() const {
    return QpNumber{static_cast<uint32_t>(bth_) & kMask24};
  }

  [[nodiscard]] const AddressVector& vector() const { return vector_; }
  [[nodiscard]] IpAddress source() const {
    const uint8_t* ip = &headers_[kIpOffset];
    return is_v4_ ? IpAddress::from_v4(load<Ipv4Bytes>(ip + offsetof(wire::Ipv4, source)))
                  : load<IpAddress>(ip + offsetof(wire::Ipv6, source));
  }

  /// Whether the packet's addresses are this path's, reversed.
  [[nodiscard]] bool is_reverse_of(const wire::Packet& packet) const {
    return packet.is_v4() == is_v4_ && is_reverse_of_header(packet.ip);
  }
  /// The same for an IP header of the path's version.
  [[nodiscard]] bool is_reverse_of_header(const uint8_t* theirs) const {
    const uint8_t* ours = &headers_[kIpOffset];
    if (is_v4_) [[likely]] {
      // One word holds both addresses.
      constexpr size_t kBoth = offsetof(wire::Ipv4, source);
      return std::rotl(load<uint64_t>(theirs + kBoth), 32) == load<uint64_t>(ours + kBoth);
    }
    constexpr size_t kSource = offsetof(wire::Ipv6, source);
    constexpr size_t kDestination = offsetof(wire::Ipv6, destination);
    return std::memcmp(theirs + kSource, ours + kDestination, sizeof(IpAddress)) == 0 &&
           std::memcmp(theirs + kDestination, ours + kSource, sizeof(IpAddress)) == 0;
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

  [[nodiscard]] bool is_reachable() const { return frame_limit_ != 0; }
  [[nodiscard]] bool carries(size_t frame_size) const { return frame_size <= frame_limit_; }
  /// Up to the BTH.
  [[nodiscard]] size_t header_size() const { return header_size_; }

  /// Writes the headers up to the end of the BTH, and returns where the IP header is. `bth` lies
  /// header_size() bytes into the frame.
  [[gnu::always_inline]] uint8_t* write_headers(uint8_t* frame, uint8_t* bth, uint32_t udp_payload,
                                                const BthFields& fields) const {
    using wire::Udp;
    store(frame, load<Lane>(headers_.data()));
    uint8_t* ip = nullptr;
    if (is_v4_) [[likely]] {
      using wire::Ipv4;
      ip = write_from_tag<Ipv4>(bth, udp_payload);
      // The Internet checksum may be summed in either byte order (RFC 1071).
      const uint16_t length = raw(Be16(sizeof(Ipv4) + sizeof(Udp) + udp_payload));
      uint16_t checksum = 0;
      const bool borrow = __builtin_sub_overflow(ipv4_checksum_, length, &checksum);
      store(ip + offsetof(Ipv4, total_length), length);
      store(ip + offsetof(Ipv4, checksum), static_cast<uint16_t>(checksum - (borrow ? 1 : 0)));
    } else {
      using wire::Ipv6;
      ip = write_from_tag<Ipv6>(bth, udp_payload);
      store(ip + offsetof(Ipv6, payload_length), Be16(sizeof(Udp) + udp_payload));
    }
    static_assert(std::endian::native == std::endian::little);
    store(bth, raw(bth_) | (fields.flags << 8 | fields.opcode));
    store(bth + offsetof(wire::Bth, ack_request_and_psn), Be32(fields.ack_request_and_psn));
    return ip;
  }

 private:
  using Lane [[gnu::vector_size(16)]] = uint8_t;
  static constexpr size_t kIpOffset = wire::kShortestFrame;

  /// Copies the rest of `headers_` in front of the BTH, and returns where the IP header is.
  template <class Ip>
  [[gnu::always_inline]] uint8_t* write_from_tag(uint8_t* bth, uint32_t udp_payload) const {
    using wire::Udp;
    constexpr size_t kSize = sizeof(wire::VlanTag) + sizeof(Ip) + sizeof(Udp);
    const uint8_t* from = &headers_[sizeof(wire::Ethernet)];
    std::memcpy(store(bth - kSize, load<Lane>(from)), from + sizeof(Lane), kSize - sizeof(Lane));
    store(bth - sizeof(Udp) + offsetof(Udp, length), Be16(sizeof(Udp) + udp_payload));
    return bth - kSize + sizeof(wire::VlanTag);
  }
  uint8_t* write_ip_header(const IpAddress& source, uint32_t flow_label);

  uint32_t epoch_ = 0;
  uint16_t frame_limit_ = 0;
  /// Of the IPv4 header with a length of zero, in network byte order.
  uint16_t ipv4_checksum_ = 0;
  uint8_t header_size_ = 0;
  bool is_tagged_ = false;
  bool is_v4_ = false;
  /// From set() on they hold the IP header, which is the only record of the source address. It is
  /// always at kIpOffset: with no VLAN tag, the Ethernet header's last bytes fill the tag's place.
  std::array<uint8_t, kIpOffset + sizeof(wire::Ipv6) + sizeof(wire::Udp)> headers_{};
  /// The BTH's first eight bytes, with no opcode.
  Be64 bth_;
  AddressVector vector_;
};

}  // namespace uroce::roce
