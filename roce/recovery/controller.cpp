#include "roce/recovery/controller.h"

#include <cmath>
#include <utility>

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

/// Lets about 10,000 senders share a port with a queue of 1 MB.
constexpr float kSmallestWindow = 1.0F / 64;
constexpr float kLargestWindow = 1 << 20;
/// Loss takes a window below this only where many senders share a queue.
constexpr float kSmallWindow = 4;
/// For this long after loss or a mark has come with a cut, delay may hold a window below one.
constexpr Duration kIncastMemory = 1s;
/// Half a burst.
constexpr uint32_t kLargestQuantum = 16;

/// Swift's flow scaling: the target falls with the fourth root of the window, so the largest
/// windows are cut first. This part keeps the windows of an incast apart, whatever the path.
constexpr Duration kFlowScaling = 16us;
/// These two keep larger windows apart. As a multiple of the base RTT, the target is 1.2 at the
/// initial window and 1.11 at 1,000 packets.
constexpr float kLeastTargetGain = 1.05F;
constexpr float kScaledTargetGain = 0.36F;
/// Swift's max_mdf.
constexpr float kDeepestDelayCut = 0.5F;
/// CUBIC's cut (RFC 9438), so that TCP beside us keeps its share.
constexpr float kDeepestLossCut = 0.3F;
/// Several times as long as an incast takes to answer a mark. The room that appears meanwhile is
/// not for its quickest sender to take.
constexpr Duration kIncastResponse = 8ms;

/// Several times what the buffer of a data centre's switch port holds. A sign as weak as a timeout
/// is taken for a full queue only on a path that is shorter.
constexpr Duration kUsualQueue = 500us;
/// A port of 10 Gb/s with a buffer of nearly 2 MB.
constexpr Duration kDeepestQueue = 1500us;

/// The senders of an incast have found their minimum RTT within this time.
constexpr Duration kIncastSettling = 100ms;
/// A queue is another's if it outlasts that time plus this many round trips, though our cuts have
/// left only this share of the window.
constexpr float kWindowLeftBeforeCompeting = 0.7F;
constexpr uint32_t kRoundsBeforeCompeting = 8;
/// TCP's cut leaves 0.7 of the round trip. A deeper fall shows that others have stopped competing.
constexpr float kFallThatEndsCompeting = 0.6F;
/// BBR's: the minimum RTT is measured afresh this often, in case the route has changed.
constexpr Duration kMinRttPeriod = 10s;

/// A longer pause between packets could outlast the usual ACK timeout of 67 ms.
constexpr Duration kLongestShareSpacing = 20ms;

float ratio(Duration part, Duration whole) {
  return static_cast<float>(part.count()) / static_cast<float>(std::max(whole, 1ns).count());
}

float fourth_root(float value) { return std::sqrt(std::sqrt(value)); }

/// The share of a window that a marked round takes.
float cut_for_mark(float window) {
  constexpr float kDeepest = 0.3F;
  // The windows of an incast stay together only if the larger ones lose a larger share.
  if (window < 1) return std::min(window / 2, kDeepest);
  // Marks fall at random, and deep cuts would scatter larger windows, so the share falls to a tenth
  // at three packets. As in DCTCP, the cut of a large window only undoes some rounds of increase.
  return std::max(kDeepest / window, std::min(0.1F, 0.5F / std::sqrt(window)));
}

}  // namespace

void Controller::on_agreement() {
  has_agreed_ = true;
  restarts_until_ = {};
  // Going back has kept the window from doubling. A window that is far under the initial one may be
  // one of an incast, and must still wait.
  if (goes_back_ && window_ >= kInitialWindow / 2) {
    goes_back_ = false;
    steady_until_ = {};
  }
}

/// A window of one packet shows no reordering, so this lasts as long as such a window may.
void Controller::on_reordering(Time now) { sprayed_until_ = now + kIncastMemory; }

