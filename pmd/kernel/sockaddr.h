// IP addresses as the socket API has them.
#pragma once

#include <netinet/in.h>

#include <bit>

#include "roce/wire/address.h"

namespace uroce {

/// `scope` is the interface of a link-local IPv6 address.
inline sockaddr_storage to_sockaddr(const IpAddress& address, uint16_t port, uint32_t scope = 0) {
  sockaddr_storage storage{};
  auto* bytes = reinterpret_cast<uint8_t*>(&storage);
  if (address.is_v4()) {
    store(bytes, sockaddr_in{AF_INET, htons(port), std::bit_cast<in_addr>(address.v4())});
  } else {
    store(bytes, sockaddr_in6{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(address), scope});
  }
  return storage;
}

/// None for a null address, and for a family other than IPv4 and IPv6.
inline std::optional<IpAddress> ip_of(const sockaddr* address) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(address);
  const int family = address != nullptr ? address->sa_family : AF_UNSPEC;
  if (family == AF_INET6) return load<IpAddress>(bytes + offsetof(sockaddr_in6, sin6_addr));
  if (family != AF_INET) return std::nullopt;
  return IpAddress::from_v4(load<Ipv4Bytes>(bytes + offsetof(sockaddr_in, sin_addr)));
}

}  // namespace uroce
