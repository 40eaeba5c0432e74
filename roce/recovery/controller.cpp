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
constexpr float kCrowdedWindow = 4;
/// About what the buffer of a data centre's switch port holds.
constexpr Duration kDeepestHiddenQueue = 100us;
/// For this long after loss or a mark has come with delay, delay alone may hold a window below one.
constexpr Duration kCrowdMemory = 1s;
/// Such a window hears of the queue only every several round trips, so a high gain would oscillate.
constexpr float kCrowdGain = 1.0F / 16;
/// Where a window starts that has lost nearly everything: about the share of one among 1,000.
constexpr float kFirstCrowdedWindow = 1.0F / 8;
/// Several times as long as such a crowd takes to answer a change in the queue.
constexpr Duration kCrowdResponse = 8ms;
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

/// A delay that cuts have not removed in this many rounds, nor in the time that a crowd of senders
/// like us needs to settle, is not of our making.
constexpr uint32_t kRoundsBeforeCompeting = 8;
constexpr Duration kTimeBeforeCompeting = 40ms;
constexpr uint8_t kLossyRounds = 16;
/// BBR's: the minimum RTT is measured afresh this often, in case the route has changed.
constexpr Duration kMinRttPeriod = 10s;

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
  // Silence before the first answer, and loss after it, also mean that the queue was full.
  if (belief_ == Belief::suspect) belief_ = Belief::doubted;
  if (sent_at < cut_at_) return;
  round_.lost += packets;
  // Resends into such loss would be lost too, and the round might never end.
  if (static_cast<float>(round_.lost) > std::max(window_ * 3 / 4, kCrowdedWindow)) {
    begin_round(window_after_overflow(), now);
  }
}

void Controller::on_spurious_loss(uint32_t packets) {
  round_.lost -= std::min(round_.lost, packets);
  unrefuted_losses_ -= 4 * int64_t{packets};
  if (unrefuted_losses_ > 0 || !is_lossy()) return;
  lossy_rounds_ = 0;
  if (window_ >= window_before_loss_ || window_before_loss_ < kCrowdedWindow) return;
  if (belief_ == Belief::doubted) belief_ = Belief::untested;
  step_ = step_before_loss_;
  resize(measured_window_ = window_before_loss_);
}

void Controller::lower_min_rtt(Duration round_trip) {
  period_min_rtt_ = round_trip;
  if (min_rtt_ == Duration{} || round_trip < min_rtt_) min_rtt_ = round_trip;
}

void Controller::end_round(Time now) {
  // A single pause must not slow the next round down.
  const Duration period = std::min(round_.longest, std::exchange(last_longest_, round_.longest));
  // RFC 7661: a sender that does not fill its window learns nothing from delay.
  const auto used = static_cast<float>(round_.delivered + round_.lost);
  is_validated_ = round_.was_limited || used > std::max(window_ / 2, kCrowdedWindow);
  // And a cut starts from what was used, if that is less.
  if (!round_.was_limited)
    measured_window_ = std::min(measured_window_, std::max(used, kCrowdedWindow));
  if (is_validated_ || period < pacing_period_ || pacing_period_ == Duration{}) {
    pacing_period_ = period;
  }
  // No sender in a crowd gets that much through.
  if (round_.delivered > 4 * kInitialWindow && !is_lossy()) belief_ = Belief::confirmed;
  if (lossy_rounds_ != 0) --lossy_rounds_;
  if (marked_rounds_ != 0) --marked_rounds_;
  if (round_.was_marked)
    marked_rounds_ = now - crowded_at_ < kCrowdResponse ? UINT8_MAX : kLossyRounds;

  // One late round may be a host's pause, so only a delay that lasts for two leads to a cut. But
  // the rounds of a window below one packet are too far apart for that.
  const Duration latest = std::max(round_.least, min_rtt_);
  const Duration before = std::exchange(last_least_, latest);
  const Duration rtt = window_ >= 1 ? std::clamp(before, min_rtt_, latest) : latest;
  float window = window_after_congestion(rtt);
  if (is_validated_) {
    const float by_delay = window_after_delay(rtt, latest, now);
    window = window < window_ ? std::min(window, by_delay) : by_delay;
  }
  if (now >= period_ends_at_) {
    // Our own queue must drain for the next period to see the true minimum.
    if (is_validated_ && period_ends_at_ != Time{})
      window = std::max(window / 2, std::min(window, 1.0F));
    min_rtt_ = std::exchange(period_min_rtt_, round_.longest);
    competing_rtt_ = {};
    period_ends_at_ = now + kMinRttPeriod;
  }
  begin_round(window, now);
}

