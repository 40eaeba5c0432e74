#include "pmd/shared/host_addresses.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>

#include <algorithm>
#include <map>
#include <memory>

#include "pmd/host/prefix.h"
#include "pmd/kernel/sockaddr.h"
#include "roce/cm/types.h"

namespace uroce::shared {
namespace {

struct Interface {
  uint32_t index = 0;
  bool is_loopback = false;
  MacAddress mac;
  std::vector<IpAddress> addresses;

  [[nodiscard]] bool has_v4() const { return std::ranges::any_of(addresses, &IpAddress::is_v4); }
};

void take(const sockaddr& address, Interface& interface) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&address);
  if (const std::optional<IpAddress> ip = ip_of(&address)) {
    // Other addresses on a loopback interface are the host's own, like any.
    if (!cm::is_loopback(*ip)) interface.addresses.push_back(*ip);
  } else if (address.sa_family == AF_PACKET) {
    interface.index = load<uint32_t>(bytes + offsetof(sockaddr_ll, sll_ifindex));
    interface.mac = load<MacAddress>(bytes + offsetof(sockaddr_ll, sll_addr));
  }
}

/// Those that are up and have an address. The first with IPv4 leads, and loopback comes after the
/// others.
std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::map<std::string_view, Interface> by_name;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if ((entry->ifa_flags & IFF_UP) == 0) continue;
    // An IPv4 address may carry a label, as in eth0:1.
    const std::string_view label = entry->ifa_name;
    Interface& interface = by_name[label.substr(0, label.find(':'))];
    interface.is_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    if (entry->ifa_addr != nullptr) take(*entry->ifa_addr, interface);
  }
  std::vector<Interface> found;
  for (auto& [name, interface] : by_name) {
    if (!interface.addresses.empty()) found.push_back(std::move(interface));
  }
  std::ranges::sort(found, {}, [](const Interface& one) {
    return std::tuple(!one.has_v4(), one.is_loopback, one.index);
  });
  return found;
}

/// A link-local address, an IPv4 address, and then the rest.
std::vector<IpAddress> gids_of(const std::vector<Interface>& all, const MacAddress& mac) {
  std::vector<IpAddress> own;
  for (const Interface& interface : all) std::ranges::copy(interface.addresses, back_inserter(own));
  const auto first_or = [&own](auto is_wanted, const IpAddress& otherwise) {
    const auto found = std::ranges::find_if(own, is_wanted);
    return found != own.end() ? *found : otherwise;
  };
  std::vector<IpAddress> gids{first_or(pmd::is_link_local, IpAddress::link_local(mac)),
                              first_or(&IpAddress::is_v4, IpAddress::from_v4({127, 0, 0, 1}))};
  for (const IpAddress& address : own) {
    const bool fits = gids.size() < wire::kMaxAddresses;
    if (fits && std::ranges::count(gids, address) == 0) gids.push_back(address);
  }
  return gids;
}

std::vector<IpAddress> in_places_of(std::vector<IpAddress> table,
                                    const std::vector<IpAddress>& gids) {
  const auto is_gone = [&gids](const IpAddress& old) { return std::ranges::count(gids, old) == 0; };
  std::ranges::replace_if(table, is_gone, IpAddress{});
  for (const IpAddress& gid : gids) {
    if (std::ranges::count(table, gid) > 0) continue;
    const auto free = std::ranges::find(table, IpAddress{});
    (free != table.end() ? *free : table.emplace_back()) = gid;
  }
  return table;
}

}  // namespace

wire::NetworkStatus host_status(const std::vector<IpAddress>& earlier) {
  // Enough for path MTU 4096.
  constexpr uint32_t kMtu = 4200;
  constexpr uint32_t kMegabitsPerSecond = 100'000;
  constexpr uint32_t kLoopbackIndex = 1;
  constexpr MacAddress kLocalMac{{0x02, 0, 0, 0, 0, 1}};
  const std::vector<Interface> all = interfaces();
  const MacAddress mac = !all.empty() && pmd::is_unicast(all[0].mac) ? all[0].mac : kLocalMac;
  return {.link_up = true,
          .mtu = kMtu,
          .megabits_per_second = kMegabitsPerSecond,
          .mac = mac,
          .interface_index = !all.empty() && all[0].has_v4() ? all[0].index : kLoopbackIndex,
          .addresses = in_places_of(earlier, gids_of(all, mac))};
}

Descriptor watch_host_addresses() {
  Descriptor watch(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (bind(watch.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
    return {};
  }
  return watch;
}

void discard_news(const Descriptor& watch) {
  while (recv(watch.get(), nullptr, 0, 0) >= 0 || errno == ENOBUFS) {
  }
}

}  // namespace uroce::shared
