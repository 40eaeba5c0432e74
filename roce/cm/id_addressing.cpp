// An id's addresses, route and multicast groups.
#include <algorithm>

#include "roce/base/error.h"
#include "roce/cm/id.h"

namespace uroce::cm {
namespace {

// wire::Network has no callback for a resolved neighbour, so it is polled at growing intervals.
constexpr Duration kFirstInterval = std::chrono::microseconds(20);
constexpr Duration kLongestInterval = std::chrono::milliseconds(10);

bool means_this_host(const IpAddress& address) {
  return address.is_unspecified() || is_loopback(address);
}

/// Devices on UDP sockets can each have a loopback address of their own, and reach one another.
bool is_other_device(const Host& host, const IpAddress& address) {
  if (!is_loopback(address) || host.owns(address)) return false;
  if (std::ranges::none_of(host.network.status().addresses, is_loopback)) return false;
  const std::optional<IpAddress> source = host.network.source_for(address);
  return source && is_loopback(*source);
}

/// Linux's formula. The UDP source port follows from the flow label, and so differs between
/// connections.
uint32_t flow_label_of(const Route& route) {
  return (31U * route.source.port + route.destination.port) & 0xFFFFF;
}

}  // namespace

void Id::bind(const SocketAddress& address) {
  require(State::idle, "the id is bound already");
  const std::optional<Path> path = host_.path(address.ip, {});
  if (!path && !means_this_host(address.ip)) {
    refuse(EADDRNOTAVAIL, address.ip, " is not an address of the device");
  }
  const Binding binding{space_, address, options_.reuse_address,
                        options_.family_only.value_or(address.ip.is_v4())};
  route_.source = {address.ip, host_.registry.bind(handle_, binding)};
  route_.path = path;
  state_ = State::bound;
}

std::optional<Route> Id::route_to(const SocketAddress& destination) const {
  Route route{route_.source, destination};
  std::optional<IpAddress> local;
  if (route_.path) local = route_.path->local;

  if (means_this_host(destination.ip) && !is_other_device(host_, destination.ip)) {
    if (!local) local = host_.any_address(destination.ip);
    if (!local) return {};
    if (destination.ip.is_unspecified()) route.destination.ip = *local;
    if (route.source.ip.is_unspecified() || local->is_v4() != destination.ip.is_v4()) {
      route.source.ip = route.destination.ip;
    }
    route.path = host_.path(*local, *local);
  } else {
    if (is_loopback(route.source.ip) && !is_loopback(destination.ip)) return {};
    if (!local) local = host_.network.source_for(destination.ip);
    if (!local) return {};
    route.source.ip = *local;
    route.path = host_.path(*local, destination.ip);
  }
  return route;
}

void Id::resolve_addr(const std::optional<SocketAddress>& source, const SocketAddress& destination,
                      Duration timeout, Time now) {
  const bool unbound = state_ == State::idle;
  if (!unbound) require(State::bound, "the id is listening, or has a destination already");
  const SocketAddress from =
      unbound ? source.value_or(SocketAddress{wildcard_like(destination.ip)}) : route_.source;
  if (from.ip.is_v4() != destination.ip.is_v4()) {
    refuse(EINVAL, "source ", from.ip, " and destination ", destination.ip,
           " are of different families");
  }
  reserve_events();
  if (unbound) bind(from);
  resolution_ = {route_to(destination).value_or(Route{}), now + timeout, kFirstInterval};
  state_ = State::resolving;
  continue_resolving(now);
}

void Id::continue_resolving(Time now) {
  using HopState = wire::NextHop::State;
  const auto fail = [this](int error) {
    state_ = State::bound;
    report({.type = EventType::addr_error, .status = -error});
  };
  // If reserve_events() throws, this timer brings another try.
  timer_.start(now + kLongestInterval);
  reserve_events();
  timer_.stop();
  const std::optional<Path>& path = resolution_.route.path;
  if (!path) return fail(ENETUNREACH);

  // If the link is down, keep waiting: the port may only just have been started.
  const bool usable =
      !host_.network.is_disabled() && (host_.network.status().link_up || host_.owns(path->remote));
  const HopState hop =
      usable ? host_.network.next_hop(path->local, path->remote, now).state : HopState::pending;
  if (hop == HopState::unreachable) return fail(host_.why_unreachable(path->remote));
  if (hop == HopState::resolved) {
    route_ = resolution_.route;
    state_ = State::addr_resolved;
    return report({.type = EventType::addr_resolved});
  }
  if (now >= resolution_.deadline) return fail(usable ? ETIMEDOUT : ENETDOWN);
  timer_.start(std::min(now + resolution_.interval, resolution_.deadline));
  resolution_.interval = std::min(2 * resolution_.interval, kLongestInterval);
}

void Id::resolve_route() {
  require(State::addr_resolved, "an id resolves its route once, after its address is resolved");
  reserve_events();
  const std::optional<ibv_mtu> mtu = route_.path ? host_.path_mtu(*route_.path) : std::nullopt;
  if (!mtu) return report({.type = EventType::route_error, .status = -EMSGSIZE});
  Path& path = *route_.path;
  path.mtu = *mtu;
  path.flow_label = flow_label_of(route_);
  path.traffic_class = options_.traffic_class;
  route_.resolved = true;
  state_ = State::route_resolved;
  report({.type = EventType::route_resolved});
}

void Id::join_multicast(const IpAddress& group, bool send_only, Time now) {
  if (qp_type_ != IBV_QPT_UD) refuse(EINVAL, "only UD can join a group: use RDMA_PS_UDP");
  if (!route_.path) {
    refuse(EINVAL, "the id has no device yet: bind it to an address of one, or resolve the group");
  }
  if (!group.is_multicast() || group.is_v4() != route_.path->local.is_v4()) {
    refuse(EINVAL, group, " is not a multicast group in the family of ", route_.path->local);
  }
  if (groups_.contains(group)) refuse(EADDRINUSE, "the id has joined ", group, " already");

  reserve_events();
  decltype(groups_) fresh{{group, {send_only}}};
  if (!send_only) host_.network.join(group, now);
  groups_.merge(fresh);
  Path path = *route_.path;
  path.remote = group;
  path.traffic_class = options_.traffic_class;
  report({.type = EventType::multicast_join,
          .params{.qp = kMulticastQp, .qkey = kDatagramQkey},
          .path = path});
}

uint32_t Id::leave_multicast(const IpAddress& group, Time now) {
  const auto membership = groups_.extract(group);
  if (!membership) refuse(EADDRNOTAVAIL, "the id has not joined ", group);
  channel_->discard(handle_, [&group](const Event& event) {
    return event.type == EventType::multicast_join && event.path && event.path->remote == group;
  });
  if (!membership.mapped().send_only) host_.network.leave(group, now);
  return membership.mapped().events_reported;
}

}  // namespace uroce::cm
