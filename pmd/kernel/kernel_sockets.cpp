#include "pmd/kernel/kernel_sockets.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <algorithm>

#include "pmd/host/messages.h"
#include "pmd/kernel/sockaddr.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

// A socket on one interface that drops all that it receives.
Descriptor open_deaf_socket(int family, int type, int protocol, const Interface& interface) {
  Descriptor socket(::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  if (!socket.is_open() && errno == EAFNOSUPPORT) return socket;
  sock_filter drop{.code = BPF_RET | BPF_K, .k = 0};
  if (socket.is_open() &&
      set_socket_option(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &drop}) &&
      set_socket_option(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, interface.index)) {
    return socket;
  }
  const int code = errno;
  refuse(code, "cannot open a socket on ", interface.name, ": ", describe_errno(code),
         code == EPERM ? "; run as root, or with CAP_NET_RAW" : "");
}

}  // namespace

KernelSockets::KernelSockets(Interface interface)
    : interface_(std::move(interface)), v4_(open_family(AF_INET)), v6_(open_family(AF_INET6)) {}

KernelSockets::Family KernelSockets::open_family(int family) const {
  const bool v4 = family == AF_INET;
  Family sockets{
      open_deaf_socket(family, SOCK_RAW, v4 ? kProtocolIcmp : kProtocolIcmp6, interface_),
      open_deaf_socket(family, SOCK_DGRAM, 0, interface_)};
  if (!sockets.roce_port.is_open()) return sockets;
  const int socket = sockets.roce_port.get();
  if (!v4) {
    set_socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    // RoCE leaves the UDP checksum zero, which IPv6 would count as an error.
    set_socket_option(socket, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);
  }
  const sockaddr_storage any =
      to_sockaddr(v4 ? IpAddress::from_v4({}) : IpAddress{}, wire::kRocePort);
  if (bind(socket, reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0) {
    const int code = errno;
    refuse(code, "cannot take UDP port 4791 on ", interface_.name, ": ", describe_errno(code),
           "; end any other uroce there, and unload Soft-RoCE (rdma_rxe)");
  }
  return sockets;
}

void KernelSockets::prompt(const IpAddress& neighbour) const {
  const bool v4 = neighbour.is_v4();
  std::array<uint8_t, kShortestMessage> echo{v4 ? kEchoRequest : kEchoRequest6};
  // The kernel fills in an ICMPv6 checksum itself.
  if (v4) store(&echo[2], Be16(wire::checksum_finish(wire::checksum_add(0, echo))));
  const sockaddr_storage to = to_sockaddr(neighbour, 0, interface_.index);
  // If it fails, the neighbour is reported as unreachable in due course.
  sendto((v4 ? v4_ : v6_).ping.get(), echo.data(), echo.size(), 0,
         reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

void KernelSockets::join(const IpAddress& group) {
  Family& family = group.is_v4() ? v4_ : v6_;
  for (; !family.with_room.empty(); family.with_room.pop_back()) {
    if (!set_membership(family.with_room.back(), MCAST_JOIN_GROUP, group)) continue;
    socket_of_group_[group] = family.with_room.back();
    return;
  }
  Descriptor fresh(socket(group.is_v4() ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!fresh.is_open() || !set_membership(fresh.get(), MCAST_JOIN_GROUP, group)) {
    const int code = errno;
    refuse(code, "the kernel refuses to join ", group, " on ", interface_.name, ": ",
           describe_errno(code), code == EMFILE ? "; raise `ulimit -n`" : "");
  }
  socket_of_group_[group] = fresh.get();
  family.with_room.push_back(fresh.get());
  family.members.push_back(std::move(fresh));
}

void KernelSockets::leave(const IpAddress& group) {
  const auto item = socket_of_group_.extract(group);
  if (item.empty() || !set_membership(item.mapped(), MCAST_LEAVE_GROUP, group)) return;
  std::vector<int>& with_room = (group.is_v4() ? v4_ : v6_).with_room;
  if (std::ranges::count(with_room, item.mapped()) == 0) with_room.push_back(item.mapped());
}

bool KernelSockets::set_membership(int socket, int option, const IpAddress& group) const {
  return set_socket_option(socket, group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, option,
                           group_req{interface_.index, to_sockaddr(group, 0)});
}

}  // namespace uroce::pmd
