// IP addresses as GIDs, and as a user types them.
#pragma once

#include <infiniband/verbs.h>

#include "app/common/parse.h"
#include "pmd/kernel/sockaddr.h"
#include "roce/base/error.h"

namespace uroce::testpmd {

inline IpAddress address_of(const ibv_gid& gid) { return std::bit_cast<IpAddress>(gid); }
inline ibv_gid gid_of(const IpAddress& address) { return std::bit_cast<ibv_gid>(address); }

/// Throws Error.
inline IpAddress parse_ip(std::string_view word) {
  if (const auto ip = IpAddress::parse(word)) return *ip;
  refuse(EINVAL, app::quote(word), " is not an address like 192.0.2.1 or 2001:db8::1");
}

inline const sockaddr* as_sockaddr(const sockaddr_storage& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

}  // namespace uroce::testpmd
