// The sockets that make the kernel hold RoCE's UDP port, join groups and resolve neighbours on one
// interface.
#pragma once

#include <map>
#include <vector>

#include "pmd/kernel/descriptor.h"
#include "pmd/kernel/netlink.h"

namespace uroce::pmd {

/// While it lives, the kernel discards RoCE packets in place of answering "port unreachable".
class KernelSockets {
 public:
  /// Throws Error if we may not use raw sockets, or somebody else has RoCE's UDP port.
  explicit KernelSockets(Interface interface);

  /// Makes the kernel resolve or confirm a neighbour, by sending that neighbour a ping. Asking
  /// through netlink would need CAP_NET_ADMIN.
  void prompt(const IpAddress& neighbour) const;

  /// Throws Error.
  void join(const IpAddress& group);
  void leave(const IpAddress& group);

 private:
  struct Family {
    /// All are closed if the kernel lacks the family.
    Descriptor ping;
    Descriptor roce_port;
    /// There are several, as one socket can join only a few groups: 20 by default for IPv4.
    std::vector<Descriptor> members;
    /// The sockets that had room for another group when last tried.
    std::vector<int> with_room;
  };

  [[nodiscard]] Family open_family(int family) const;
  [[nodiscard]] bool set_membership(int socket, int option, const IpAddress& group) const;

  Interface interface_;
  Family v4_;
  Family v6_;
  std::map<IpAddress, int> socket_of_group_;
};

}  // namespace uroce::pmd
