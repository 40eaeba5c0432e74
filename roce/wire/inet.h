// The headers below RoCE: Ethernet, 802.1Q, IPv4, IPv6 and UDP.
#pragma once

#include "roce/base/bytes.h"
#include "roce/wire/address.h"

namespace uroce::wire {

inline constexpr uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr uint16_t kEtherTypeArp = 0x0806;
inline constexpr uint16_t kEtherTypeVlan = 0x8100;
inline constexpr uint16_t kEtherTypeIpv6 = 0x86DD;
inline constexpr uint8_t kProtocolUdp = 17;
inline constexpr uint16_t kRocePort = 4791;

// The low two bits of a traffic class.
inline constexpr uint8_t kEcnMask = 3;
inline constexpr uint8_t kEcnCapable = 2;
inline constexpr uint8_t kEcnCongested = 3;

/// What each frame takes of the wire beside its own bytes: the preamble, the FCS and the gap.
inline constexpr size_t kFramingBytes = 24;

struct Ethernet {
  MacAddress destination;
  MacAddress source;
  Be16 type;
};

/// Follows an Ethernet header whose type is kEtherTypeVlan.
struct VlanTag {
  static constexpr uint16_t kIdMask = 0xFFF;
  static constexpr int kPriorityShift = 13;

  Be16 control;
  Be16 type;
};

struct Ipv4 {
  static constexpr uint8_t kNoOptions = 0x45;
  static constexpr uint16_t kDontFragment = 0x4000;
  static constexpr uint16_t kFragmentBits = 0x3FFF;

  uint8_t version_and_length = kNoOptions;
  uint8_t traffic_class = 0;
  Be16 total_length;
  Be16 id;
  Be16 fragment = kDontFragment;
  uint8_t hop_limit = 0;
  uint8_t protocol = 0;
  Be16 checksum;
  Ipv4Bytes source{};
  Ipv4Bytes destination{};
};

struct Ipv6 {
  Be32 version_class_flow = 6U << 28;
  Be16 payload_length;
  uint8_t protocol = 0;
  uint8_t hop_limit = 0;
  IpAddress source;
  IpAddress destination;
};

struct Udp {
  Be16 source_port;
  Be16 destination_port;
  Be16 length;
  Be16 checksum;
};

static_assert(sizeof(Ethernet) == 14 && sizeof(VlanTag) == 4);
static_assert(sizeof(Ipv4) == 20 && sizeof(Ipv6) == 40 && sizeof(Udp) == 8);

/// Adds `bytes` to a running Internet checksum (RFC 1071). Only the last part may be of odd size.
inline uint32_t checksum_add(uint32_t sum, Bytes bytes) {
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) sum += load<Be16>(&bytes[i]);
  if (bytes.size() % 2 != 0) sum += uint32_t{bytes.back()} << 8;
  return sum;
}

/// The checksum field for a running sum: zero if the sum covered a right checksum.
constexpr uint16_t checksum_finish(uint32_t sum) {
  sum = (sum & 0xFFFF) + (sum >> 16);
  return static_cast<uint16_t>(~(sum + (sum >> 16)));
}

}  // namespace uroce::wire
