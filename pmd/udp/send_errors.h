// Why packets did not get through, as the kernel and ICMP tell it.
#pragma once

#include "pmd/udp/udp_network.h"

struct sock_extended_err;

namespace uroce::udp {

class SendErrors {
 public:
  SendErrors(const UdpNetwork& network, Counters& counters)
      : network_(network), counters_(counters) {}

  /// Reads the socket's error queue. Returns whether it held an ICMP error, which also fails the
  /// socket's next send.
  bool read_queue(int socket) noexcept;

  /// This host has refused a packet of `size` bytes with the errno `code`.
  void note_refusal(int code, const IpAddress& source, const IpAddress& destination,
                    size_t size) noexcept;

 private:
  void note_icmp(const sock_extended_err& error, const IpAddress& destination,
                 const IpAddress& reporter);

  const UdpNetwork& network_;
  Counters& counters_;
};

}  // namespace uroce::udp
