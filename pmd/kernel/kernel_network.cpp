#include "pmd/kernel/kernel_network.h"

#include "pmd/host/neighbours.h"

namespace uroce::pmd {
namespace {

using Hop = wire::NextHop::State;
using std::chrono::milliseconds;

// How often to read netlink's notifications, which costs a system call.
constexpr Duration kIdlePoll = milliseconds(20);
constexpr Duration kResolvingPoll = std::chrono::microseconds(250);
// The kernel fails a resolution after 3 s by default, but reports nothing if it never started one.
constexpr Duration kResolveTimeout = milliseconds(3500);

// The MAC that a link-local address was made from, if it was.
std::optional<MacAddress> mac_within(const IpAddress& address) {
  const auto& id = address.bytes;
  const MacAddress mac{{static_cast<uint8_t>(id[8] ^ 2), id[9], id[10], id[13], id[14], id[15]}};
  if (IpAddress::link_local(mac) != address || !is_unicast(mac)) return std::nullopt;
  return mac;
}

}  // namespace

KernelNetwork::KernelNetwork(const Adapter& adapter, uint32_t index, KernelSockets sockets,
                             Counters& counters, Time now)
    : HostNetwork(adapter, 0, counters),
      index_(index),
      largest_mtu_(adapter.mtu()),
      sockets_(std::move(sockets)),
      watch_(index),
      next_review_(now + Neighbours::kTrusted) {
  set_deadline(now);
}

void KernelNetwork::take(const Frame& /*frame*/, Time /*now*/) { ++counters().rx_other_protocol; }

void KernelNetwork::follow_adapter(const Adapter::State& state, Time /*now*/) {
  adapter_state_ = state;
  follow_interface();
}

void KernelNetwork::run_timers(Time now) {
  // A run that fails for want of memory loses the notifications that it has read.
  const bool was_cut_short = std::exchange(is_reading_changes_, true);
  NetlinkWatch::Changes changes = watch_.read();
  changes.overrun |= was_cut_short;
  if (changes.interface || changes.overrun) follow_interface();
  for (const IpAddress& address : changes.neighbours) follow_neighbour(address, now);
  expire_searches(now);
  // The kernel does not see our traffic, so it must be told which neighbours are still in use.
  if (changes.overrun || now >= next_review_) {
    forget_answers();
    next_review_ = now + Neighbours::kTrusted;
  }
  is_reading_changes_ = false;
  set_deadline(now + (unresolved_.empty() ? kIdlePoll : kResolvingPoll));
}

void KernelNetwork::follow_interface() {
  wire::NetworkStatus next = status();
  const std::optional<Interface> interface = netlink_.interface(index_);
  next.link_up = adapter_state_.up && interface && interface->up;
  next.megabits_per_second = adapter_state_.megabits_per_second;
  next.interface_index = index_;
  if (interface) {
    next.mtu = std::min(interface->mtu, largest_mtu_);
    next.mac = interface->mac;
  }
  if (auto prefixes = netlink_.addresses(index_)) follow_addresses(std::move(*prefixes), next.mac);
  if (next.link_up != status().link_up) {
    neighbours_.clear();
    unresolved_.clear();
  }
  publish(std::move(next));
  if (!routes_.empty()) advance_epoch();
  routes_.clear();
}

void KernelNetwork::follow_addresses(std::vector<Prefix> prefixes, const MacAddress& mac) {
  AddressTable& table = address_table();
  const auto has = [&prefixes](const Prefix& prefix) {
    return std::ranges::count(prefixes, prefix) > 0;
  };
  const std::vector<Prefix> before = table.prefixes();
  for (const Prefix& prefix : std::span(before).subspan(1)) {
    if (!has(prefix)) table.remove(prefix.address);
  }
  if (!has(before[0])) {
    const auto own = std::ranges::find_if(prefixes, is_link_local, &Prefix::address);
    const Prefix first = own == prefixes.end() ? link_local_prefix(mac) : *own;
    if (first.address != table.link_local() && table.contains(first.address))
      table.remove(first.address);
    table.set_link_local(first);
  }
  for (const Prefix& prefix : AddressTable::in_gid_order(std::move(prefixes))) {
    if (!table.contains(prefix.address) && !table.full()) table.add(prefix);
  }
}

wire::NextHop KernelNetwork::resolve(const IpAddress& source, const IpAddress& destination,
                                     Time now) {
  if (routes_.size() >= Neighbours::kCapacity) routes_.clear();
  auto item = routes_.find({source, destination});
  if (item == routes_.end()) {
    item = routes_.try_emplace({source, destination}, netlink_.route(index_, source, destination))
               .first;
  }
  if (item->second) return find_neighbour(item->second->neighbour, now);
  // This lets GID 0 work where the kernel has no IPv6, and so no route to a link-local address.
  if (const std::optional<MacAddress> mac = mac_within(destination)) return {Hop::resolved, *mac};
  return {};
}

std::optional<IpAddress> KernelNetwork::choose_source(const IpAddress& destination) {
  if (is_link_local(destination)) return addresses().link_local();
  const std::optional<KernelRoute> route = netlink_.route(index_, std::nullopt, destination);
  if (!route) return std::nullopt;
  if (route->source && !is_link_local(*route->source) && addresses().contains(*route->source)) {
    return route->source;
  }
  return addresses().routable_like(destination);
}

wire::NextHop KernelNetwork::find_neighbour(const IpAddress& address, Time now) {
  if (const auto item = neighbours_.find(address); item != neighbours_.end()) return item->second;
  if (neighbours_.size() >= Neighbours::kCapacity) {
    ++counters().neighbour_table_full;
    return {};
  }
  const KernelNeighbour known = netlink_.neighbour(index_, address);
  if (!known.mac || known.stale) {
    sockets_.prompt(address);
    ++counters().neighbour_requests;
  }
  if (known.mac) return neighbours_[address] = {Hop::resolved, *known.mac};
  unresolved_[address] = now + kResolveTimeout;
  set_deadline(now);
  return neighbours_[address] = {Hop::pending};
}

void KernelNetwork::follow_neighbour(const IpAddress& address, Time now) {
  const auto item = neighbours_.find(address);
  if (item == neighbours_.end()) return;
  wire::NextHop& hop = item->second;
  const KernelNeighbour known = netlink_.neighbour(index_, address);
  if (known.mac) {
    if (hop.state != Hop::resolved || hop.mac != *known.mac) advance_epoch();
    hop = {Hop::resolved, *known.mac};
    unresolved_.erase(address);
  } else if (hop.state == Hop::resolved) {
    neighbours_.erase(item);
    advance_epoch();
  } else if (hop.state == Hop::pending && known.failed) {
    give_up(address, now);
  }
}

void KernelNetwork::give_up(const IpAddress& address, Time now) {
  neighbours_[address] = {};
  unresolved_[address] = now + Neighbours::kGivenUp;
  ++counters().neighbour_failures;
  advance_epoch();
}

void KernelNetwork::expire_searches(Time now) {
  for (auto item = unresolved_.begin(); item != unresolved_.end();) {
    const auto [address, due] = *item++;
    if (now < due) continue;
    // The notification that it was resolved may have been lost.
    follow_neighbour(address, now);
    if (!unresolved_.contains(address) || unresolved_[address] > now) continue;
    if (neighbours_[address].state == Hop::pending) {
      give_up(address, now);
    } else {
      neighbours_.erase(address);
      unresolved_.erase(address);
      advance_epoch();
    }
  }
}

void KernelNetwork::forget_answers() {
  std::erase_if(neighbours_, [](const auto& item) { return item.second.state == Hop::resolved; });
  routes_.clear();
  advance_epoch();
}

}  // namespace uroce::pmd
