// The classic BPF program that picks a socket of the SO_REUSEPORT group for each datagram.
#pragma once

#include <linux/filter.h>

#include <span>
#include <vector>

#include "roce/base/bytes.h"
#include "roce/base/permutation.h"

namespace uroce::udp {

/// A datagram of just this size goes to the socket whose index it holds.
using IndexProbe = Be32;

/// A block of QP numbers, and the index of its owner's socket.
struct BlockRoute {
  uint32_t block;
  uint32_t socket;
};

/// `routes` rise by block, and `numbers` maps positions in the blocks to QP numbers. Packets for
/// QP1 go to `management_socket`, and those for a block with no route to any socket.
std::vector<sock_filter> steering_program(const Permutation& numbers,
                                          std::span<const BlockRoute> routes,
                                          uint32_t management_socket);

}  // namespace uroce::udp
