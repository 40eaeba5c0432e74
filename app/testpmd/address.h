#pragma once

#include <infiniband/verbs.h>
#include <sys/socket.h>

#include <string>

namespace uroce::testpmd {

/// An IPv4 or IPv6 address, held as its GID.
class Address {
 public:
  explicit Address(const ibv_gid& gid) : gid_(gid) {}

  /// Throws Error.
  static Address parse(std::string_view word);

  [[nodiscard]] const ibv_gid& gid() const { return gid_; }
  [[nodiscard]] bool is_ipv4() const;
  [[nodiscard]] bool is_link_local() const;
  /// How many leading bits of the two GIDs are alike.
  [[nodiscard]] unsigned shared_bits(const Address& other) const;
  [[nodiscard]] sockaddr_storage with_port(uint16_t port) const;
  [[nodiscard]] std::string str() const;

 private:
  ibv_gid gid_;
};

}  // namespace uroce::testpmd
