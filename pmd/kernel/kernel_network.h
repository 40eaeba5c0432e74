// The network of a kernel interface: the kernel is the host, and we follow what it knows.
#pragma once

#include <map>

#include "pmd/host/host_network.h"
#include "pmd/kernel/kernel_sockets.h"

namespace uroce::pmd {

class KernelNetwork final : public HostNetwork {
 public:
  /// Throws Error.
  KernelNetwork(const Adapter& adapter, uint32_t index, KernelSockets sockets, Counters& counters,
                Time now);

  void take(const Frame& frame, Time now) override;
  void follow_adapter(const Adapter::State& state, Time now) override;
  void run_timers(Time now) override;

 private:
  wire::NextHop resolve(const IpAddress& source, const IpAddress& destination, Time now) override;
  std::optional<IpAddress> choose_source(const IpAddress& destination) override;
  void subscribe(const IpAddress& group, Time /*now*/) override { sockets_.join(group); }
  void unsubscribe(const IpAddress& group, Time /*now*/) override { sockets_.leave(group); }

  void follow_interface();
  void follow_addresses(std::vector<Prefix> prefixes, const MacAddress& mac);
  void follow_neighbour(const IpAddress& address, Time now);
  wire::NextHop find_neighbour(const IpAddress& address, Time now);
  void give_up(const IpAddress& address, Time now);
  void expire_searches(Time now);
  void forget_answers();

  const uint32_t index_;
  const uint32_t largest_mtu_;
  Adapter::State adapter_state_;
  KernelSockets sockets_;
  NetlinkWatch watch_;
  Netlink netlink_;
  /// A cache of the kernel's routes, so that all the QPs to one peer share one system call.
  std::map<std::pair<IpAddress, IpAddress>, std::optional<KernelRoute>> routes_;
  std::map<IpAddress, wire::NextHop> neighbours_;
  /// For each neighbour without a MAC: when its resolution times out, or its failure expires.
  std::map<IpAddress, Time> unresolved_;
  Time next_review_;
  bool is_reading_changes_ = false;
};

}  // namespace uroce::pmd
