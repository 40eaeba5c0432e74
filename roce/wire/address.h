// Ethernet and IP addresses.
#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "roce/base/bytes.h"

namespace uroce {

struct MacAddress {
  std::array<uint8_t, 6> bytes{};

  static std::optional<MacAddress> parse(std::string_view text);
  [[nodiscard]] bool is_group() const { return (bytes[0] & 1) != 0; }
  /// The modified EUI-64 of RFC 4291, which is also the node GUID.
  [[nodiscard]] std::array<uint8_t, 8> eui64() const;
  auto operator<=>(const MacAddress&) const = default;
};

inline constexpr MacAddress kBroadcastMac{{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF}};

using Ipv4Bytes = std::array<uint8_t, 4>;

/// An IP address in the form of a GID: IPv6 as it is, IPv4 as ::ffff:a.b.c.d.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  static IpAddress from_v4(Ipv4Bytes v4) {
    IpAddress address{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF}};
    store(&address.bytes[12], v4);
    return address;
  }
  static IpAddress link_local(const MacAddress& mac);
  static std::optional<IpAddress> parse(std::string_view text);

  [[nodiscard]] bool is_v4() const {
    return load<uint64_t>(bytes.data()) == 0 && load<Be32>(&bytes[8]) == 0xFFFFU;
  }
  [[nodiscard]] Ipv4Bytes v4() const { return load<Ipv4Bytes>(&bytes[12]); }
  /// Either :: or 0.0.0.0.
  [[nodiscard]] bool is_unspecified() const { return *this == IpAddress{} || *this == from_v4({}); }
  [[nodiscard]] bool is_multicast() const {
    return is_v4() ? (bytes[12] >> 4) == 0xE : bytes[0] == 0xFF;
  }
  [[nodiscard]] MacAddress multicast_mac() const;

  bool operator==(const IpAddress& other) const {
    return std::memcmp(bytes.data(), other.bytes.data(), bytes.size()) == 0;
  }
  auto operator<=>(const IpAddress&) const = default;
};

std::string to_string(const MacAddress& address);
std::string to_string(const IpAddress& address);

}  // namespace uroce
