// Divides a port among its senders, once they have overflowed the queue in front of it.
//
// A shallow queue overflows before its delay reaches the controllers' target. Loss then hits the
// small windows hardest, and no sender can tell that others starve. The receiver sees them all. As
// a router does in RCP (Dukkipati, 2007), it finds one rate that no sender may exceed, at which the
// port is just short of full.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>

#include "roce/base/spin_lock.h"
#include "roce/base/time.h"
#include "roce/wire/address.h"

namespace uroce::roce::recovery {

/// A device's engines share it. Each call but has_several_hosts() and is_measuring() needs the
/// lock.
class alignas(64) FairShare : public SpinLock {
 public:
  /// What has come in one interval from one controller.
  struct Sender {
    Time interval_began_at{};
    uint64_t bits = 0;
    uint32_t packets = 0;
    bool is_told = false;
    /// What it was last told, in this interval or an earlier one.
    Duration spacing{};
  };
  /// One address. Its own controller paces its requests, and ours paces its responses.
  struct Host {
    Sender requests;
    Sender responses;
    uint32_t engines = 0;
  };

  FairShare() : SpinLock(true) {}

  /// An engine has its first QP to the address, or loses its last. Throws std::bad_alloc.
  Host& join(const IpAddress& address);
  void leave(const IpAddress& address);

  /// Whether on_loss() must hear of loss. One host has nobody to share with.
  [[nodiscard]] bool has_several_hosts() const {
    return has_several_hosts_.load(std::memory_order_relaxed);
  }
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
  /// The rate of `past` and the port's speed are in the unit of `share_`.
  [[nodiscard]] double next_share(const Interval& past, double rate, double speed, Time now);

  std::atomic<bool> has_several_hosts_ = false;
  std::atomic<bool> is_measuring_ = false;
  Interval interval_;
  Duration last_length_{};
  uint32_t megabits_per_second_ = 0;
  /// How many intervals in a row have had more than the port's speed.
  uint32_t intervals_over_speed_ = 0;
  /// In bits a nanosecond, as the wire counts them. 0 while there is no limit.
  double share_ = 0;
  Time limits_until_{};
  std::map<IpAddress, Host> hosts_;
};

}  // namespace uroce::roce::recovery