/// The receiver repeats a share after each millisecond or four packets, for as long as it holds.
void Controller::on_share(Duration spacing, Time now) {
  share_spacing_ = std::min(spacing, kLongestShareSpacing);
  share_ends_at_ = now + 16 * (share_spacing_ + 1ms);
  // Some senders of the crowd have lost nothing, and delay must move their windows alike.
  incast_until_ = now + kIncastMemory;
  resize(window_);
}

void Controller::on_loss(uint32_t packets, Time sent_at, bool goes_back, Time now) {
  if (!is_lossy()) {
    window_before_loss_ = window_;
    step_before_loss_ = step_;
    incast_before_loss_ = incast_until_;
    unrefuted_losses_ = 0;
  }
  unrefuted_losses_ += packets;
  lossy_rounds_ = kRecentRounds;
  goes_back_ = goes_back;
  // Each packet too many is sent twice after the next loss, unless that will be selective.
  if (goes_back && !has_agreed_ && cut_at_ != Time{}) hold_steady(now);
  if (sent_at < cut_at_) return;
  round_.lost += packets;
  // Resends into such loss would be lost too, and the round might never end.
  if (static_cast<float>(round_.lost) > std::max(window_ * 3 / 4, kSmallWindow)) {
    begin_round(window_after_overflow(), now);
  }
}

void Controller::on_spurious_loss(uint32_t packets) {
  round_.lost -= std::min(round_.lost, packets);
  unrefuted_losses_ -= 4 * int64_t{packets};
  if (!is_lossy() || unrefuted_losses_ > 0) return;
  lossy_rounds_ = 0;
  if (window_ >= window_before_loss_) return;
  // A standard peer's probes carry data, and in a full queue they cause many duplicates.
  if (round_.began_at < restarts_until_) return;
  step_ = step_before_loss_;
  incast_until_ = incast_before_loss_;
  resize(measured_window_ = window_before_loss_);
}

/// Whether a probe may lower the minimum RTT. It is short, so on a slow link data would always seem
/// to queue beside it. But after an overflow, little else may get through.
bool Controller::trusts_probe(const Sample& probe) const {
  // 4 KiB at a third of a gigabit a second.
  constexpr Duration kSlowPacketTime = 100us;
  return min_rtt_ == 0ns ||
         (window_ <= 2 * kRestartWindow && probe.round_trip + kSlowPacketTime < min_rtt_);
}

void Controller::note_shortest(Duration round_trip) {
  round_.shortest = round_trip;
  period_min_rtt_ = std::min(period_min_rtt_, round_trip);
  if (min_rtt_ == 0ns || round_trip < min_rtt_) min_rtt_ = round_trip;
}

void Controller::end_round(Time now) {
  const Duration rtt = rtt_of_round();
  // A single pause must not slow the next round down.
  const Duration before = std::exchange(last_longest_, round_.longest);
  const Duration period = before == 0ns ? round_.longest : std::min(round_.longest, before);
  // RFC 7661: a sender that does not fill its window learns nothing from delay.
  const auto used = static_cast<float>(round_.delivered + round_.lost);
  is_validated_ = round_.was_limited || used > std::max(window_ / 2, kSmallWindow);
  // And a cut starts from what was used, if that is less.
  if (!round_.was_limited)
    measured_window_ = std::min(measured_window_, std::max(used, kSmallWindow));
  if (is_validated_ || period < pacing_period_ || pacing_period_ == 0ns) pacing_period_ = period;
  if (lossy_rounds_ != 0) --lossy_rounds_;
  if (round_.longest > min_rtt_ + kDeepestQueue) has_slow_peer_ = true;
  if (round_.was_marked) marked_until_ = now + kIncastResponse + kRecentRounds * min_rtt_;

  float window = window_after_congestion(rtt);
  if (is_validated_) {
    const float by_delay = window_after_delay(rtt, now);
    window = window < window_ ? std::min(window, by_delay) : by_delay;
  } else {
    // A queue from before an idle time says nothing of the next one.
    window_before_delay_ = 0;
  }
  // A probe timeout in the first rounds is the only sign of a full queue that a standard peer may
  // give.
  if (round_.timed_out && cut_at_ == Time{} && window_ <= 2 * kInitialWindow &&
      may_hide_queue(kUsualQueue)) {
    window = kRestartWindow;
  }
  if (now >= period_ends_at_) {
    if (period_ends_at_ != Time{}) min_rtt_ = std::exchange(period_min_rtt_, round_.longest);
    competing_rtt_ = {};
    begin_period(now);
  }
  begin_round(window, now);
}

