#include "pmd/udp/receive_socket.h"

#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <thread>

#include "roce/wire/inet.h"

namespace uroce::udp {
namespace {

using namespace std::chrono_literals;

/// Linux caps it at net.core.rmem_max.
constexpr uint32_t kDefaultBufferSize = 4 << 20;
/// IPV6_MULTICAST_ALL, which older C libraries lack.
constexpr int kIpv6MulticastAll = 29;

uint32_t memory_info(const Descriptor& socket, size_t item) {
  std::array<uint32_t, SK_MEMINFO_VARS> info{};
  socklen_t size = sizeof info;
  getsockopt(socket.get(), SOL_SOCKET, SO_MEMINFO, info.data(), &size);
  return info[item];
}

bool allow_sharing(const Descriptor& socket, bool allowed) {
  return set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEPORT, static_cast<int>(allowed));
}

[[noreturn]] void refuse_port(const Endpoint& endpoint, int code) {
  refuse(code, "cannot take UDP port 4791 on ", endpoint.name(), ": ", describe_errno(code),
         code == EADDRINUSE ? "; `ss -uapn sport = 4791` shows who has it: end that program, "
                              "unload Soft-RoCE (rdma_rxe), or use another address"
                            : "");
}

}  // namespace

// The options of the other IP version fail, or do nothing.
void prepare_to_receive(const Descriptor& socket, const Options& options) noexcept {
  const int fd = socket.get();
  set_socket_option(fd, SOL_SOCKET, SO_RCVBUF,
                    options.buffer_size != 0 ? options.buffer_size : kDefaultBufferSize);
  if (!set_socket_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)) {
    set_socket_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
  }
  for (const int name : {IP_RECVTOS, IP_RECVTTL}) set_socket_option(fd, IPPROTO_IP, name, 1);
  for (const int name : {IPV6_RECVTCLASS, IPV6_RECVHOPLIMIT}) {
    set_socket_option(fd, IPPROTO_IPV6, name, 1);
  }
  // By default a socket also gets the groups that others have joined.
  set_socket_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0);
  set_socket_option(fd, IPPROTO_IPV6, kIpv6MulticastAll, 0);
  // RoCE leaves the UDP checksum zero, which IPv6 would count as an error.
  set_socket_option(fd, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);
  if (options.offload) set_socket_option(fd, IPPROTO_UDP, UDP_GRO, 1);
}

// SO_REUSEPORT alone would let two devices of one user take each other's packets. So the first
// socket binds without it, and sets it afterwards for the device's other sockets.
Descriptor open_receive_socket(const Endpoint& endpoint, const Options& options,
                               const std::function<bool()>& may_share) {
  // Another process of the device may be just starting or ending.
  constexpr auto kLongestWait = 1s;
  Descriptor socket = endpoint.open_socket();
  prepare_to_receive(socket, options);
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (!endpoint.bind(socket, wire::kRocePort)) {
    const int code = errno;
    if (code != EADDRINUSE || !may_share || std::chrono::steady_clock::now() > deadline) {
      refuse_port(endpoint, code);
    }
    if (may_share() && allow_sharing(socket, true) && endpoint.bind(socket, wire::kRocePort)) break;
    allow_sharing(socket, false);
    std::this_thread::sleep_for(2ms);
  }
  allow_sharing(socket, true);
  return socket;
}

// The kernel charges each datagram's overhead to the buffer too, and doubles the size to allow for
// that.
uint32_t receive_capacity(const Descriptor& socket) {
  return memory_info(socket, SK_MEMINFO_RCVBUF) / 2;
}

uint32_t receive_drops(const Descriptor& socket) { return memory_info(socket, SK_MEMINFO_DROPS); }

}  // namespace uroce::udp
