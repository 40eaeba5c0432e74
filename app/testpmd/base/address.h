#pragma once

#include <infiniband/verbs.h>

#include "pmd/host/prefix.h"
#include "pmd/kernel/sockaddr.h"

namespace uroce::testpmd {

/// An IPv4 or IPv6 address, held as its GID.
class Address {
 public:
  explicit Address(const ibv_gid& gid) : gid_(gid) {}
  /// Throws Error.
  static Address parse(std::string_view word);

  [[nodiscard]] const ibv_gid& gid() const { return gid_; }
  [[nodiscard]] IpAddress ip() const { return std::bit_cast<IpAddress>(gid_); }
  [[nodiscard]] bool is_ipv4() const { return ip().is_v4(); }
  [[nodiscard]] bool is_link_local() const { return pmd::is_link_local(ip()); }
  /// How many leading bits of the two GIDs are alike.
  [[nodiscard]] unsigned shared_bits(const Address& other) const;
  [[nodiscard]] sockaddr_storage with_port(uint16_t port) const { return to_sockaddr(ip(), port); }
  [[nodiscard]] std::string str() const { return to_string(ip()); }

 private:
  ibv_gid gid_;
};

inline const sockaddr* as_sockaddr(const sockaddr_storage& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

}  // namespace uroce::testpmd
