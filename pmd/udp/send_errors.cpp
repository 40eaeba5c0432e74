#include "pmd/udp/send_errors.h"

#include <linux/errqueue.h>
#include <netinet/ip_icmp.h>

#include "pmd/kernel/sockaddr.h"
#include "pmd/udp/control_messages.h"

namespace uroce::udp {
namespace {

constexpr const char* kLowerThePathMtu =
    ": give the QP a smaller path MTU, or connect through the connection manager, which follows "
    "the route";

bool is_prohibition(const sock_extended_err& error) {
  if (error.ee_origin == SO_EE_ORIGIN_ICMP6) return error.ee_errno == EACCES;
  return error.ee_type == ICMP_DEST_UNREACH &&
         (error.ee_code == ICMP_NET_ANO || error.ee_code == ICMP_HOST_ANO ||
          error.ee_code == ICMP_PKT_FILTERED);
}

}  // namespace

bool SendErrors::read_queue(int socket) noexcept {
  bool had_icmp = false;
  // A flood of ICMP can fill the queue as fast as it is read.
  constexpr int kMostAtOnce = 256;
  for (int count = 0; count < kMostAtOnce; ++count) {
    sockaddr_storage destination{};
    ControlBuffer control;
    msghdr message{&destination, sizeof destination, nullptr, 0, &control, sizeof control};
    if (recvmsg(socket, &message, MSG_ERRQUEUE) < 0) break;
    for_each_control_message(message, [&](int key, const uint8_t* value) {
      if (key != control_key(IPPROTO_IP, IP_RECVERR) &&
          key != control_key(IPPROTO_IPV6, IPV6_RECVERR)) {
        return;
      }
      const auto error = load<sock_extended_err>(value);
      // The failed send has reported a local error already.
      if (error.ee_origin == SO_EE_ORIGIN_LOCAL) return;
      had_icmp = true;
      const auto* reporter = reinterpret_cast<const sockaddr*>(value + sizeof error);
      note_icmp(error, ip_of(as_sockaddr(destination)).value_or(IpAddress{}),
                ip_of(reporter).value_or(IpAddress{}));
    });
  }
  // An error for which the queue had no room would keep the socket's poll awake.
  int pending = 0;
  socklen_t size = sizeof pending;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &pending, &size);
  return had_icmp;
}

void SendErrors::note_icmp(const sock_extended_err& error, const IpAddress& destination,
                           const IpAddress& reporter) {
  if (error.ee_errno == EMSGSIZE) {
    counters_.count_failure(&Counters::udp_too_big, [&] {
      return text("router ", reporter, " passes only ", error.ee_info, " bytes towards ",
                  destination, kLowerThePathMtu);
    });
  } else if (is_prohibition(error)) {
    counters_.count_failure(&Counters::udp_firewall, [&] {
      return text("a firewall at ", reporter, " rejects packets to ", destination,
                  ": open UDP port 4791 there");
    });
  } else {
    // Neither is logged: both are usual once a peer has exited.
    ++(error.ee_errno == ECONNREFUSED ? counters_.udp_port_unreachable
                                      : counters_.udp_host_unreachable);
  }
}

void SendErrors::note_refusal(int code, const IpAddress& source, const IpAddress& destination,
                              size_t size) noexcept {
  switch (code) {
    case EMSGSIZE:
      return counters_.count_failure(&Counters::udp_too_big, [&] {
        return text("a packet of ", size, " bytes does not fit the MTU of ",
                    network_.route_mtu(source, destination), " on the route to ", destination,
                    kLowerThePathMtu);
      });
    case EPERM:
      return counters_.count_failure(&Counters::udp_firewall, [&] {
        return text("this host's firewall drops packets to ", destination,
                    ": allow UDP port 4791 out");
      });
    case ENETUNREACH:
    case EHOSTUNREACH:
      ++counters_.udp_host_unreachable;
      return;
    // The interface is down, or its queue is full.
    case ENETDOWN:
    case ENOBUFS:
      ++counters_.tx_discards;
      return;
    default:
      return counters_.count_failure(&Counters::udp_tx_errors, [&] {
        return text("cannot send from ", source, " to ", destination, ": ", describe_errno(code));
      });
  }
}

}  // namespace uroce::udp
