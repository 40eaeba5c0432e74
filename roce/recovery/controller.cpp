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
/// Where a sender starts again that has met a full queue: half the share of one among 1,000.
constexpr float kRestartWindow = 1.0F / 16;
/// The minimum RTT is believed again once this many rounds in a row have come close to it.
constexpr uint8_t kDoubtfulRounds = 16;
/// Half a burst.
constexpr uint32_t kLargestQuantum = 16;

/// No round trip below this counts as congested. It is above that of an idle data centre, so the
/// senders there share one target, whether or not they have seen the queue empty.
constexpr Duration kLeastTarget = 40us;
/// Swift's flow scaling: a small window has a higher target, and so catches up with a large one.
/// It adds nothing from 81 packets on, 16 us at one packet, and 32 us at an eighth.
constexpr Duration kFlowScaling = 24us;
/// Swift's beta and max_mdf.
constexpr float kDelayGain = 0.8F;
constexpr float kDeepestDelayCut = 0.5F;
/// CUBIC's cut (RFC 9438), so that TCP beside us keeps its share.
constexpr float kDeepestLossCut = 0.3F;
/// Several times as long as an incast takes to answer a change in the queue. The room that appears
/// meanwhile is not for its quickest sender to take.
constexpr Duration kIncastResponse = 8ms;

/// A delay that cuts have not removed in this many rounds, nor in the time that an incast
/// like us needs to settle, is not of our making.
constexpr uint32_t kRoundsBeforeCompeting = 8;
constexpr Duration kTimeBeforeCompeting = 5 * kIncastResponse;
constexpr uint8_t kLossyRounds = 16;
/// The first drain comes after slow start, and each later one after four times as long.
constexpr int kRoundsBeforeDrain = 24;
/// BBR's: the minimum RTT is measured afresh this often, in case the route has changed.
constexpr Duration kLongestPeriod = 10s;

/// Enough packets to measure a loss rate of a few percent.
constexpr float kPacketsPerLossSample = 256;
/// No link that is worth using loses more. BBR gives way at about the same rate.
constexpr float kHighestUsualLoss = 0.15F;
/// A cut goes this far below what the path carried, so that the loss after it is the link's own.
constexpr float kHeadroom = 1.0F / 64;

float ratio(Duration part, Duration whole) {
  return static_cast<float>(part.count()) / static_cast<float>(std::max(whole, 1ns).count());
}

}  // namespace

float LossRate::share_carried(uint32_t delivered, uint32_t lost) {
  recent_.packets += static_cast<float>(delivered + lost);
  recent_.lost += static_cast<float>(lost);
  const float usual = std::min(usual_.lost / usual_.packets, kHighestUsualLoss);
  const float expected = usual * recent_.packets;
  // Three standard deviations, with the uncertainty of the usual rate itself.
  const float noise =
      3 * std::sqrt(expected * std::min(1 + recent_.packets / usual_.packets, 2.0F)) + 2;
  const bool is_unusual = recent_.lost > expected + noise;
  if (!is_unusual && recent_.packets < kPacketsPerLossSample) return 1;

  const Count sample = std::exchange(recent_, {});
  if (std::exchange(follows_cut_, is_unusual)) {
    usual_ = sample;
  } else if (!is_unusual) {
    usual_ = {usual_.packets * 7 / 8 + sample.packets, usual_.lost * 7 / 8 + sample.lost};
  }
  return is_unusual ? (1 - sample.lost / sample.packets) / (1 - usual) - kHeadroom : 1;
}

void Controller::on_loss(uint32_t packets, Time sent_at, bool goes_back, Time now) {
  if (!is_lossy()) {
    window_before_loss_ = window_;
    step_before_loss_ = step_;
    unrefuted_losses_ = 0;
  }
  unrefuted_losses_ += 3 * int64_t{packets};
  lossy_rounds_ = kLossyRounds;
  goes_back_ = goes_back;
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
  if (unrefuted_losses_ > 0 || !is_lossy()) return;
  lossy_rounds_ = 0;
  if (window_ >= window_before_loss_ || window_before_loss_ < kSmallWindow) return;
  // In a full queue, probes with data cause many duplicates.
  if (doubtful_rounds_ != 0) return;
  step_ = step_before_loss_;
  resize(measured_window_ = window_before_loss_);
}