/// On a very long path, the period must still hold a drain.
void Controller::begin_period(Time now) {
  period_ends_at_ = now + std::max(kMinRttPeriod, 256 * min_rtt_);
}

/// The round trip that the queue makes. The least of many samples is lower than the least of a few,
/// which would favour large windows. So it is the mean, unless something else has delayed some
/// packets: a pause, a busy host or a slower path. Then it is the least of two rounds.
Duration Controller::rtt_of_round() {
  // Steady senders take many rounds to build the queue that the target allows. An incast makes
  // quicker swings, but short ones.
  const Duration spread =
      std::max(round_.longest, last_longest_) - std::min(round_.shortest, last_rtt_);
  const Duration beyond_swings = spread - kLeastBaseRtt;
  const bool has_paused = beyond_swings > 0ns && beyond_swings > target() - base_rtt();
  const bool is_disturbed = has_paused || is_sprayed() || has_busy_host();
  const Duration rtt =
      std::max(is_disturbed ? round_.least : round_.sum / round_.samples, min_rtt_);
  const Duration before = std::exchange(last_rtt_, rtt);
  // The rounds of a window of one packet are too far apart to wait for a second.
  return is_disturbed && window_ > 1 ? std::clamp(before, min_rtt_, rtt) : rtt;
}

void Controller::begin_round(float window, Time now) {
  measured_window_ = std::min(window_, window);
  if (window < window_) {
    cut_at_ = now;
    // A slow host's delay and a bad link's loss come together without any incast.
    const bool is_explained =
        has_slow_peer_ && !(round_.has_unusual_loss && window <= kInitialWindow / 2);
    const bool has_overflowed = (is_lossy() && !is_explained) || (round_.timed_out && window < 1);
    if (has_overflowed || round_.was_marked) incast_until_ = now + kIncastMemory;
    if (window < 1 && window_ >= 2) {
      settles_at_ = now + kIncastSettling;
      if (!has_agreed_ && may_hide_queue(kUsualQueue)) restarts_until_ = settles_at_;
    }
    step_ = 0;
  }
  resize(share_spacing_ == 0ns ? window : window_within_share(window, now));
  round_ = {.began_at = now, .follows_cut = cut_at_ == now};
}

/// The round trip that counts as having no queue. A competing sender may add as much to the queue
/// as the others have, as with BBR's window gain of 2.
Duration Controller::base_rtt() const {
  return std::max({kLeastBaseRtt, min_rtt_, 2 * competing_rtt_});
}

Duration Controller::target() const {
  const float gain =
      kLeastTargetGain + kScaledTargetGain / fourth_root(std::max(window_, kInitialWindow));
  return std::chrono::duration_cast<Duration>(base_rtt() * gain +
                                              kFlowScaling / fourth_root(window_));
}

/// Whether the minimum RTT would set the target, though a queue could explain it.
bool Controller::may_hide_queue(Duration deepest) const {
  return min_rtt_ == 0ns || (min_rtt_ > kLeastBaseRtt && min_rtt_ < deepest);
}

/// A host that works in long bursts makes much of the round trip.
bool Controller::has_busy_host() const { return round_.longest_other_delay > base_rtt() / 4; }

