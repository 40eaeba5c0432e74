#include "pmd/kernel/netlink.h"

#include <linux/if_arp.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "pmd/host/settings.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

void require_done(int result, std::string_view what) {
  if (result >= 0) return;
  refuse(result == -NLE_PERM ? EPERM : EIO, "the kernel refuses to ", what, ": ",
         nl_geterror(result));
}

NetlinkSocket connect_netlink() {
  NetlinkSocket socket = owned(nl_socket_alloc(), nl_socket_free);
  require_done(nl_connect(socket.get(), NETLINK_ROUTE), "open a netlink socket");
  return socket;
}

uint8_t family_of(const IpAddress& address) { return address.is_v4() ? AF_INET : AF_INET6; }

Bytes raw(const IpAddress& address) { return Bytes(address.bytes).last(address.is_v4() ? 4 : 16); }

std::optional<IpAddress> address_in(Bytes bytes) {
  if (bytes.size() == sizeof(Ipv4Bytes)) return IpAddress::from_v4(load<Ipv4Bytes>(bytes.data()));
  if (bytes.size() == sizeof(IpAddress)) return load<IpAddress>(bytes.data());
  return std::nullopt;
}

Bytes contents(const nl_addr* address) {
  if (address == nullptr) return {};
  return {static_cast<uint8_t*>(nl_addr_get_binary_addr(address)), nl_addr_get_len(address)};
}

auto to_libnl(int family, Bytes bytes) {
  return owned(nl_addr_build(family, bytes.data(), bytes.size()), nl_addr_put);
}

auto to_libnl(uint32_t index, const Prefix& prefix) {
  auto address = owned(rtnl_addr_alloc(), rtnl_addr_put);
  rtnl_addr_set_ifindex(address.get(), static_cast<int>(index));
  rtnl_addr_set_local(address.get(),
                      to_libnl(family_of(prefix.address), raw(prefix.address)).get());
  rtnl_addr_set_prefixlen(address.get(), static_cast<int>(prefix.length));
  return address;
}

/// A message from the kernel that starts with a `Header`.
template <class Header>
struct Message {
  nlmsghdr* start;

  [[nodiscard]] Header header() const {
    return load<Header>(static_cast<uint8_t*>(nlmsg_data(start)));
  }
  [[nodiscard]] Bytes operator[](int type) const {
    const nlattr* found = nlmsg_find_attr(start, sizeof(Header), type);
    if (found == nullptr) return {};
    return {static_cast<uint8_t*>(nla_data(found)), static_cast<size_t>(nla_len(found))};
  }
};

struct Attribute {
  int type;
  Bytes value;
};

using Answer = std::unique_ptr<nlmsghdr, void (*)(void*)>;

// libnl has no call for one route or one neighbour, only for whole tables. Returns null for none.
template <class Header>
Answer ask(nl_sock* socket, int type, Header header, const std::vector<Attribute>& attributes) {
  const auto question = owned(nlmsg_alloc_simple(type, 0), nlmsg_free);
  nlmsg_append(question.get(), &header, sizeof header, NLMSG_ALIGNTO);
  for (const auto& [kind, value] : attributes) {
    nla_put(question.get(), kind, static_cast<int>(value.size()), value.data());
  }
  sockaddr_nl sender{};
  unsigned char* bytes = nullptr;
  if (nl_send_auto(socket, question.get()) < 0 || nl_recv(socket, &sender, &bytes, nullptr) <= 0) {
    return {nullptr, std::free};
  }
  Answer answer(reinterpret_cast<nlmsghdr*>(bytes), std::free);
  if (answer->nlmsg_type == NLMSG_ERROR || nlmsg_valid_hdr(answer.get(), sizeof header) == 0) {
    answer.reset();
  }
  return answer;
}

std::optional<Interface> get_interface(nl_sock* socket, uint32_t index, const char* name) {
  rtnl_link* found = nullptr;
  if (rtnl_link_get_kernel(socket, static_cast<int>(index), name, &found) < 0) return std::nullopt;
  const auto link = owned(found, rtnl_link_put);
  const Bytes mac = contents(rtnl_link_get_addr(found));
  const bool is_ethernet =
      rtnl_link_get_arptype(found) == ARPHRD_ETHER && mac.size() == sizeof(MacAddress);
  return Interface{
      .index = static_cast<uint32_t>(rtnl_link_get_ifindex(found)),
      .name = rtnl_link_get_name(found),
      .is_ethernet = is_ethernet,
      // IFF_RUNNING can lag a second behind the carrier.
      .up = (rtnl_link_get_flags(found) & IFF_LOWER_UP) != 0,
      .mtu = rtnl_link_get_mtu(found),
      .mac = is_ethernet ? load<MacAddress>(mac.data()) : MacAddress{},
  };
}

}  // namespace

