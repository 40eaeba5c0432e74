// What the user named: one address of this host, or an interface with all of its addresses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmd/kernel/descriptor.h"
#include "roce/wire/network.h"

namespace uroce::udp {

/// Enough for path MTU 4096. An interface with a larger MTU is taken to have this one.
inline constexpr uint32_t kMaxMtu = 4200;

class Endpoint {
 public:
  /// `name` is like "192.0.2.1", "fe80::1%eth0" or "eth0". Throws Error.
  explicit Endpoint(std::string_view name);

  /// The same for every way to spell it.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// None for an interface.
  [[nodiscard]] const std::optional<IpAddress>& address() const { return address_; }
  [[nodiscard]] uint32_t interface_index() const { return interface_index_; }

  /// The interface's state as it is now, with the addresses in the kernel's order and no MAC. None
  /// if the kernel does not answer.
  [[nodiscard]] std::optional<wire::NetworkStatus> read_status() const;

  /// A socket for bind(), which serves both IP versions on an interface. Throws Error.
  [[nodiscard]] Descriptor open_socket() const;
  /// Binds it to the endpoint and nothing else. False, with errno set, on failure.
  [[nodiscard]] bool bind(const Descriptor& socket, uint16_t port) const noexcept;

  /// With the interface as the scope of a link-local address.
  [[nodiscard]] sockaddr_storage socket_address(const IpAddress& address, uint16_t port) const;

 private:
  void find_address(std::string_view name, const IpAddress& address);

  std::string name_;
  std::optional<IpAddress> address_;
  uint32_t interface_index_ = 0;
  int family_ = AF_INET6;
};

/// A UDP socket that never blocks. It is not open if the kernel refuses.
Descriptor open_udp_socket(int family) noexcept;

inline int family_of(const IpAddress& address) { return address.is_v4() ? AF_INET : AF_INET6; }

inline const sockaddr* as_sockaddr(const sockaddr_storage& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

}  // namespace uroce::udp
