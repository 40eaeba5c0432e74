#include "app/testpmd/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "app/common/parse.h"
#include "roce/wire/error.h"

namespace uroce::testpmd {
namespace {

constexpr std::array<uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

Address Address::parse(std::string_view word) {
  const std::string terminated(word);
  ibv_gid gid{};
  if (inet_pton(AF_INET, terminated.c_str(), &gid.raw[kIpv4Prefix.size()]) == 1) {
    std::ranges::copy(kIpv4Prefix, gid.raw);
  } else if (inet_pton(AF_INET6, terminated.c_str(), gid.raw) != 1) {
    refuse(EINVAL, "'", app::printable(word), "' is not an address like 192.0.2.1 or 2001:db8::1");
  }
  return Address(gid);
}

bool Address::is_ipv4() const {
  return std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), gid_.raw);
}

bool Address::is_link_local() const { return gid_.raw[0] == 0xfe && (gid_.raw[1] & 0xc0) == 0x80; }

unsigned Address::shared_bits(const Address& other) const {
  unsigned bits = 0;
  for (size_t index = 0; index < sizeof gid_.raw && bits == index * 8; ++index) {
    bits += std::countl_zero<uint8_t>(gid_.raw[index] ^ other.gid_.raw[index]);
  }
  return bits;
}

sockaddr_storage Address::with_port(uint16_t port) const {
  sockaddr_storage storage{};
  if (is_ipv4()) {
    sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&ipv4.sin_addr, &gid_.raw[kIpv4Prefix.size()], sizeof ipv4.sin_addr);
    std::memcpy(&storage, &ipv4, sizeof ipv4);
  } else {
    sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&ipv6.sin6_addr, gid_.raw, sizeof ipv6.sin6_addr);
    std::memcpy(&storage, &ipv6, sizeof ipv6);
  }
  return storage;
}

std::string Address::str() const {
  std::array<char, INET6_ADDRSTRLEN> written{};
  if (is_ipv4()) {
    inet_ntop(AF_INET, &gid_.raw[kIpv4Prefix.size()], written.data(), written.size());
  } else {
    inet_ntop(AF_INET6, gid_.raw, written.data(), written.size());
  }
  return written.data();
}

}  // namespace uroce::testpmd