/// What the path has carried, if it has lost more than usual.
float Controller::window_after_overflow() {
  const bool recurs = loss_rate_.was_unusual();
  // A loss shows up to a round trip later than a delivery, and a cut starts both counts afresh.
  const float carried =
      std::max(loss_rate_.share_carried(round_.delivered, round_.lost, round_.follows_cut), 0.0F);
  if (carried >= 1) return window_;
  round_.has_unusual_loss = true;
  // Before the first cut, reordering or a lost READ request may look like heavy loss.
  const bool is_real =
      cut_at_ != Time{} || round_.lost > round_.delivered + static_cast<uint32_t>(window_ / 2);
  // Among the many packets of a larger window, a bad link now and then loses a few more by chance.
  const bool is_chance = carried > 0.75F && !recurs && measured_window_ > kInitialWindow;
  // If the queue was full when the minimum RTT was measured, an overflow adds little delay to it.
  const bool seeks_min_rtt = may_hide_queue(kDeepestQueue) && competing_rtt_ == 0ns &&
                             !is_sprayed() &&
                             (min_rtt_ == 0ns || round_.longest <= min_rtt_ * 3 / 2);
  if (measured_window_ > 4 * kInitialWindow || !is_real || is_chance || !seeks_min_rtt) {
    // A pause can make the deliveries of a round late, and its losses seem nearly all.
    return measured_window_ * std::max(carried, 0.5F);
  }
  // A small window may be one of many, which have all taken a full queue for the path. They must
  // empty it to learn better, and a window that was alone is back in a few rounds.
  return std::max(measured_window_ * std::pow(carried, 12.0F), std::min(window_, kRestartWindow));
}

/// What loss and ECN marks leave of the window.
float Controller::window_after_congestion(Duration rtt) {
  const float window = window_after_overflow();
  if (round_.was_marked) {
    return std::min(window, measured_window_ * (1 - cut_for_mark(window_)));
  }
  if (round_.lost == 0 || !is_validated_) return window;
  // A standard peer shows only one loss in each round trip, however full the queue is.
  if (round_.began_at < restarts_until_) return std::min(window, kRestartWindow);
  // The part of the window that only stands in a queue can go at no cost in speed.
  const float excess = window_ < 1 ? window_ : excess_backlog(rtt);
  if (excess <= 0) return window;
  return std::min(window, measured_window_ - std::min(excess, measured_window_ * kDeepestLossCut));
}

/// How many more of our packets stand in a queue than should on a path that loses packets.
float Controller::excess_backlog(Duration rtt) const {
  const float backlog = measured_window_ * ratio(rtt - min_rtt_, rtt);
  // A peer that makes us go back discards the backlog with each loss.
  if (goes_back_) return backlog - 1;
  // Our own bursts make some backlog, and on a short path so do those of the hosts. More than one
  // burst would leave a shallow queue no room for the next.
  // A few packets more only seem to queue: the minimum RTT may be that of a short packet, which
  // takes less time on each link.
  const float seeming = std::min(kSmallWindow, measured_window_ / 16);
  const float bursts =
      rtt < kLeastBaseRtt ? kInitialWindow : static_cast<float>(quantum_ - 1) + seeming;
  return backlog - std::max(bursts, measured_window_ / 32);
}

/// The least window that delay alone leaves.
float Controller::least_for_delay(Time now) const {
  // A standard peer's delay may all be its host's, which no cut cures. A slow one's surely is.
  const bool is_incast = now < incast_until_;
  if (!has_agreed_ && (has_slow_peer_ || !is_incast)) return kInitialWindow;
  if (is_incast) return 0;
  // A smaller window lets a slow peer fall asleep between packets, which adds to the delay.
  return has_slow_peer_ && is_lossy() ? kInitialWindow / 4 : 1;
}

