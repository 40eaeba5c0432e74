// The congestion controller: how many packets may be in flight to one peer, and how fast they go.
//
// It follows Swift (Kumar et al., SIGCOMM 2020): a target delay, windows below one packet, and the
// hosts' delay kept apart from the fabric's. As in BBR, it paces, and loss alone is no signal.
//
// The senders at one bottleneck converge to equal shares because of three rules:
// - All judge the queue by the same figure, whatever their windows: the mean of a round.
// - A cut empties the queue, so a sender that took a queue for the path finds the true minimum RTT.
// - After a cut, a small window grows by a larger share of itself than a large one.
// doc/recovery.md has the state diagram.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "roce/base/time.h"
#include "roce/recovery/loss_rate.h"

namespace uroce::roce::recovery {

class Controller {
 public:
  /// One burst.
  static constexpr float kInitialWindow = 32;

  /// The least that one overflow leaves: half the share of one sender among 1,000.
  static constexpr float kRestartWindow = 1.0F / 16;

  using Interval = std::chrono::duration<float, std::nano>;

  struct Sample {
    Time sent_at;
    Duration round_trip;
    /// This much of it may be no queue, but a wait in a host or a slower one of several paths.
    Duration other_delay;
    bool is_of_probe = false;
  };

  /// Rounded up: pacing keeps the fraction.
  [[nodiscard]] uint32_t window() const { return packets_; }
  /// How many packets to send and acknowledge together.
  [[nodiscard]] uint32_t quantum() const { return quantum_; }
  /// The time from one packet to the next.
  [[nodiscard]] Interval interval() const { return interval_; }
  /// 0 until measured.
  [[nodiscard]] Duration min_rtt() const { return min_rtt_; }
  /// A round trip below this becomes the minimum RTT, at once or when the period ends.
  [[nodiscard]] Duration period_min_rtt() const { return period_min_rtt_; }
  /// The longest round trip of a usual round.
  [[nodiscard]] Duration longest_rtt() const { return pacing_period_; }
  /// When the window was last cut.
  [[nodiscard]] Time cut_at() const { return cut_at_; }
  /// Whether a packet was lost in the last few round trips.
  [[nodiscard]] bool is_lossy() const { return lossy_rounds_ != 0; }
  /// Whether packets have lately arrived out of order, as they do over several paths.
  [[nodiscard]] bool is_sprayed() const { return round_.began_at < sprayed_until_; }
  [[nodiscard]] bool has_share(Time now) const { return now < share_ends_at_; }

  /// The window or the pacing has held a packet back.
  void on_limited() { round_.was_limited = true; }
  /// A probe has gone unanswered too.
  void on_probe_unanswered() { round_.timed_out = true; }
  /// The peer is uroce, and so reports how long it has held a packet.
  void on_agreement();
  /// The peer has answered no offer, so it is not the uroce that may have had its address before.
  void on_offers_unanswered() { has_agreed_ = false; }
  /// The receiver's port has room for one of our packets in each `spacing`.
  void on_share(Duration spacing, Time now);
  void on_mark() { round_.was_marked = true; }
  /// A packet has arrived after one that was sent later.
  void on_reordering(Time now);
  void on_delivered(uint32_t packets) { round_.delivered += packets; }
  /// `goes_back` if all that was sent behind the lost packets must be sent again too.
  void on_loss(uint32_t packets, Time sent_at, bool goes_back, Time now);
  /// Packets that were taken for lost have arrived.
  void on_spurious_loss(uint32_t packets);

  void on_sample(const Sample& sample, Time now) {
    if (sample.round_trip < round_.shortest && (!sample.is_of_probe || trusts_probe(sample))) {
      note_shortest(sample.round_trip);
    }
    // What was sent before a cut says nothing about the window after it.
    if (sample.sent_at < cut_at_) {
      round_.delivered = 0;
      return;
    }
    const Duration rtt = sample.round_trip - sample.other_delay;
    round_.least = std::min(round_.least, rtt);
    round_.sum += rtt;
    ++round_.samples;
    round_.longest = std::max(round_.longest, sample.round_trip);
    round_.longest_other_delay = std::max(round_.longest_other_delay, sample.other_delay);
    if (sample.sent_at < round_.began_at) return;
    // The round after a cut has only now got its first sample, so it goes on for a round trip.
    if (round_.began_at == cut_at_ && round_.follows_cut && packets_ > 1) {
      round_.began_at = now;
    } else if (has_nothing_to_decide()) {
      round_.began_at = now;
      round_.delivered = 0;
    } else {
      end_round(now);
    }
  }

 private:
  /// A shorter round trip is never taken for a queue. It is above that of an idle data centre, so
  /// the senders there share one target, whether or not they have seen the queue empty.
  static constexpr Duration kLeastBaseRtt = std::chrono::microseconds(32);
  /// How long a loss or a cut counts as recent.
  static constexpr uint8_t kRecentRounds = 16;

