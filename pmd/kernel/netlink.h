// The kernel's interfaces, addresses, routes and neighbours, through libnl.
#pragma once

#include <memory>
#include <vector>

#include "pmd/host/prefix.h"

struct nl_sock;

namespace uroce::pmd {

struct Interface {
  uint32_t index = 0;
  std::string name;
  bool is_ethernet = false;
  bool up = false;
  uint32_t mtu = 0;
  MacAddress mac;
};

struct KernelRoute {
  /// The gateway, or the destination itself.
  IpAddress neighbour;
  std::optional<IpAddress> source;
};

struct KernelNeighbour {
  std::optional<MacAddress> mac;
  /// NUD_STALE: the kernel confirms the MAC at its next use.
  bool stale = false;
  bool failed = false;
};

using NetlinkSocket = std::unique_ptr<nl_sock, void (*)(nl_sock*)>;

/// Speaks to the network namespace in which it was made.
class Netlink {
 public:
  /// Throws Error.
  Netlink();

  std::optional<Interface> interface(uint32_t index);
  std::optional<Interface> interface(const std::string& name);
  /// None if the kernel does not answer.
  std::optional<std::vector<Prefix>> addresses(uint32_t index);
  /// None unless the way to `destination` leads out of this interface.
  std::optional<KernelRoute> route(uint32_t index, const std::optional<IpAddress>& source,
                                   const IpAddress& destination);
  KernelNeighbour neighbour(uint32_t index, const IpAddress& address);

  // These three throw Error.
  void bring_up(const Interface& wanted);
  void add_address(uint32_t index, const Prefix& prefix);
  /// The route has a high metric, so any other default route is preferred.
  void add_default_route(uint32_t index, const IpAddress& gateway);

  void remove_address(uint32_t index, const Prefix& prefix);

 private:
  NetlinkSocket socket_;
  /// For queries, to which the kernel replies with data and no acknowledgement.
  NetlinkSocket questions_;
};

/// Throws Error if there is none by that name.
Interface find_ethernet_interface(const std::string& name);

/// Receives the kernel's notifications of changes.
class NetlinkWatch {
 public:
  struct Changes {
    /// The interface's state or addresses have changed, or any route has.
    bool interface = false;
    /// The kernel dropped notifications, so anything may have changed.
    bool overrun = false;
    std::vector<IpAddress> neighbours;
  };

  /// Throws Error.
  explicit NetlinkWatch(uint32_t index);

  /// Never blocks.
  Changes read();

 private:
  uint32_t index_;
  NetlinkSocket socket_;
  std::vector<uint8_t> buffer_;
};

}  // namespace uroce::pmd
