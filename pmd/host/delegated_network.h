// A network whose neighbours somebody else resolves: the kernel, or the daemon.
#pragma once

#include <algorithm>

#include "roce/wire/network.h"

namespace uroce::pmd {

[[nodiscard]] inline bool has_address(const wire::NetworkStatus& status, const IpAddress& address) {
  return !address.is_unspecified() &&
         std::ranges::find(status.addresses, address) != status.addresses.end();
}

class DelegatedNetwork : public wire::Network {
 public:
  [[nodiscard]] const wire::NetworkStatus& status() const final { return status_; }
  [[nodiscard]] bool is_ours(const IpAddress& address) const {
    return has_address(status_, address);
  }

  wire::NextHop next_hop(const IpAddress& source, const IpAddress& destination,
                         Time /*now*/) final {
    using State = wire::NextHop::State;
    if (!is_ours(source) || source.is_v4() != destination.is_v4()) return {};
    if (is_ours(destination)) return {State::resolved, status_.mac};
    if (destination.is_multicast()) return {State::resolved, destination.multicast_mac()};
    return remote_hop(source, destination);
  }

 protected:
  /// From one of our addresses to another host's, of the same family. Never throws.
  virtual wire::NextHop remote_hop(const IpAddress& source, const IpAddress& destination) = 0;

  /// Its MAC never changes, as the GUID comes from it.
  wire::NetworkStatus status_;
};

}  // namespace uroce::pmd
