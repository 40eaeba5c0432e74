#pragma once

#include <rte_errno.h>
#include <rte_eth_ring.h>

#include <array>

#include "roce/base/error.h"

namespace uroce::testpmd {

/// Makes two ethdev ports that are wired to each other, and returns their ids. Their rings last
/// until the EAL ends. Throws Error.
inline std::array<int, 2> make_ring_link() {
  constexpr unsigned kFrames = 512;
  constexpr unsigned kFlags = RING_F_SP_ENQ | RING_F_SC_DEQ;
  rte_ring* forth = rte_ring_create("testpmd_forth", kFrames, SOCKET_ID_ANY, kFlags);
  rte_ring* back = rte_ring_create("testpmd_back", kFrames, SOCKET_ID_ANY, kFlags);
  if (forth != nullptr && back != nullptr) {
    const std::array ports{rte_eth_from_rings("initiator", &back, 1, &forth, 1, rte_socket_id()),
                           rte_eth_from_rings("target", &forth, 1, &back, 1, rte_socket_id())};
    if (ports[0] >= 0 && ports[1] >= 0) return ports;
  }
  refuse(rte_errno, "cannot make a link of rings: ", rte_strerror(rte_errno));
}

}  // namespace uroce::testpmd