void Controller::lower_min_rtt(Duration round_trip) {
  period_min_rtt_ = round_trip;
  if (min_rtt_ != Duration{} && round_trip >= min_rtt_) return;
  min_rtt_ = round_trip;
  if (doubtful_rounds_ != 0) doubtful_rounds_ = kDoubtfulRounds;
}

void Controller::end_round(Duration newest, Time now) {
  // A single pause must not slow the next round down.
  const Duration period = std::min(round_.longest, std::exchange(last_longest_, round_.longest));
  // RFC 7661: a sender that does not fill its window learns nothing from delay.
  const auto used = static_cast<float>(round_.delivered + round_.lost);
  is_validated_ = round_.was_limited || used > std::max(window_ / 2, kSmallWindow);
  // And a cut starts from what was used, if that is less.
  if (!round_.was_limited)
    measured_window_ = std::min(measured_window_, std::max(used, kSmallWindow));
  if (is_validated_ || period < pacing_period_ || pacing_period_ == Duration{}) {
    pacing_period_ = period;
  }
  if (lossy_rounds_ != 0) --lossy_rounds_;
  if (round_.was_marked) marked_until_ = now + kIncastResponse + kLossyRounds * min_rtt_;

  const Duration least = std::max(round_.least, min_rtt_);
  if (doubtful_rounds_ != 0) {
    const bool is_calm = round_.lost == 0 && least <= min_rtt_ + min_rtt_ / 16;
    doubtful_rounds_ = is_calm ? doubtful_rounds_ - 1 : kDoubtfulRounds;
    if (now >= incast_until_) doubtful_rounds_ = 0;
  }
  const Duration before = std::exchange(last_least_, least);
  // The rounds of a window below one packet are too far apart to wait for a second.
  const Delays delays{window_ >= 1 ? std::clamp(before, min_rtt_, least) : least, least, newest};
  float window = window_after_congestion(delays.lasting);
  if (is_validated_) {
    const float by_delay = window_after_delay(delays, now);
    window = window < window_ ? std::min(window, by_delay) : by_delay;
  }
  // A probe timeout in the first rounds is the only sign of a full queue that a standard peer may
  // give.
  if (round_.timed_out && cut_at_ == Time{} && window_ <= 2 * kInitialWindow && may_hide_queue())
    window = kRestartWindow;
  begin_round(window_after_period(window, now), now);
}

void Controller::begin_round(float window, Time now) {
  measured_window_ = std::min(window_, window);
  if (window < window_) {
    cut_at_ = now;
    const bool has_overflowed = round_.lost != 0 || (round_.timed_out && window < 1);
    if (has_overflowed || round_.was_marked) incast_until_ = now + kIncastMemory;
    if (has_overflowed && window < 1 && may_hide_queue()) doubtful_rounds_ = kDoubtfulRounds;
    step_ = 0;
  }
  resize(window);
  round_ = {.began_at = now, .follows_cut = cut_at_ == now};
}

/// The common target ignores the minimum RTT, so it is fair to senders that measured it
/// differently.
Duration Controller::target() const {
  const float scaling = std::max(1 / std::sqrt(std::sqrt(window_)) - 1.0F / 3, 0.0F);
  const auto common = kLeastTarget + kFlowScaling * scaling;
  const auto own = min_rtt_ * (doubtful_rounds_ != 0 ? 0 : 1.25F + scaling / 8);
  return std::chrono::duration_cast<Duration>(std::max(common, own));
}