void Controller::begin_round(float window, Time now) {
  measured_window_ = std::min(window_, window);
  if (window < window_) {
    cut_at_ = now;
    if (round_.lost != 0 || round_.was_marked) crowded_until_ = now + kCrowdMemory;
    step_ = 0;
  }
  resize(window);
  round_ = {.began_at = now, .follows_cut = cut_at_ == now};
}

Duration Controller::base_rtt() const {
  if (belief_ != Belief::doubted) return min_rtt_;
  return std::max(min_rtt_ / 4, min_rtt_ - kDeepestHiddenQueue);
}

Duration Controller::target_above(Duration base) const {
  const float scaling = std::max(1 / std::sqrt(std::sqrt(window_)) - 1.0F / 3, 0.0F);
  return std::max(kLeastTarget, base + base / 4) +
         std::chrono::duration_cast<Duration>(kFlowScaling * scaling);
}

/// What the path has carried, if it has lost more than usual.
float Controller::window_after_overflow() {
  const float carried = loss_rate_.share_carried(round_.delivered, round_.lost);
  if (carried >= 1) return window_;
  // If the queue was full before our first sample, the minimum RTT includes it. So a small window
  // that overflows a queue which it cannot see assumes a lower one, until that proves wrong.
  const bool sees_queue = min_rtt_ != 0ns && last_least_ - min_rtt_ > min_rtt_ / 4;
  if (measured_window_ <= 4 * kInitialWindow && !sees_queue && carried < 0.75F &&
      belief_ == Belief::untested) {
    belief_ = Belief::doubted;
  }
  const float window = measured_window_ * carried;
  return window < 1 ? std::min(window_, kFirstCrowdedWindow) : window;
}

/// What loss and ECN marks leave of the window.
float Controller::window_after_congestion(Duration rtt) {
  if (!is_validated_ && !is_lossy() && !round_.was_marked) return window_;
  const float window = window_after_overflow();
  if (round_.was_marked) {
    // As in DCTCP, a cut is just deep enough to undo a few rounds of increase.
    const float cut =
        window_ < 1 ? kCrowdGain : std::min(0.5F / std::sqrt(window_), kDeepestLossCut);
    return std::min(window, measured_window_ * (1 - cut));
  }
  if (round_.lost == 0 || !is_validated_) return window;
  // The part of the window that only stands in a queue can go at no cost in speed.
  const float excess = window_ < 1 ? window_ : excess_backlog(rtt);
  if (excess <= 0) return window;
  return std::min(window, measured_window_ - std::min(excess, measured_window_ * kDeepestLossCut));
}

/// How many more of our packets stand in a queue than should on a path that loses packets.
float Controller::excess_backlog(Duration rtt) const {
  if (rtt > target_above(base_rtt())) return measured_window_ * ratio(rtt - base_rtt(), rtt);
  // Short of the target, a backlog of a burst is no sign of congestion. But a peer that makes us go
  // back discards the backlog with each loss.
  const float allowed = goes_back_ ? 2 : std::max(kInitialWindow, measured_window_ / 16);
  return measured_window_ * ratio(rtt - min_rtt_, rtt) - allowed;
}

