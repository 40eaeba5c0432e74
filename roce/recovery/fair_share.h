// Divides a port among its senders, once they have overflowed the queue in front of it.
//
// A shallow queue overflows before its delay reaches the controllers' target. Loss then hits the
// small windows hardest, and no sender can tell that others starve. The receiver sees them all. As
// a router does in RCP (Dukkipati, 2007), it finds one rate that no sender may exceed, at which the
// port is just short of full.
#pragma once

#include <atomic>
#include <cstdint>

#include "roce/base/spin_lock.h"
#include "roce/base/time.h"

namespace uroce::roce::recovery {

/// A device's engines share it. Each call but is_measuring() needs the lock.
class FairShare : public SpinLock {
 public:
  /// What has come in one interval from one controller.
  struct Sender {
    Time interval_began_at{};
    uint32_t packets = 0;
    uint64_t bits = 0;
  };

  FairShare() : SpinLock(true) {}

  /// Whether on_frame() must hear of each frame.
  [[nodiscard]] bool is_measuring() const { return is_measuring_.load(std::memory_order_relaxed); }
  /// A packet has come behind a missing one, to a port of this speed.
  void on_loss(uint32_t megabits_per_second, Time now);
  /// `sender` is null if no controller paces the frame. Returns the time that the sender must now
  /// be told to leave between its packets, or 0. Each is told once an interval at most.
  Duration on_frame(Sender* sender, uint32_t frame_size, Time now);

 private:
  struct Interval {
    Time began_at{};
    uint64_t bits = 0;
    uint64_t most_bits_of_a_sender = 0;
    uint32_t packets = 0;
    uint32_t senders = 0;
    uint32_t told_senders = 0;
    bool has_loss = false;
  };

  void end_interval(Time now);

  std::atomic<bool> is_measuring_ = false;
  Interval interval_;
  /// Rates are in bits a nanosecond, as the wire counts them.
  double port_rate_ = 0;
  /// 0 while there is no limit.
  double share_ = 0;
  /// A sender that has used this much of an interval is near enough to the share to be told of it.
  uint64_t bits_before_telling_ = 0;
  Time limits_until_{};
};

}  // namespace uroce::roce::recovery
