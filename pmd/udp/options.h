// The settings of a UDP port.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace uroce::udp {

using Log = void (*)(std::string_view line);

struct Options {
  /// An address of this host, or an interface for all of its addresses.
  std::string name;
  /// What to ask for as SO_RCVBUF, or 0 for the default. The kernel caps it.
  uint32_t buffer_size = 0;
  /// Whether packets may share a datagram, by UDP_SEGMENT and UDP_GRO.
  bool offload = true;
  Log log = nullptr;
};

}  // namespace uroce::udp
