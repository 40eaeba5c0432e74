// The messages that a host exchanges beside RoCE: ARP, ICMP, neighbour discovery, IGMP and MLD.
#pragma once

#include "roce/wire/inet.h"

namespace uroce::pmd {

inline constexpr uint8_t kProtocolHopByHop = 0;
inline constexpr uint8_t kProtocolIcmp = 1;
inline constexpr uint8_t kProtocolIgmp = 2;
inline constexpr uint8_t kProtocolIcmp6 = 58;

inline constexpr IpAddress kAllNodes{{0xFF, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

template <class T>
Bytes bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}

/// RFC 826, for IPv4 over Ethernet.
struct Arp {
  static constexpr std::array<uint8_t, 6> kIpv4OverEthernet = {0, 1, 8, 0, 6, 4};
  static constexpr uint16_t kRequest = 1;
  static constexpr uint16_t kReply = 2;

  std::array<uint8_t, 6> format = kIpv4OverEthernet;
  Be16 operation;
  MacAddress sender_mac;
  Ipv4Bytes sender{};
  MacAddress target_mac;
  Ipv4Bytes target{};
};

/// How every ICMP, ICMPv6 and IGMP message starts.
struct MessageHeader {
  uint8_t type = 0;
  uint8_t code = 0;
  Be16 checksum;
};

/// None of these protocols has a shorter message.
inline constexpr size_t kShortestMessage = 8;

inline constexpr uint8_t kEchoReply = 0;
inline constexpr uint8_t kEchoRequest = 8;
inline constexpr uint8_t kIgmpQuery = 0x11;
inline constexpr uint8_t kEchoRequest6 = 128;
inline constexpr uint8_t kEchoReply6 = 129;
inline constexpr uint8_t kMldQuery = 130;

/// A neighbour solicitation or advertisement (RFC 4861). Options follow it.
struct Discovery {
  static constexpr uint8_t kSolicitation = 135;
  static constexpr uint8_t kAdvertisement = 136;
  static constexpr uint32_t kSolicited = 1U << 30;
  static constexpr uint32_t kOverride = 1U << 29;
  /// A message that arrives with this hop limit has crossed no router.
  static constexpr uint8_t kHopLimit = 255;

  MessageHeader header;
  Be32 flags;
  IpAddress target;
};

struct LinkAddressOption {
  static constexpr uint8_t kSource = 1;
  static constexpr uint8_t kTarget = 2;

  uint8_t type = 0;
  /// In units of 8 bytes.
  uint8_t length = 1;
  MacAddress mac;
};

static_assert(sizeof(Arp) == 28 && sizeof(Discovery) == 24 && sizeof(LinkAddressOption) == 8);

/// The group in which the owner of an IPv6 address hears solicitations (RFC 4291).
inline IpAddress solicited_node(const IpAddress& address) {
  const auto& own = address.bytes;
  return {{0xFF, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xFF, own[13], own[14], own[15]}};
}

}  // namespace uroce::pmd