float Controller::window_after_delay(Duration rtt, Duration latest_rtt, Time now) {
  Duration target = target_above(base_rtt());
  competing_rtt_ = rtt <= target ? Duration{} : std::min(competing_rtt_, rtt);
  // As with BBR's window gain of 2, we may then add as much to the queue as the others have.
  target = std::max(target, 2 * competing_rtt_);
  if (window_ < 1 && now >= crowded_until_) return 1;
  if (window_ < 0.5F && (rtt > (base_rtt() + target) / 2 || round_.was_marked)) crowded_at_ = now;
  if (rtt <= target) {
    late_rounds_ = 0;
    if (now - crowded_at_ < kCrowdResponse) {
      return window_ + increase_in_crowd(ratio(target - rtt, target));
    }
    if (latest_rtt > target || !round_.was_limited) return window_;
    // As in slow start, each delivered packet adds one at most. Heavy loss leaves nothing to add.
    const uint32_t earned = round_.delivered - std::min(round_.delivered, 4 * round_.lost);
    return window_ + std::min(increase(latest_rtt), static_cast<float>(earned));
  }
  // A settled crowd stays a little over its target.
  if (window_ < 1 && rtt < target + target / 4) late_rounds_ = 0;
  if (late_rounds_++ == 0) {
    late_since_ = now;
    window_before_delay_ = window_;
  }
  if (late_rounds_ > kRoundsBeforeCompeting && now - late_since_ > kTimeBeforeCompeting) {
    late_rounds_ = 0;
    competing_rtt_ = rtt;
    belief_ = Belief::confirmed;
    return std::max(window_, window_before_delay_ / 2);
  }
  if (window_ < 1)
    return window_ * (1 - std::max(kCrowdGain, window_ / 4) * ratio(rtt - target, rtt));
  const float least = now < crowded_until_ ? 0.5F : 1;
  const float cut = std::min(kDelayGain * ratio(rtt - target, rtt), kDeepestDelayCut);
  return std::max(measured_window_ * (1 - cut), least);
}

/// At most one packet a round, as in Reno. While no queue forms, the increase doubles with each
/// round.
float Controller::increase(Duration rtt) {
  const float additive = std::min(std::sqrt(window_) / (marked_rounds_ != 0 ? 4 : 8), 1.0F);
  const Duration base = std::max(base_rtt(), competing_rtt_);
  if (rtt > (base + target_above(base)) / 2 || marked_rounds_ != 0 ||
      (is_lossy() && (window_ < kCrowdedWindow || excess_backlog(rtt) > 0))) {
    step_ = 0;
    return additive;
  }
  step_ = std::clamp(2 * step_, std::min(std::sqrt(window_) / 8, window_ / 32), window_);
  return std::max(step_, additive);
}

/// Nearly the same for all, which evens the windows out. `room` is a share of the target.
float Controller::increase_in_crowd(float room) const {
  if (marked_rounds_ != 0)
    return kCrowdGain * std::clamp(window_, 0.25F, std::max(1 / window_, 0.25F)) / 2;
  if (window_ >= 1) return kCrowdGain;
  return std::max(window_, 0.25F) * room * std::max(kCrowdGain, room);
}

void Controller::resize(float window) {
  window_ = std::clamp(window, kSmallestWindow, kLargestWindow);
  packets_ = std::max(1U, static_cast<uint32_t>(window_));
  // At a bottleneck a quantum queues behind itself, which must stay well within the target. And a
  // peer that makes us go back wastes whatever the window needs for waiting on ACKs.
  const uint32_t share = cut_at_ == Time{} ? 4 : 8;
  quantum_ = std::clamp(packets_ / (goes_back_ && is_lossy() ? 16 : share), 1U, kLargestQuantum);
  interval_ = pacing_period_ / window_;
  // Below one packet, the pause after each round trip must not swing with the queue.
  if (window_ < 1)
    interval_ = pacing_period_ + std::max(kLeastTarget, base_rtt()) * (1 / window_ - 1);
  // A window of a burst or two overflows no queue, and pacing must not keep it from being used.
  if (window_ >= 1 && window_ < 2 * kInitialWindow) interval_ /= 2;
}

}  // namespace uroce::roce::recovery
