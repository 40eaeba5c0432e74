#include "roce/recovery/dcqcn.h"

#include <algorithm>
#include <utility>

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

// The periods are those of the DCQCN paper. ConnectX waits 300 us for each step of 5 Mb/s, and so
// leaves a link idle for tens of milliseconds after an incast.
constexpr Duration kAlphaPeriod = 55us;
constexpr Duration kIncreasePeriod = 55us;
constexpr Duration kLeastBetweenCuts = 4us;
constexpr float kAlphaGain = 1.0F / 16;
constexpr uint32_t kBytesPerStage = 2U << 20;
constexpr uint32_t kFastRecoveryStages = 5;
constexpr float kAdditiveStep = 40'000;
constexpr float kHyperStep = 400'000;
constexpr float kLowestRate = 1'000;
/// For a port that does not know its speed.
constexpr uint32_t kAssumedMegabits = 100'000;
/// After a longer pause than this many periods, what was learnt of the path is stale.
constexpr int kStalePeriods = 1000;

}  // namespace

void Dcqcn::notified(Time now, uint32_t line_megabits, Duration round_trip) {
  catch_up(now);
  if (rate_ == 0) {
    *this = {};
    const uint32_t megabits = line_megabits != 0 ? line_megabits : kAssumedMegabits;
    rate_ = target_ = line_ = static_cast<float>(std::min(megabits, 4'000'000U)) * 1000;
    alpha_period_ends_ = now + kAlphaPeriod;
  }
  notified_this_period_ = true;
  // The marks of the next round trip were made before this cut could act.
  if (now - cut_at_ < std::max(kLeastBetweenCuts, round_trip)) return;
  cut_at_ = now;
  target_ = rate_;
  rate_ = std::max(rate_ * (1 - alpha_ / 2), kLowestRate);
  timer_stages_ = byte_stages_ = bytes_ = 0;
  timer_ends_ = now + kIncreasePeriod;
}

void Dcqcn::sent(uint32_t frame_size, Time now) {
  catch_up(now);
  if (rate_ == 0) return;
  bytes_ += frame_size;
  if (bytes_ < kBytesPerStage) return;
  bytes_ = 0;
  ++byte_stages_;
  increase();
}

void Dcqcn::catch_up(Time now) {
  if (now - timer_ends_ > kStalePeriods * kIncreasePeriod) rate_ = 0;
  for (; rate_ != 0 && alpha_period_ends_ <= now; alpha_period_ends_ += kAlphaPeriod) {
    alpha_ += kAlphaGain * ((std::exchange(notified_this_period_, false) ? 1.0F : 0.0F) - alpha_);
  }
  for (; rate_ != 0 && timer_ends_ <= now; timer_ends_ += kIncreasePeriod) {
    ++timer_stages_;
    increase();
  }
}

void Dcqcn::increase() {
  if (std::min(timer_stages_, byte_stages_) > kFastRecoveryStages) {
    target_ += kHyperStep;
  } else if (std::max(timer_stages_, byte_stages_) > kFastRecoveryStages) {
    target_ += kAdditiveStep;
  }
  rate_ = (rate_ + target_) / 2;
  if (rate_ >= line_) rate_ = 0;
}

}  // namespace uroce::roce::recovery
