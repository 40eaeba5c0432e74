#include "lib/cm/sockaddr.h"

#include <netinet/in.h>

#include <bit>

#include "lib/boundary.h"

namespace uroce::lib {

cm::SocketAddress read_sockaddr(const sockaddr* address, std::string_view name) {
  const sa_family_t family = required(address, name).sa_family;
  const auto* bytes = reinterpret_cast<const uint8_t*>(address);
  if (family == AF_INET) {
    const auto v4 = load<sockaddr_in>(bytes);
    return {IpAddress::from_v4(std::bit_cast<Ipv4Bytes>(v4.sin_addr)), ntohs(v4.sin_port)};
  }
  if (family != AF_INET6) {
    refuse(EAFNOSUPPORT, name, " has family ", family, ": use AF_INET or AF_INET6");
  }
  const auto v6 = load<sockaddr_in6>(bytes);
  return {std::bit_cast<IpAddress>(v6.sin6_addr), ntohs(v6.sin6_port)};
}

sockaddr_storage to_sockaddr(const cm::SocketAddress& address) {
  sockaddr_storage storage{};
  auto* bytes = reinterpret_cast<uint8_t*>(&storage);
  if (address.ip.is_v4()) {
    store(bytes, sockaddr_in{.sin_family = AF_INET,
                             .sin_port = htons(address.port),
                             .sin_addr = std::bit_cast<in_addr>(address.ip.v4())});
  } else {
    store(bytes, sockaddr_in6{.sin6_family = AF_INET6,
                              .sin6_port = htons(address.port),
                              .sin6_addr = std::bit_cast<in6_addr>(address.ip)});
  }
  return storage;
}

}  // namespace uroce::lib
