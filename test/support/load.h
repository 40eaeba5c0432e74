// Steady traffic on the simulated network, to see how fast it goes in virtual time.
#pragma once

#include "test/support/post.h"
#include "test/support/world.h"

namespace uroce::test {

/// Data flows from the senders to one receiver, whose port on the switch is the bottleneck. So for
/// READ the receiver is the requester.
struct Load {
  ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
  ibv_mtu mtu = IBV_MTU_4096;
  uint32_t message_size = 64 * 1024;
  /// How many requests each QP keeps posted.
  uint32_t depth = 32;
  Duration round_trip = 10us;
  Faults faults;
  uint32_t sender_flags = 0;
  uint32_t receiver_flags = 0;
  uint32_t window = 0;
  /// Hosts, and the QPs of each.
  uint32_t senders = 1;
  uint32_t qps = 1;
  /// The QPs start one after another, over this time before the warm-up.
  Duration stagger{};
  /// If not 0, a TCP flow with segments of this size shares the receiver's port.
  uint32_t tcp_segment = 0;
  /// It starts this long before the first QP, or if negative, that long after the last.
  Duration tcp_lead{};
  /// Of the switch's port towards the receiver.
  size_t queue_bytes = SIZE_MAX;
  size_t marking_bytes = SIZE_MAX;
  uint32_t sender_megabits = 100'000;
  uint32_t receiver_megabits = 100'000;
  /// The bottleneck lies inside the network, so the receiver's port never seems full.
  bool is_bottleneck_inside = false;
  /// The responder stops polling for `pause` in every `pause_period`. With no period, it does so
  /// whenever it is idle.
  Duration pause{};
  Duration pause_period{};
  Duration warm_up = 1ms;
  Duration duration = 10ms;
  uint64_t seed = 1;
};

struct LoadResult {
  /// Of the messages that completed.
  double gigabits_per_second = 0;
  /// The same, as a share of the payload that the receiver's link can carry.
  double share = 0;
  /// The same of the TCP flow.
  double tcp_share = 0;
  /// Data packets sent for each one that was not a resend.
  double packets_per_delivery = 0;
  /// Jain's index over the QPs.
  double fairness = 0;
  uint32_t failed_qps = 0;
  /// By the receiver, from the start.
  uint64_t shares_sent = 0;
};

LoadResult run(const Load& load);

/// What else a 64-byte SEND meets: nothing, or the load itself, from another host or from its own.
enum class Bulk : uint8_t { none, other_host, same_host };

/// The one-way times of `count` 64-byte SENDs, each posted when the last has completed, sorted.
std::vector<Duration> send_latencies(const Load& load, uint32_t count, Bulk bulk = Bulk::none);

/// How fast a 64-byte request and reply are, ten exchanges after twenty pauses of `load.pause` at
/// each end, as a share of their speed before.
double speed_after_pauses(const Load& load);

}  // namespace uroce::test