float Controller::window_after_delay(Duration rtt, Time now) {
  if (competing_rtt_ != 0ns) {
    competing_rtt_ = std::min(competing_rtt_, rtt);
    competing_peak_ = std::max(competing_peak_, pacing_period_);
    // Senders that have taken each other for TCP find the queue empty only if they stop together.
    if (pacing_period_ < competing_peak_ * kFallThatEndsCompeting) period_ends_at_ = now;
  }
  const float least = least_for_delay(now);
  if (window_ < least) return least;
  const bool is_due = is_drain_due(now);
  const Duration limit = target();
  if (rtt > limit) {
    if (meets_foreign_queue(least, now)) return begin_competing(rtt, now);
    // TCP would take whatever a cut gave up.
    if (competing_rtt_ != 0ns) return window_;
  } else if (!is_due) {
    // Getting under the target proves nothing: TCP then takes the room, and forces the next cut.
    // Nor does one short sample among late ones.
    if (round_.shortest <= base_rtt() * 33 / 32 + kFlowScaling / fourth_root(window_) &&
        round_.longest <= limit) {
      window_before_delay_ = 0;
    }
    // The round's figure misses a queue that the round itself has built.
    const bool has_new_queue = round_.longest > std::max(limit, 2 * pacing_period_);
    if (!round_.was_limited || has_new_queue) return window_;
    // As in slow start, each delivered packet adds one at most.
    return window_ + std::min(increase(rtt, now), static_cast<float>(round_.delivered));
  }
  return std::max(drain(rtt, now), least);
}

/// Notes a round over the target. Returns whether our cuts have failed to empty the queue.
bool Controller::meets_foreign_queue(float least_window, Time now) {
  if (window_before_delay_ == 0) {
    window_before_delay_ = window_;
    late_since_ = now;
  }
  return window_ <= std::max(window_before_delay_ * kWindowLeftBeforeCompeting, least_window) &&
         now - late_since_ > kIncastSettling + kRoundsBeforeCompeting * min_rtt_;
}

/// Returns the window from before the cuts that only made room for the others.
float Controller::begin_competing(Duration rtt, Time now) {
  competing_rtt_ = rtt;
  competing_peak_ = pacing_period_;
  steady_until_ = now;
  begin_period(now);
  return std::max(window_, std::exchange(window_before_delay_, 0));
}

/// Loss may keep the senders short of their targets, with a queue that never empties. So they drain
/// it a fixed time after it was shortest. As in BBR, all of them saw that moment, and so act
/// together.
bool Controller::is_drain_due(Time now) {
  // A peer that makes us go back shows too few losses to tell a full queue from a bad link.
  const bool trusts_min_rtt = !(goes_back_ && is_lossy() && may_hide_queue(kUsualQueue));
  if (round_.least < trough_ || (trusts_min_rtt && round_.least <= base_rtt() * 33 / 32)) {
    trough_ = std::max(round_.least, min_rtt_);
    trough_at_ = now;
  }
  if (now - trough_at_ <= 2 * kRecentRounds * trough_) return false;
  trough_ = Duration::max();
  return is_lossy() && competing_rtt_ == 0ns;
}

/// The window that empties the queue, if the other senders cut theirs alike. It is a little less
/// than what fills the path, so it also lowers a minimum RTT that was measured behind a queue.
float Controller::drain(Duration rtt, Time now) {
  // Large windows must all leave the same share, or the cuts would undo what the increase evens
  // out.
  const float room = std::clamp(2 / window_, 1.0F / 32, 1.0F / 8);
  hold_steady(now);
  // The delay below the target may be that of a slower path or of a host, and no queue to empty.
  const bool is_unsure = window_ > 1 && (has_busy_host() || is_sprayed());
  const float kept = is_unsure ? ratio(target(), rtt) : (1 - room) * ratio(base_rtt(), rtt);
  // A small window hears of the queue only every few round trips, so it needs a lower gain.
  const float gain = std::min(std::sqrt(window_ / 2), 1.0F);
  return measured_window_ * (1 - gain * std::clamp(1 - kept, 0.0F, kDeepestDelayCut));
}

/// The pacing obeys a share at once, and the window follows slowly. So a share that is soon raised
/// again costs little on a long path, and the end of one brings no burst.
float Controller::window_within_share(float window, Time now) {
  if (!has_share(now)) share_spacing_ = {};
  const Interval own = interval_of_window();
  if (own >= share_spacing_) return window;
  hold_steady(now);
  return std::min(window, own < share_spacing_ * 3 / 4 ? window_ * 7 / 8 : window_);
}

