#include "pmd/udp/udp_network.h"

#include <linux/rtnetlink.h>

#include <functional>

#include "pmd/host/prefix.h"
#include "pmd/kernel/no_cancel.h"
#include "pmd/kernel/sockaddr.h"
#include "pmd/udp/receive_socket.h"
#include "roce/wire/inet.h"

namespace uroce::udp {
namespace {

using HopState = wire::NextHop::State;

constexpr size_t kMostRoutes = 16'384;

Descriptor watch_interfaces_and_routes() {
  Descriptor watch =
      opened(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE),
             "cannot open a netlink socket");
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                        RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
  if (bind(watch.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
    refuse_with_errno("cannot follow changes to the network");
  }
  return watch;
}

/// The GUID comes from the MAC, and must tell devices apart. A tunnel has no MAC, and the addresses
/// of one interface may each have a device, so this hashes an address (FNV-1a).
MacAddress mac_for(const IpAddress& address) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const uint8_t byte : address.bytes) hash = (hash ^ byte) * 0x100000001B3;
  MacAddress mac{{0x06}};
  std::memcpy(&mac.bytes[1], &hash, sizeof mac - 1);
  return mac;
}

/// As on other ports, GID 0 is the link-local address and GID 1 the first IPv4 address. Where
/// either is missing another address repeats in its place, so that both indices work.
std::vector<IpAddress> first_gids(const std::vector<IpAddress>& addresses) {
  const auto first_or = [&addresses](auto is_wanted, const IpAddress& otherwise) {
    const auto found = std::ranges::find_if(addresses, is_wanted);
    return found != addresses.end() ? *found : otherwise;
  };
  const IpAddress routable = first_or(std::not_fn(pmd::is_link_local), addresses.front());
  const IpAddress second = first_or(&IpAddress::is_v4, routable);
  return {first_or(pmd::is_link_local, second), second};
}

/// An address keeps its index for as long as it lasts.
std::vector<IpAddress> updated_gids(std::vector<IpAddress> gids,
                                    const std::vector<IpAddress>& addresses) {
  for (IpAddress& gid : gids) {
    if (std::ranges::count(addresses, gid) == 0) gid = {};
  }
  if (!addresses.empty() && std::ranges::all_of(gids, &IpAddress::is_unspecified)) {
    gids = first_gids(addresses);
  }
  for (const IpAddress& address : addresses) {
    if (std::ranges::count(gids, address) > 0) continue;
    if (const auto free = std::ranges::find(gids, IpAddress{}); free != gids.end()) {
      *free = address;
    } else if (gids.size() < wire::kMaxAddresses) {
      gids.push_back(address);
    }
  }
  return gids;
}

}  // namespace

UdpNetwork::UdpNetwork(const Endpoint& endpoint, const Options& options, uint32_t receive_buffer,
                       Poller& poller, Counters& counters)
    : endpoint_(endpoint),
      options_(options),
      poller_(poller),
      counters_(counters),
      netlink_(watch_interfaces_and_routes()) {
  status_ = first_status(endpoint);
  status_.receive_buffer = receive_buffer;
  poller_.add(netlink_, {Poller::Kind::netlink}, EPOLLIN);
}

wire::NetworkStatus UdpNetwork::first_status(const Endpoint& endpoint) {
  std::optional<wire::NetworkStatus> status = endpoint.read_status();
  if (!status) refuse_with_errno("cannot read the state of ", endpoint.name());
  if (status->addresses.empty()) {
    refuse(EADDRNOTAVAIL, endpoint.name(), " has no IP address: bring it up, and give it one");
  }
  status->addresses = updated_gids({}, status->addresses);
  status->mac = mac_for(status->addresses[1]);
  return std::move(*status);
}

bool UdpNetwork::follow_kernel() noexcept {
  while (recv(netlink_.get(), nullptr, 0, 0) >= 0 || errno == ENOBUFS) continue;
  try {
    std::optional<wire::NetworkStatus> status = endpoint_.read_status();
    if (status) publish(std::move(*status));
    return status.has_value();
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void UdpNetwork::publish(wire::NetworkStatus status) {
  status.addresses = updated_gids(status_.addresses, status.addresses);
  status.mac = status_.mac;
  status.receive_buffer = status_.receive_buffer;
  if (status_.link_up && !status.link_up) ++counters_.link_downed;
  status_ = std::move(status);
  has_route_.clear();
  advance_epoch();
}

// Connecting a UDP socket sends nothing, and looks the route up just as sending will.
std::optional<UdpNetwork::Route> UdpNetwork::find_route(const std::optional<IpAddress>& source,
                                                        const IpAddress& destination) const {
  const NoCancel no_cancel;
  const Descriptor probe = open_udp_socket(family_of(destination));
  if (!probe.is_open()) refuse_with_errno("cannot look up the route to ", destination);
  if (!endpoint_.address()) {
    set_socket_option(probe.get(), SOL_SOCKET, SO_BINDTOIFINDEX, endpoint_.interface_index());
  }
  sockaddr_storage local = endpoint_.socket_address(source.value_or(IpAddress{}), 0);
  const sockaddr_storage remote = endpoint_.socket_address(destination, wire::kRocePort);
  if (source && bind(probe.get(), as_sockaddr(local), sizeof local) != 0) return std::nullopt;
  if (connect(probe.get(), as_sockaddr(remote), sizeof remote) != 0) return std::nullopt;
  socklen_t size = sizeof local;
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&local), &size);
  Route route{ip_of(as_sockaddr(local)).value_or(IpAddress{})};
  size = sizeof route.mtu;
  getsockopt(probe.get(), destination.is_v4() ? IPPROTO_IP : IPPROTO_IPV6,
             destination.is_v4() ? IP_MTU : IPV6_MTU, &route.mtu, &size);
  return route;
}

