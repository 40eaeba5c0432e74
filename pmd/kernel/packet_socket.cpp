#include "pmd/kernel/packet_socket.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>
#include <thread>

#include "pmd/kernel/descriptor.h"
#include "pmd/kernel/folder_entries.h"
#include "roce/wire/inet.h"

namespace uroce::pmd {
namespace {

constexpr sock_filter fetch(uint16_t width, size_t offset) {
  return {static_cast<uint16_t>(BPF_LD | BPF_ABS | width), 0, 0, static_cast<uint32_t>(offset)};
}

/// Skips `if_so` instructions if what was fetched equals `value`, else `if_not`.
constexpr sock_filter skip(uint32_t value, uint8_t if_so, uint8_t if_not) {
  return {BPF_JMP | BPF_JEQ | BPF_K, if_so, if_not, value};
}

constexpr sock_filter finish(uint32_t verdict) { return {BPF_RET | BPF_K, 0, 0, verdict}; }

}  // namespace

std::set<int> packet_sockets_on(uint32_t interface_index) {
  std::set<int> found;
  for (const int number : numbers_in("/proc/self/fd")) {
    sockaddr_ll address{};
    socklen_t size = sizeof address;
    if (getsockname(number, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
        address.sll_family == AF_PACKET && std::cmp_equal(address.sll_ifindex, interface_index)) {
      found.insert(number);
    }
  }
  return found;
}

void tune_for_roce(int socket, uint32_t ring_size) {
  constexpr size_t kIp = sizeof(wire::Ethernet);
  constexpr size_t kPort = offsetof(wire::Udp, destination_port);
  std::array program = {
      fetch(BPF_W, SKF_AD_OFF + SKF_AD_PKTTYPE),
      skip(PACKET_OUTGOING, 12, 0),
      fetch(BPF_H, offsetof(wire::Ethernet, type)),
      skip(wire::kEtherTypeIpv4, 0, 4),
      fetch(BPF_B, kIp + offsetof(wire::Ipv4, protocol)),
      skip(wire::kProtocolUdp, 0, 8),
      fetch(BPF_H, kIp + sizeof(wire::Ipv4) + kPort),
      skip(wire::kRocePort, 5, 6),
      skip(wire::kEtherTypeIpv6, 0, 5),
      fetch(BPF_B, kIp + offsetof(wire::Ipv6, protocol)),
      skip(wire::kProtocolUdp, 0, 3),
      fetch(BPF_H, kIp + sizeof(wire::Ipv6) + kPort),
      skip(wire::kRocePort, 0, 1),
      finish(UINT16_MAX),
      finish(0),
  };
  set_socket_option(socket, SOL_SOCKET, SO_ATTACH_FILTER,
                    sock_fprog{program.size(), program.data()});
  if (!set_socket_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, ring_size)) {
    set_socket_option(socket, SOL_SOCKET, SO_SNDBUF, ring_size);
  }
}

int without_changing_interfaces(const std::function<int()>& call) {
  constexpr size_t kLowWord = std::endian::native == std::endian::big ? 4 : 0;
  std::array program = {
      fetch(BPF_W, offsetof(seccomp_data, nr)),
      skip(SYS_ioctl, 0, 4),
      fetch(BPF_W, offsetof(seccomp_data, args) + sizeof(uint64_t) + kLowWord),
      skip(SIOCSIFFLAGS, 1, 0),
      skip(SIOCSIFHWADDR, 0, 1),
      finish(SECCOMP_RET_ERRNO),  // with errno 0, which is success
      finish(SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter{program.size(), program.data()};
  int result = 0;
  std::thread([&] {
    // Both settings end with the thread. A kernel without seccomp just lets the calls through.
    prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    result = call();
  }).join();
  return result;
}

}  // namespace uroce::pmd