/// Whether the window is small, and the minimum RTT would set the target though a queue could
/// explain it.
bool Controller::may_hide_queue() const {
  // Several times what the buffer of a data centre's switch port holds.
  constexpr Duration kDeepestQueue = 500us;
  return measured_window_ <= 4 * kInitialWindow && min_rtt_ < kDeepestQueue &&
         (min_rtt_ == 0ns || min_rtt_ + min_rtt_ / 4 > kLeastTarget);
}

/// What the path has carried, if it has lost more than usual.
float Controller::window_after_overflow() {
  // A loss shows a quarter of a round trip later than a delivery. After a cut, which starts both
  // counts afresh, the rate would seem too low, and the link's own loss unusual ever after.
  const uint32_t delivered = round_.delivered - (round_.follows_cut ? round_.delivered / 4 : 0);
  const float carried = loss_rate_.share_carried(delivered, round_.lost);
  if (carried >= 1) return window_;
  const float window = measured_window_ * carried;
  // A sender that overflows a queue alone sees it fill first. And where reordering only looks like
  // loss, the whole window arrives.
  const bool sees_queue = min_rtt_ != 0ns && last_least_ - min_rtt_ > min_rtt_ / 4;
  const bool is_swamped =
      sees_queue ? carried < 0.25F && cut_at_ == Time{}
                 : carried < 0.75F && static_cast<float>(round_.delivered) < measured_window_;
  const bool restarts = window < 1 || (is_swamped && may_hide_queue());
  return restarts ? std::min(window_, kRestartWindow) : window;
}

/// What loss and ECN marks leave of the window.
float Controller::window_after_congestion(Duration rtt) {
  if (!is_validated_ && !is_lossy() && !round_.was_marked) return window_;
  const float window = window_after_overflow();
  if (round_.was_marked) {
    // As in DCTCP, a cut is just deep enough to undo a few rounds of increase.
    const float cut =
        std::min({0.25F / std::sqrt(window_), kDeepestLossCut, kDeepestLossCut * window_});
    return std::min(window, measured_window_ * (1 - cut));
  }
  if (round_.lost == 0 || !is_validated_) return window;
  // The part of the window that only stands in a queue can go at no cost in speed.
  const float excess = window_ < 1 ? window_ / 8 : excess_backlog(rtt);
  if (excess <= 0) return window;
  return std::min(window, measured_window_ - std::min(excess, measured_window_ * kDeepestLossCut));
}

/// How many more of our packets stand in a queue than should on a path that loses packets.
float Controller::excess_backlog(Duration rtt) const {
  const float backlog = measured_window_ * ratio(rtt - min_rtt_, rtt);
  if (rtt > target()) return backlog;
  // Short of the target, a backlog of a burst is no sign of congestion. But a peer that makes us go
  // back discards the backlog with each loss.
  return backlog - (goes_back_ ? 2 : std::max(kInitialWindow, measured_window_ / 16));
}

float Controller::window_after_delay(const Delays& delays, Time now) {
  const Duration rtt = delays.lasting;
  competing_rtt_ = std::min(competing_rtt_, rtt);
  // As with BBR's window gain of 2, we may add as much to the queue as the others have.
  const Duration target = std::max(this->target(), 2 * competing_rtt_);
  const float least = now < incast_until_ ? 0 : least_outside_incast_;
  if (window_ < least) return least;
  // A settled incast stays a little over its target.
  if (rtt <= target + kFlowScaling) {
    late_rounds_ = 0;
  } else if (late_rounds_++ == 0) {
    late_since_ = now;
    window_before_delay_ = window_;
  } else if (late_rounds_ > kRoundsBeforeCompeting && now - late_since_ > kTimeBeforeCompeting) {
    late_rounds_ = 0;
    if (std::exchange(doubtful_rounds_, 0) == 0) competing_rtt_ = rtt;
    return std::max(window_, window_before_delay_ / 2);
  }
  if (rtt > target) {
    // A small window hears of the queue only every few round trips, so it needs a lower gain.
    const float cut = std::min(kDelayGain * ratio(rtt - target, rtt), kDeepestDelayCut) *
                      std::min(window_ / 2, 1.0F);
    return std::max(measured_window_ * (1 - cut), least);
  }
  // The least sample of a round misses a queue that the round itself has built.
  const bool has_new_queue = delays.newest > std::max(target, 2 * pacing_period_);
  if (delays.least > target || has_new_queue || !round_.was_limited) return window_;
  // As in slow start, each delivered packet adds one at most.
  return window_ + std::min(increase(delays.least, now), static_cast<float>(round_.delivered));
}

