// The congestion controller: how many packets may be in flight to one peer, and how fast they go.
//
// It follows Swift (Kumar et al., SIGCOMM 2020): a target delay, a cut in proportion to the excess,
// windows below one packet, and the hosts' delay kept apart from the fabric's. As in BBR, it paces,
// and loss alone is no signal. doc/recovery.md has the state diagram.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "roce/base/time.h"

namespace uroce::roce::recovery {

/// Tells the loss of a bad link, which sending less does not cure, from that of a full queue.
class LossRate {
 public:
  /// Adds a round's packets. Returns the share of the recent ones that the path had room for. That
  /// is 1 unless clearly more were lost than usual, and the caller must otherwise send less.
  float share_carried(uint32_t delivered, uint32_t lost);

 private:
  struct Count {
    float packets = 0;
    float lost = 0;
  };

  Count recent_;
  /// Until it is measured, the link may be a bad one.
  Count usual_{64, 4};
  bool follows_cut_ = false;
};

class Controller {
 public:
  /// One burst.
  static constexpr float kInitialWindow = 32;

  struct Sample {
    Time sent_at;
    Duration round_trip;
    /// This much of it may be no queue, but a wait in a host or a slower one of several paths.
    Duration other_delay;
  };

  /// Never 0: a window below one packet is kept by pacing.
  [[nodiscard]] uint32_t window() const { return packets_; }
  /// How many packets to send and acknowledge together.
  [[nodiscard]] uint32_t quantum() const { return quantum_; }
  /// The time from one packet to the next.
  [[nodiscard]] std::chrono::duration<float, std::nano> interval() const { return interval_; }
  /// 0 until measured.
  [[nodiscard]] Duration min_rtt() const { return min_rtt_; }
  /// The longest round trip of a usual round.
  [[nodiscard]] Duration longest_rtt() const { return pacing_period_; }
  /// Whether a packet was lost in the last few round trips.
  [[nodiscard]] bool is_lossy() const { return lossy_rounds_ != 0; }

  /// The window or the pacing has held a packet back.
  void on_limited() { round_.was_limited = true; }
  /// A probe has gone unanswered too.
  void on_probe_unanswered() { round_.timed_out = true; }
  /// The peer is uroce, and so reports how long it has held a packet.
  void on_agreement() { least_outside_incast_ = 1; }
  void on_mark() { round_.was_marked = true; }
  void on_delivered(uint32_t packets) { round_.delivered += packets; }
  /// `goes_back` if all that was sent behind the lost packets must be sent again too.
  void on_loss(uint32_t packets, Time sent_at, bool goes_back, Time now);
  /// Packets that were taken for lost have arrived.
  void on_spurious_loss(uint32_t packets);

  void on_sample(const Sample& sample, Time now) {
    if (sample.round_trip < period_min_rtt_) [[unlikely]] {
      lower_min_rtt(sample.round_trip);
    }
    // What was sent before a cut says nothing about the window after it.
    if (sample.sent_at < cut_at_) {
      round_.delivered = 0;
      return;
    }
    round_.least = std::min(round_.least, sample.round_trip - sample.other_delay);
    round_.longest = std::max(round_.longest, sample.round_trip);
    if (sample.sent_at < round_.began_at) return;
    // The round after a cut has only now got its first sample, so it goes on for a round trip.
    if (round_.began_at == cut_at_ && round_.follows_cut && packets_ > 1) {
      round_.began_at = now;
    } else {
      end_round(sample.round_trip - sample.other_delay, now);
    }
  }

 private:
  /// It lasts until a packet that was sent in it has been answered.
  struct Round {
    Time began_at{};
    /// A queue delays every packet of a round, and a pause only some. So the least sample is used.
    Duration least = Duration::max();
    Duration longest{};
    uint32_t delivered = 0;
    uint32_t lost = 0;
    bool follows_cut = false;
    bool was_limited = false;
    bool was_marked = false;
    bool timed_out = false;
  };

  /// The round trips of a round, less the hosts' delay.
  struct Delays {
    /// What has lasted for two rounds. One late round may be a host's pause.
    Duration lasting;
    Duration least;
    /// That of the packet which ended the round.
    Duration newest;
  };

  void lower_min_rtt(Duration round_trip);
  void end_round(Duration newest, Time now);
  [[nodiscard]] Duration target() const;
  [[nodiscard]] bool may_hide_queue() const;
  [[nodiscard]] float window_after_overflow();
  [[nodiscard]] float window_after_congestion(Duration rtt);
  [[nodiscard]] float window_after_delay(const Delays& delays, Time now);
  [[nodiscard]] float window_after_period(float window, Time now);
  [[nodiscard]] float excess_backlog(Duration rtt) const;
  [[nodiscard]] float increase(Duration rtt, Time now);
  void begin_round(float window, Time now);
  void resize(float window);

  uint32_t packets_ = kInitialWindow;
  uint32_t quantum_ = 1;
  std::chrono::duration<float, std::nano> interval_{};
  Round round_;
  Time cut_at_{};
  Duration min_rtt_{};
  Duration period_min_rtt_ = Duration::max();

  float window_ = kInitialWindow;
  /// The window under which the packets that are now being answered were sent.
  float measured_window_ = kInitialWindow;
  /// The window before the delay rose above its target.
  float window_before_delay_ = 0;
  /// The next increase if there is no queue. It starts as large as the window: that is slow start.
  float step_ = kInitialWindow;
  /// The least that delay alone leaves. A standard peer's may all be its host's, which no cut
  /// cures.
  float least_outside_incast_ = kInitialWindow;
  /// Not 0 while competing: the round trip that the others' queue makes without us.
  Duration competing_rtt_{};
  Duration last_least_ = Duration::max();
  Duration last_longest_ = Duration::max();
  /// The window is spread over this time.
  Duration pacing_period_{};
  /// Each period ends with a drain: a round at half the window, to measure the minimum RTT.
  Duration period_{};
  Time period_ends_at_{};
  /// Not 0 during the drain.
  float window_before_drain_ = 0;
  Time incast_until_{};
  Time marked_until_{};
  Time late_since_{};
  uint32_t late_rounds_ = 0;
  /// For undoing the cuts since the path became lossy, if three in four losses prove spurious.
  float window_before_loss_ = 0;
  float step_before_loss_ = 0;
  int64_t unrefuted_losses_ = 0;
  /// Counts down from the last loss.
  uint8_t lossy_rounds_ = 0;
  /// While not 0, the minimum RTT is in doubt. It counts down the rounds in a row that bear it out.
  uint8_t doubtful_rounds_ = 0;
  bool goes_back_ = false;
  /// The last round used much of the window (RFC 7661).
  bool is_validated_ = false;
  LossRate loss_rate_;
};

}  // namespace uroce::roce::recovery
