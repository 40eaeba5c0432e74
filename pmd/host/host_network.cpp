#include "pmd/host/host_network.h"

#include <tuple>

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

using State = wire::NextHop::State;

auto fields_of(const wire::NetworkStatus& status) {
  return std::tie(status.link_up, status.mtu, status.megabits_per_second, status.mac,
                  status.interface_index, status.addresses);
}

}  // namespace

HostNetwork::HostNetwork(const Adapter& adapter, uint16_t vlan_id, Counters& counters)
    : vlan_id_(vlan_id),
      addresses_(link_local_prefix(adapter.mac())),
      counters_(counters),
      outgoing_(frame_size_for(adapter.mtu())) {
  status_.addresses.reserve(wire::kMaxAddresses);
  publish({.mtu = adapter.mtu(), .mac = adapter.mac()});
}

wire::NextHop HostNetwork::next_hop(const IpAddress& source, const IpAddress& destination,
                                    Time now) {
  const std::lock_guard held(*this);
  if (!addresses_.contains(source) || source.is_v4() != destination.is_v4()) return {};
  wire::NextHop hop;
  if (destination.is_multicast()) {
    hop = {State::resolved, destination.multicast_mac()};
  } else if (addresses_.contains(destination)) {
    hop = {State::resolved, status_.mac};
  } else if (is_unicast(destination)) {
    try {
      hop = resolve(source, destination, now);
    } catch (const std::bad_alloc&) {
      // A new epoch makes the caller ask again.
      advance_epoch();
      hop = {State::pending};
    }
  }
  if (vlan_id_ != 0) hop.vlan_id = vlan_id_;
  return hop;
}

std::optional<IpAddress> HostNetwork::source_for(const IpAddress& destination) {
  const std::lock_guard held(*this);
  if (addresses_.contains(destination)) return destination;
  if (is_unicast(destination)) return choose_source(destination);
  if (!destination.is_multicast()) return std::nullopt;
  const std::optional<IpAddress> routable = addresses_.routable_like(destination);
  return routable || destination.is_v4() ? routable : addresses_.link_local();
}

void HostNetwork::join(const IpAddress& group, Time now) {
  if (!group.is_multicast()) refuse(EINVAL, group, " is not a multicast address");
  const std::lock_guard held(*this);
  if (++joins_[group] > 1) return;
  try {
    subscribe(group, now);
  } catch (...) {
    joins_.erase(group);
    throw;
  }
}

void HostNetwork::leave(const IpAddress& group, Time now) {
  const std::lock_guard held(*this);
  const auto found = joins_.find(group);
  if (found == joins_.end() || --found->second > 0) return;
  joins_.erase(found);
  unsubscribe(group, now);
}

void HostNetwork::publish(wire::NetworkStatus status) {
  status.addresses = addresses_.gids();
  if (fields_of(status) == fields_of(status_)) return;
  if (status_.link_up && !status.link_up) ++counters_.link_downed;
  status_ = status;
  advance_epoch();
}

void HostNetwork::publish_addresses() {
  const std::span<const Prefix> slots = addresses_.slots();
  status_.addresses.resize(slots.size());
  std::ranges::transform(slots, status_.addresses.begin(), &Prefix::address);
  advance_epoch();
}

}  // namespace uroce::pmd
