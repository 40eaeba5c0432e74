// The network behind UDP sockets. The kernel finds the neighbours, so this follows only its
// addresses and routes, and holds a socket for each joined group.
#pragma once

#include <map>

#include "pmd/host/delegated_network.h"
#include "pmd/udp/counters.h"
#include "pmd/udp/endpoint.h"
#include "pmd/udp/poller.h"

namespace uroce::udp {

/// The engine's frames need Ethernet headers, which never reach the wire. This stands for every
/// other host in them.
inline constexpr MacAddress kRemoteMac{{0x02, 0, 0, 0, 0, 0}};

class UdpNetwork final : public pmd::DelegatedNetwork {
 public:
  /// Throws Error.
  UdpNetwork(const Endpoint& endpoint, const Options& options, uint32_t receive_buffer,
             Poller& poller, Counters& counters);

  /// The status of a network that is made now. Throws Error.
  static wire::NetworkStatus first_status(const Endpoint& endpoint);
  /// For an owner that is about to destroy the network.
  wire::NetworkStatus take_status() noexcept { return std::move(status_); }

  [[nodiscard]] std::optional<IpAddress> source_for(const IpAddress& destination) override;
  [[nodiscard]] uint32_t route_mtu(const IpAddress& source,
                                   const IpAddress& destination) const override;
  void join(const IpAddress& group, Time now) override;
  void leave(const IpAddress& group, Time now) override;

  [[nodiscard]] bool has_groups() const { return !groups_.empty(); }
  /// By the index that the poller gives. Null if the group has been left.
  [[nodiscard]] const Descriptor* group_socket(uint32_t index) const;

  /// Reads the kernel's news. False if it must be called again, for want of memory or descriptors.
  [[nodiscard]] bool follow_kernel() noexcept;

 private:
  struct Route {
    IpAddress source;
    uint32_t mtu = 0;
  };

  struct Group {
    IpAddress address;
    Descriptor socket;
    uint32_t joins = 0;
  };

  wire::NextHop remote_hop(const IpAddress& source, const IpAddress& destination) override;
  /// Asks the kernel. Throws Error if there is no descriptor to ask with.
  [[nodiscard]] std::optional<Route> find_route(const std::optional<IpAddress>& source,
                                                const IpAddress& destination) const;
  [[nodiscard]] Descriptor open_group_socket(const IpAddress& group) const;
  auto find_group(const IpAddress& address);
  void publish(wire::NetworkStatus status);

  const Endpoint& endpoint_;
  const Options& options_;
  Poller& poller_;
  Counters& counters_;
  Descriptor netlink_;
  /// By source and destination, so that the QPs of one peer share one lookup.
  std::map<std::pair<IpAddress, IpAddress>, bool> has_route_;
  std::map<uint32_t, Group> groups_;
  uint32_t next_group_ = 0;
};

}  // namespace uroce::udp