wire::NextHop UdpNetwork::remote_hop(const IpAddress& source, const IpAddress& destination) {
  if (!pmd::is_unicast(destination)) return {};
  if (has_route_.size() >= kMostRoutes) has_route_.clear();
  try {
    auto known = has_route_.find({source, destination});
    if (known == has_route_.end()) {
      const bool found = find_route(source, destination).has_value();
      known = has_route_.try_emplace({source, destination}, found).first;
    }
    if (!known->second) return {};
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): sending will tell
  }
  return {HopState::resolved, kRemoteMac};
}

// It is not cached, as the kernel sends no news of a path MTU that it has learnt or forgotten.
uint32_t UdpNetwork::route_mtu(const IpAddress& source, const IpAddress& destination) const {
  try {
    const std::optional<Route> route = find_route(source, destination);
    return route ? std::min(route->mtu, status_.mtu) : status_.mtu;
  } catch (const std::exception&) {
    return status_.mtu;
  }
}

std::optional<IpAddress> UdpNetwork::source_for(const IpAddress& destination) {
  if (is_ours(destination)) return destination;
  if (pmd::is_unicast(destination)) {
    const std::optional<Route> route = find_route(endpoint_.address(), destination);
    if (!route) return std::nullopt;
    if (is_ours(route->source)) return route->source;
  } else if (!destination.is_multicast()) {
    return std::nullopt;
  }
  std::optional<IpAddress> best;
  for (const IpAddress& address : status_.addresses) {
    if (address.is_unspecified() || address.is_v4() != destination.is_v4()) continue;
    if (!best || pmd::is_link_local(*best)) best = address;
  }
  return best;
}

auto UdpNetwork::find_group(const IpAddress& address) {
  return std::ranges::find(groups_, address, [](const auto& item) { return item.second.address; });
}

const Descriptor* UdpNetwork::group_socket(uint32_t index) const {
  const auto group = groups_.find(index);
  return group != groups_.end() ? &group->second.socket : nullptr;
}

void UdpNetwork::join(const IpAddress& group, Time /*now*/) {
  if (!group.is_multicast()) refuse(EINVAL, group, " is not a multicast address");
  auto joined = find_group(group);
  if (joined == groups_.end()) {
    Descriptor socket = open_group_socket(group);
    poller_.add(socket, {Poller::Kind::multicast, next_group_}, EPOLLIN);
    joined = groups_.try_emplace(next_group_++, Group{group, std::move(socket)}).first;
  }
  ++joined->second.joins;
}

void UdpNetwork::leave(const IpAddress& group, Time /*now*/) {
  const auto joined = find_group(group);
  if (joined == groups_.end() || --joined->second.joins > 0) return;
  poller_.remove(joined->second.socket);
  groups_.erase(joined);
}

// The kernel gives a copy to each such socket, whichever process or device it belongs to.
Descriptor UdpNetwork::open_group_socket(const IpAddress& group) const {
  Descriptor socket = open_udp_socket(family_of(group));
  const int fd = socket.get();
  const uint32_t interface = endpoint_.interface_index();
  const sockaddr_storage address = endpoint_.socket_address(group, wire::kRocePort);
  if (socket.is_open()) prepare_to_receive(socket, options_);
  if (socket.is_open() && set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
      set_socket_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) &&
      set_socket_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, interface) &&
      bind(fd, as_sockaddr(address), sizeof address) == 0 &&
      set_socket_option(fd, group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP,
                        group_req{interface, address})) {
    return socket;
  }
  const int code = errno;
  refuse(code, "the kernel refuses to join ", group, " on ", endpoint_.name(), ": ",
         describe_errno(code), code == EMFILE ? "; raise `ulimit -n`" : "");
}

}  // namespace uroce::udp