Netlink::Netlink() : socket_(connect_netlink()), questions_(connect_netlink()) {
  nl_socket_disable_auto_ack(questions_.get());
  // After an error reply libnl can expect the wrong sequence number, and would then reject every
  // later reply.
  nl_socket_disable_seq_check(socket_.get());
}

std::optional<Interface> Netlink::interface(uint32_t index) {
  return index == 0 ? std::nullopt : get_interface(socket_.get(), index, nullptr);
}

std::optional<Interface> Netlink::interface(const std::string& name) {
  return get_interface(socket_.get(), 0, name.c_str());
}

std::optional<std::vector<Prefix>> Netlink::addresses(uint32_t index) {
  nl_cache* all = nullptr;
  if (rtnl_addr_alloc_cache(socket_.get(), &all) < 0) return std::nullopt;
  const auto cache = owned(all, nl_cache_free);
  std::vector<Prefix> prefixes;
  for (nl_object* item = nl_cache_get_first(all); item != nullptr; item = nl_cache_get_next(item)) {
    auto* entry = reinterpret_cast<rtnl_addr*>(item);
    const std::optional<IpAddress> address = address_in(contents(rtnl_addr_get_local(entry)));
    if (std::cmp_equal(rtnl_addr_get_ifindex(entry), index) && address && is_unicast(*address) &&
        (rtnl_addr_get_flags(entry) & IFA_F_DADFAILED) == 0) {
      prefixes.push_back({*address, static_cast<uint32_t>(rtnl_addr_get_prefixlen(entry))});
    }
  }
  return prefixes;
}

std::optional<KernelRoute> Netlink::route(uint32_t index, const std::optional<IpAddress>& source,
                                          const IpAddress& destination) {
  const auto bits = static_cast<uint8_t>(8 * raw(destination).size());
  const Bytes interface(reinterpret_cast<const uint8_t*>(&index), sizeof index);
  rtmsg header{family_of(destination), bits, source ? bits : uint8_t{0}};
  std::vector<Attribute> attributes = {{RTA_DST, raw(destination)}, {RTA_OIF, interface}};
  if (source) attributes.push_back({RTA_SRC, raw(*source)});

  const Answer answer = ask(questions_.get(), RTM_GETROUTE, header, attributes);
  // Given an interface and no route, IPv4 assumes that the destination is on that link. Asking for
  // the matching table entry tells that from a real route.
  header.rtm_flags = RTM_F_FIB_MATCH;
  if (!answer || !ask(questions_.get(), RTM_GETROUTE, header, attributes)) return std::nullopt;

  const Message<rtmsg> route{answer.get()};
  if (route.header().rtm_type != RTN_UNICAST || !std::ranges::equal(route[RTA_OIF], interface)) {
    return std::nullopt;
  }
  const Bytes via = route[RTA_VIA];
  const Bytes gateway =
      via.size() > sizeof(rtvia) ? via.subspan(sizeof(rtvia)) : route[RTA_GATEWAY];
  return KernelRoute{address_in(gateway).value_or(destination), address_in(route[RTA_PREFSRC])};
}

KernelNeighbour Netlink::neighbour(uint32_t index, const IpAddress& address) {
  const ndmsg header{.ndm_family = family_of(address), .ndm_ifindex = static_cast<int>(index)};
  const Answer answer = ask(questions_.get(), RTM_GETNEIGH, header, {{NDA_DST, raw(address)}});
  if (!answer) return {};
  const Message<ndmsg> entry{answer.get()};
  const uint16_t state = entry.header().ndm_state;
  KernelNeighbour neighbour{.stale = state == NUD_STALE, .failed = state == NUD_FAILED};
  if (const Bytes mac = entry[NDA_LLADDR]; mac.size() == sizeof(MacAddress)) {
    neighbour.mac = load<MacAddress>(mac.data());
  }
  return neighbour;
}