/// The millisecond is for the senders of an incast, whose rounds are far longer than a round trip.
void Controller::hold_steady(Time now) { steady_until_ = now + kRecentRounds * min_rtt_ + 1ms; }

/// While no queue forms, and none has lately, the increase doubles with each round. One round's
/// delay stops that, even where `rtt` waits for a second round to confirm it.
float Controller::increase(Duration rtt, Time now) {
  // It grows with about the root of the window, which evens the windows out. Where the senders
  // share one target, a latecomer's initial window may have TCP's one packet, and so catch up.
  const bool may_catch_up = min_rtt_ <= kLeastBaseRtt && !is_lossy() && now >= marked_until_;
  const float least = may_catch_up ? std::min(window_ / kInitialWindow, 1.0F) : 0;
  const float additive = std::max(std::pow(window_, 0.6F) / 14, least);
  const float last_step = std::exchange(step_, 0);
  const bool competes = competing_rtt_ != 0ns;
  if (is_lossy() && excess_backlog(last_rtt_) > 0) {
    // An incast's loss has ended by now. A bad link's goes on, and would hold the window down.
    const bool has_bad_link = window_ < 1 && now >= settles_at_;
    return competes || has_bad_link ? additive : 0;
  }
  // Marks fall at random, so large steps would scatter the windows. The more senders there are,
  // the longer the queue, and the smaller the steps must be.
  if (now < marked_until_) return additive / 2 * std::min(ratio(base_rtt(), last_rtt_), 1.0F);
  // A path that loses packets may have a shallow queue, which doubling would overflow.
  const Duration calm = is_lossy() && !competes
                            ? min_rtt_ * 9 / 8
                            : (std::max(min_rtt_, competing_rtt_) + target()) / 2;
  // When others drain the queue, the room is not for a sender that was still under its target.
  if (rtt > calm && cut_at_ != Time{} && !competes) hold_steady(now);
  if (now < steady_until_ || last_rtt_ > calm) return additive;
  step_ = std::clamp(2 * last_step, std::min(std::sqrt(window_) / 8, window_ / 32), window_);
  return std::max(step_, additive);
}

void Controller::resize(float window) {
  window_ = std::clamp(window, kSmallestWindow, kLargestWindow);
  packets_ = static_cast<uint32_t>(std::ceil(window_));
  // At a bottleneck a quantum queues behind itself, which must not hide the minimum RTT: it lasts
  // 4 us, or 1/32 of a long round trip. And a peer that makes us go back wastes whatever the window
  // needs for waiting on ACKs.
  const int64_t usual = cut_at_ == Time{} ? 4 : 8;
  const int64_t fewest = goes_back_ && is_lossy() ? 32 : usual;
  // The first round delivers one packet, and so adds one.
  const int64_t most = cut_at_ == Time{} && window_ <= kInitialWindow + 1 ? fewest : 32;
  const auto quanta = static_cast<uint32_t>(std::clamp<int64_t>(min_rtt_ / 4us, fewest, most));
  quantum_ = std::clamp(packets_ / quanta, 1U, kLargestQuantum);
  // A share may be far under the window's pace, and a quantum must not then make a long pause.
  if (quantum_ * share_spacing_ > 1ms) quantum_ = 1;
  interval_ = std::max<Interval>(interval_of_window(), share_spacing_);
}

auto Controller::interval_of_window() const -> Interval {
  // A fixed pause follows each round trip. So a queue slows the sender at once.
  if (window_ < 1) {
    return std::min(last_longest_, 2 * pacing_period_) +
           std::max<Duration>(kLeastBaseRtt * 5 / 4, min_rtt_ / 2) * (1 / window_ - 1);
  }
  // A window of a burst or two overflows no queue, and pacing must not keep it from being used.
  const bool is_starting = cut_at_ == Time{} && window_ < 2 * kInitialWindow;
  return pacing_period_ / (is_starting ? 2 * window_ : window_);
}

}  // namespace uroce::roce::recovery