/// At most one packet a round, as in Reno. While no queue forms, the increase doubles with each
/// round.
float Controller::increase(Duration rtt, Time now) {
  // Relative to the window, it falls as the window grows, which evens the windows out.
  const float gentle = std::min(std::sqrt(window_) / 48, 1.0F);
  const bool is_wasteful = is_lossy() && excess_backlog(rtt) > 0;
  const float last_step = std::exchange(step_, 0);
  if (now < marked_until_ || (is_wasteful && goes_back_)) return gentle;
  if (window_ < 1) {
    // Its rounds are few, so far below the target it leaps, whatever its size.
    const float room = ratio(target() - rtt, target());
    return std::max(gentle, room * room / 8);
  }
  const float additive =
      std::max(gentle, std::min(std::sqrt(window_) * std::min(window_, 4.0F) / 32, 1.0F));
  const Duration halfway = std::max((min_rtt_ + target()) / 2, competing_rtt_ * 3 / 2);
  if (rtt > halfway || is_wasteful) return additive;
  step_ = std::clamp(2 * last_step, std::min(std::sqrt(window_) / 8, window_ / 32), window_);
  return std::max(step_, additive);
}

/// A sender that starts behind a queue takes it for the path, and pushes the others out. Then the
/// queue is its own, so a drain shows it a lower RTT, as in BBR and LEDBAT++.
float Controller::window_after_period(float window, Time now) {
  if (window_before_drain_ != 0) return window_ = std::exchange(window_before_drain_, 0);
  // A window that is growing fast has no queue of its own to drain yet.
  if (now < period_ends_at_ || (step_ > 1 && period_ < kLongestPeriod)) return window;
  const Duration ended = period_;
  period_ = std::clamp(4 * ended, std::min(kRoundsBeforeDrain * min_rtt_, kLongestPeriod),
                       kLongestPeriod);
  period_ends_at_ = now + period_;
  if (ended == kLongestPeriod) {
    min_rtt_ = std::exchange(period_min_rtt_, round_.longest);
    competing_rtt_ = {};
  } else if (ended == 0ns || min_rtt_ + min_rtt_ / 4 < kLeastTarget) {
    return window;
  }
  if (!is_validated_ || window < kSmallWindow || competing_rtt_ != 0ns) return window;
  window_before_drain_ = window;
  return window / 2;
}

void Controller::resize(float window) {
  window_ = std::clamp(window, kSmallestWindow, kLargestWindow);
  packets_ = std::max(1U, static_cast<uint32_t>(window_));
  // At a bottleneck a quantum queues behind itself, which must stay well within the target. And a
  // peer that makes us go back wastes whatever the window needs for waiting on ACKs.
  const uint32_t share = cut_at_ == Time{} ? 4 : 8;
  quantum_ = std::clamp(packets_ / (goes_back_ && is_lossy() ? 16 : share), 1U, kLargestQuantum);
  interval_ = pacing_period_ / window_;
  // Below one packet, a fixed pause follows each round trip. So a queue slows the sender at once.
  if (window_ < 1) {
    interval_ = std::min(last_longest_, 2 * pacing_period_) +
                std::max(kLeastTarget, min_rtt_ / 2) * (1 / window_ - 1);
  }
  // A window of a burst or two overflows no queue, and pacing must not keep it from being used.
  if (window_ >= 1 && window_ < 2 * kInitialWindow) interval_ /= 2;
}

}  // namespace uroce::roce::recovery