void Netlink::bring_up(const Interface& wanted) {
  const auto link = owned(rtnl_link_alloc(), rtnl_link_put);
  rtnl_link_set_ifindex(link.get(), static_cast<int>(wanted.index));
  const auto changes = owned(rtnl_link_alloc(), rtnl_link_put);
  rtnl_link_set_addr(changes.get(), to_libnl(AF_LLC, wanted.mac.bytes).get());
  rtnl_link_set_mtu(changes.get(), wanted.mtu);
  rtnl_link_set_flags(changes.get(), IFF_UP);
  require_done(rtnl_link_change(socket_.get(), link.get(), changes.get(), 0),
               text("bring up ", wanted.name, " with MTU ", wanted.mtu));
}

void Netlink::add_address(uint32_t index, const Prefix& prefix) {
  const auto address = to_libnl(index, prefix);
  if (!prefix.address.is_v4()) rtnl_addr_set_flags(address.get(), IFA_F_NODAD);
  const int result = rtnl_addr_add(socket_.get(), address.get(), NLM_F_REPLACE);
  if (!prefix.address.is_v4() && (result == -NLE_NOACCESS || result == -NLE_OPNOTSUPP)) {
    refuse(
        EAFNOSUPPORT, "the kernel refuses address ", prefix,
        ", as its IPv6 is off: set net.ipv6.conf.default.disable_ipv6=0, or leave the address out");
  }
  require_done(result, text("add address ", prefix));
}

// It can fail only if somebody else has removed the address.
void Netlink::remove_address(uint32_t index, const Prefix& prefix) {
  rtnl_addr_delete(socket_.get(), to_libnl(index, prefix).get(), 0);
}

void Netlink::add_default_route(uint32_t index, const IpAddress& gateway) {
  constexpr uint32_t kLastResort = 1U << 20;
  const auto route = owned(rtnl_route_alloc(), rtnl_route_put);
  rtnl_route_set_dst(route.get(), to_libnl(family_of(gateway), {}).get());
  rtnl_route_set_priority(route.get(), kLastResort + index);
  auto hop = owned(rtnl_route_nh_alloc(), rtnl_route_nh_free);
  rtnl_route_nh_set_ifindex(hop.get(), static_cast<int>(index));
  rtnl_route_nh_set_gateway(hop.get(), to_libnl(family_of(gateway), raw(gateway)).get());
  rtnl_route_add_nexthop(route.get(), hop.release());
  require_done(rtnl_route_add(socket_.get(), route.get(), 0), text("add a route via ", gateway));
}

Interface find_ethernet_interface(const std::string& name) {
  const std::optional<Interface> found = Netlink().interface(name);
  if (!found) refuse(ENODEV, "there is no interface ", in_quotes(name), ": `ip link` lists them");
  if (!found->is_ethernet) {
    refuse(EINVAL, in_quotes(name), " is not an Ethernet interface, which RoCE needs");
  }
  return *found;
}

NetlinkWatch::NetlinkWatch(uint32_t index)
    : index_(index), socket_(connect_netlink()), buffer_(size_t{32} * 1024) {
  for (const int group :
       {RTNLGRP_LINK, RTNLGRP_NEIGH, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE,
        RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_RULE}) {
    require_done(nl_socket_add_membership(socket_.get(), group), "report changes to the network");
  }
}

NetlinkWatch::Changes NetlinkWatch::read() {
  constexpr int kMostMessages = 256;
  Changes changes;
  for (int i = 0; i < kMostMessages; ++i) {
    auto left = static_cast<int>(
        recv(nl_socket_get_fd(socket_.get()), buffer_.data(), buffer_.size(), MSG_DONTWAIT));
    if (left < 0 && errno != ENOBUFS) break;
    changes.overrun |= left < 0;
    for (auto* start = reinterpret_cast<nlmsghdr*>(buffer_.data()); nlmsg_ok(start, left) != 0;
         start = nlmsg_next(start, &left)) {
      if (start->nlmsg_type != RTM_NEWNEIGH && start->nlmsg_type != RTM_DELNEIGH) {
        changes.interface = true;
      } else if (const Message<ndmsg> entry{start};
                 std::cmp_equal(entry.header().ndm_ifindex, index_)) {
        if (const auto address = address_in(entry[NDA_DST])) changes.neighbours.push_back(*address);
      }
    }
  }
  return changes;
}

}  // namespace uroce::pmd
