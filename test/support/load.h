// Steady traffic on the simulated network, to see how fast it goes in virtual time.
#pragma once

#include "test/support/post.h"
#include "test/support/world.h"

namespace uroce::test {

/// 100 Gb/s links, and 64 KiB messages kept 32 deep.
struct Load {
  ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
  ibv_mtu mtu = IBV_MTU_4096;
  Duration round_trip = 10us;
  Faults faults;
  uint32_t sender_flags = 0;
  uint32_t receiver_flags = 0;
  uint32_t window = 0;
  /// Hosts that all send to one, and the QPs of each.
  uint32_t senders = 1;
  uint32_t qps = 1;
  /// Of the switch's port towards the receiver.
  size_t queue_bytes = SIZE_MAX;
  size_t marking_bytes = SIZE_MAX;
  uint32_t receiver_megabits = 100'000;
  Duration warm_up = 1ms;
  Duration duration = 10ms;
  uint64_t seed = 1;
};

struct LoadResult {
  /// Of the messages that completed.
  double gigabits_per_second = 0;
  /// Data packets sent for each one that those messages needed.
  double packets_per_delivery = 0;
  /// Jain's index over the QPs.
  double fairness = 0;
  uint32_t failed_qps = 0;
};

LoadResult run(const Load& load);

/// The one-way times of `count` 64-byte SENDs, each posted when the last has completed, sorted.
std::vector<Duration> send_latencies(const Load& load, uint32_t count);

}  // namespace uroce::test
