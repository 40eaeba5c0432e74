// The Ethernet, IP and UDP headers of one flow, built once and copied in front of each packet.
#pragma once

#include "roce/resource/address_vector.h"
#include "roce/wire/ids.h"
#include "roce/wire/inet.h"

namespace uroce::roce {

struct Flow {
  QpNumber local;
  QpNumber remote;
  /// Whether switches may mark its packets in place of dropping them.
  bool ecn_capable = false;
};

class Path {
 public:
  using Headers = std::array<uint8_t, sizeof(wire::Ethernet) + sizeof(wire::VlanTag) +
                                          sizeof(wire::Ipv6) + sizeof(wire::Udp)>;

  void aim(const AddressVector& vector, const IpAddress& source) {
    vector_ = vector;
    source_ = source;
    epoch_ = 0;
  }

  [[nodiscard]] const AddressVector& vector() const { return vector_; }
  [[nodiscard]] const IpAddress& source() const { return source_; }

  /// Whether a packet with these addresses came back along this path.
  [[nodiscard]] bool leads_from(const IpAddress& remote, const IpAddress& local) const {
    return remote == vector_.destination && local == source_;
  }

  /// Whether resolve() has succeeded since the network last changed.
  [[nodiscard]] bool is_current(uint32_t epoch) const { return epoch_ == epoch; }

  /// Builds the headers. False while the next hop is being looked for.
  bool resolve(wire::Network& network, const Flow& flow, Time now);

  /// Changes the traffic class and the VLAN priority of the built headers.
  void reclass(uint8_t traffic_class, uint8_t priority);

  /// The largest frame that gets anywhere: 0 if the destination is unreachable.
  [[nodiscard]] uint32_t frame_limit() const { return frame_limit_; }
  [[nodiscard]] uint32_t ip_offset() const { return ip_offset_; }
  [[nodiscard]] uint32_t header_size() const { return header_size_; }

  /// Writes the headers for `udp_payload` bytes. It may also write over where the BTH will go,
  /// and beyond, up to 66 bytes in all.
  void write_headers(uint8_t* frame, uint32_t udp_payload) const {
    store(frame, headers_);
    const auto udp_length = static_cast<uint16_t>(sizeof(wire::Udp) + udp_payload);
    store(frame + header_size_ - sizeof(wire::Udp) + offsetof(wire::Udp, length), Be16(udp_length));
    uint8_t* ip = frame + ip_offset_;
    if (is_v4_) {
      const auto length = static_cast<uint16_t>(sizeof(wire::Ipv4) + udp_length);
      store(ip + offsetof(wire::Ipv4, total_length), Be16(length));
      store(ip + offsetof(wire::Ipv4, checksum), Be16(wire::checksum_finish(ipv4_sum_ + length)));
    } else {
      store(ip + offsetof(wire::Ipv6, payload_length), Be16(udp_length));
    }
  }

 private:
  uint8_t* write_ip_header(uint8_t* to, uint32_t flow_label);

  Headers headers_{};
  uint8_t ip_offset_ = 0;
  uint8_t header_size_ = 0;
  bool is_v4_ = false;
  uint16_t frame_limit_ = 0;
  /// Of the IPv4 header with a length of zero.
  uint32_t ipv4_sum_ = 0;
  uint32_t epoch_ = 0;
  IpAddress source_;
  AddressVector vector_;
};

}  // namespace uroce::roce
