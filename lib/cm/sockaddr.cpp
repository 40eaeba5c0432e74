#include "lib/cm/sockaddr.h"

#include <netinet/in.h>

#include <bit>

#include "lib/base/boundary.h"
#include "pmd/kernel/sockaddr.h"

namespace uroce::lib {

cm::SocketAddress read_sockaddr(const sockaddr* address, std::string_view name) {
  const std::optional<IpAddress> ip = ip_of(&required(address, name));
  if (!ip)
    refuse(EAFNOSUPPORT, name, " has family ", address->sa_family, ": use AF_INET or AF_INET6");
  constexpr size_t kPort = offsetof(sockaddr_in, sin_port);
  static_assert(kPort == offsetof(sockaddr_in6, sin6_port));
  return {*ip, load<Be16>(reinterpret_cast<const uint8_t*>(address) + kPort)};
}

sockaddr_storage to_sockaddr(const cm::SocketAddress& address) {
  return uroce::to_sockaddr(address.ip, address.port);
}

}  // namespace uroce::lib