  /// It lasts until a packet that was sent in it has been answered.
  struct Round {
    Time began_at{};
    /// These two are of the samples less their other delay.
    Duration least = Duration::max();
    Duration sum{};
    Duration shortest = Duration::max();
    Duration longest{};
    Duration longest_other_delay{};
    uint32_t samples = 0;
    uint32_t delivered = 0;
    uint32_t lost = 0;
    bool follows_cut = false;
    bool was_limited = false;
    bool was_marked = false;
    bool timed_out = false;
    bool has_unusual_loss = false;
  };

  /// Light traffic on a short, clean path ends a round with nearly every ACK. A few such rounds are
  /// taken together, since they leave the window as it is.
  [[nodiscard]] bool has_nothing_to_decide() const {
    return !round_.was_limited && round_.samples < kRecentRounds &&
           round_.longest < kLeastBaseRtt && !round_.was_marked && !round_.timed_out &&
           !is_lossy() && pacing_period_ != Duration{};
  }
  [[nodiscard]] bool trusts_probe(const Sample& probe) const;
  void note_shortest(Duration round_trip);
  void end_round(Time now);
  [[nodiscard]] Duration rtt_of_round();
  [[nodiscard]] bool may_hide_queue(Duration deepest) const;
  [[nodiscard]] bool has_busy_host() const;
  [[nodiscard]] Duration base_rtt() const;
  [[nodiscard]] Duration target() const;
  [[nodiscard]] float window_after_overflow();
  [[nodiscard]] float window_after_congestion(Duration rtt);
  [[nodiscard]] float least_for_delay(Time now) const;
  [[nodiscard]] float window_after_delay(Duration rtt, Time now);
  [[nodiscard]] bool meets_foreign_queue(float least_window, Time now);
  [[nodiscard]] float begin_competing(Duration rtt, Time now);
  [[nodiscard]] bool is_drain_due(Time now);
  [[nodiscard]] float drain(Duration rtt, Time now);
  [[nodiscard]] float excess_backlog(Duration rtt) const;
  [[nodiscard]] float increase(Duration rtt, Time now);
  [[nodiscard]] float window_within_share(float window, Time now);
  void hold_steady(Time now);
  void begin_period(Time now);
  void begin_round(float window, Time now);
  void resize(float window);
  [[nodiscard]] Interval interval_of_window() const;

  uint32_t packets_ = kInitialWindow;
  uint32_t quantum_ = 1;
  Interval interval_{};
  Round round_;
  Time cut_at_{};
  Duration min_rtt_{};
  Duration period_min_rtt_ = Duration::max();

  float window_ = kInitialWindow;
  /// The window under which the packets that are now being answered were sent.
  float measured_window_ = kInitialWindow;
  /// The window when the delay passed its target, at `late_since_`. 0 once the queue has emptied.
  float window_before_delay_ = 0;
  /// The next increase if there is no queue. It starts as large as the window: that is slow start.
  float step_ = kInitialWindow;
  /// Not 0 while competing: the round trip that the others' queue makes without us.
  Duration competing_rtt_{};
  /// The longest round trip since competing began.
  Duration competing_peak_{};
  Duration last_rtt_ = Duration::max();
  Duration last_longest_{};
  /// The window is spread over this time.
  Duration pacing_period_{};
  /// The least sample since the last drain, and when it was last seen.
  Duration trough_ = Duration::max();
  Time trough_at_{};
  Time period_ends_at_{};
  /// Until then, loss or marks have shown that the window may belong below one packet.
  Time incast_until_{};
  Time sprayed_until_{};
  /// A standard peer's loss has taken the window below one packet. Until then, each restarts it.
  Time restarts_until_{};
  /// If an incast has caused the last deep fall below one packet, it has settled by then.
  Time settles_at_{};
  Time marked_until_{};
  /// Until then the increase does not double.
  Time steady_until_{};
  Time late_since_{};
  /// Until `share_ends_at_`, the pacing leaves this between packets, whatever the window.
  Duration share_spacing_{};
  Time share_ends_at_{};
  /// For undoing the cuts since the path became lossy, if one in four losses proves spurious.
  float window_before_loss_ = 0;
  float step_before_loss_ = 0;
  Time incast_before_loss_{};
  int64_t unrefuted_losses_ = 0;
  /// Counts down from the last loss.
  uint8_t lossy_rounds_ = 0;
  bool goes_back_ = false;
  /// The peer is uroce.
  bool has_agreed_ = false;
  /// The peer has answered later than a switch's queue explains, as a host that sleeps does.
  bool has_slow_peer_ = false;
  /// The last round used much of the window (RFC 7661).
  bool is_validated_ = false;
  LossRate loss_rate_;
};

}  // namespace uroce::roce::recovery
