// An address together with the subnet that it is on.
#pragma once

#include "roce/wire/address.h"

namespace uroce::pmd {

inline bool is_link_local(const IpAddress& address) {
  return address.bytes[0] == 0xFE && (address.bytes[1] & 0xC0) == 0x80;
}

/// Whether the address is neither multicast, nor unspecified, nor the broadcast address.
inline bool is_unicast(const IpAddress& address) {
  return !address.is_multicast() && !address.is_unspecified() &&
         address != IpAddress::from_v4({0xFF, 0xFF, 0xFF, 0xFF});
}

inline bool is_unicast(const MacAddress& mac) { return !mac.is_group() && mac != MacAddress{}; }

struct Prefix {
  IpAddress address;
  /// In bits: up to 32 for IPv4, and 128 for IPv6.
  uint32_t length = 0;

  [[nodiscard]] bool covers(const IpAddress& other) const {
    if (other.is_v4() != address.is_v4()) return false;
    const uint32_t bits = length + (address.is_v4() ? 96 : 0);
    const uint32_t whole = bits / 8;
    if (std::memcmp(address.bytes.data(), other.bytes.data(), whole) != 0) return false;
    return bits % 8 == 0 || (address.bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0;
  }

  bool operator==(const Prefix&) const = default;
};

inline Prefix link_local_prefix(const MacAddress& mac) { return {IpAddress::link_local(mac), 64}; }

inline std::string to_string(const Prefix& prefix) {
  return to_string(prefix.address) + "/" + std::to_string(prefix.length);
}

}  // namespace uroce::pmd
