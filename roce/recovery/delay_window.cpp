#include "roce/recovery/delay_window.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

constexpr float kLargest = 65'536;
constexpr float kSmallest = 1.0F / 32;
/// The least round trip is forgotten after one to two of these, in case the route has changed.
constexpr Duration kMemory = 10s;
/// More than a round trip within a data centre, with no queue.
constexpr Duration kNear = 40us;
/// A queue that is shorter than this has not overflowed.
constexpr Duration kLongQueue = 20us;
/// Overflow loses packets in clusters; a bad cable does not lose one in so few.
constexpr float kDenseLoss = 8;
/// This is overflow even if no queue shows.
constexpr float kCrushingLoss = 3;
constexpr uint8_t kLeanRounds = 32;

float ratio(Duration part, Duration whole) {
  return static_cast<float>(part.count()) / static_cast<float>(std::max(whole, 1ns).count());
}

}  // namespace

DelayWindow::DelayWindow(bool through_nic) : through_nic_(through_nic) {
  resize(through_nic ? kRoomy / 2 : kDeep);
}

Duration DelayWindow::pause() const {
  if (size_ >= 1) return {};
  return std::chrono::duration_cast<Duration>(std::max<Duration>(smoothed_, kLongQueue) / size_);
}

// A small window may have a longer queue, which lets those who have little catch up. Within a data
// centre the rest is the same for all: some have never seen the queue empty, and would take more.
Duration DelayWindow::target() const {
  const auto allowance =
      std::chrono::duration_cast<Duration>(40us / std::sqrt(std::max(size_, 1.0F)));
  return allowance + std::max(kNear, least_ * 5 / 4) + jitter_;
}

void DelayWindow::measure(Duration round_trip, bool was_resent, Time now) {
  if (!was_resent) {
    if (now >= period_ends_) {
      least_ = std::exchange(least_of_period_, Duration::max());
      period_ends_ = now + kMemory;
    }
    least_of_period_ = std::min(least_of_period_, round_trip);
    least_ = std::min(least_, round_trip);
  }
  if (least_ == Duration{} || round_trip < least_) return;
  if (latest_ != Duration{}) jitter_ += (abs(round_trip - latest_) - jitter_) / 4;
  latest_ = round_trip;
  smoothed_ = smoothed_round_trip(smoothed_, round_trip);

  // Once a round trip, however many QPs measure it.
  if (now - adjusted_at_ < round_trip) return;
  adjusted_at_ = now;
  if (lean()) --lean_rounds_;
  const Duration excess = round_trip - target();
  if (excess > Duration{} && (through_nic_ || size_ >= kDeep)) {
    doubling_ = false;
    const float floor = through_nic_ ? kSmallest : kDeep;
    resize(std::max(floor, size_ * std::max(0.5F, 1 - 0.8F * ratio(excess, round_trip))));
    crowded_ = crowded_ || size_ < 1;
  } else if (std::exchange(was_full_, false) &&
             (!lean() || crowded_ || queueing() <= least_ / 32)) {
    const float step = size_ < 1 ? kSmallest : 1;
    resize(size_ + (doubling_ ? size_ / 2 : step));
    crowded_ = crowded_ && size_ < kRoomy;
  }
}

void DelayWindow::note_loss(Loss loss, Time now) {
  // Software falls silent whenever its CPU has other work.
  if (loss.is_silence && !through_nic_) return;
  const auto delivered = static_cast<float>(std::exchange(delivered_since_loss_, 0));
  packets_between_losses_ += (std::min(delivered, 2 * kRoomy) - packets_between_losses_) / 4;
  if (now - cut_at_ < latest_ || (crowded_ && !loss.is_news)) return;
  cut_at_ = now;
  doubling_ = false;
  const bool queue_is_long = latest_ != Duration{} && queueing() > kLongQueue;
  // One that was full from the start shows only as a long round trip.
  const bool may_be_full = queue_is_long || (through_nic_ && latest_ > kNear + kLongQueue);
  if (packets_between_losses_ < (may_be_full ? kDenseLoss : kCrushingLoss) ||
      (may_be_full && crowded_ && through_nic_)) {
    crowded_ = true;
    return resize(std::max(std::min(size_, kRoomy) / 2, through_nic_ ? kSmallest : kRoomy / 4));
  }
  if (latest_ == Duration{}) return;
  if (loss.resends_all) lean_rounds_ = kLeanRounds;
  // What stands in a queue adds no speed. It only delays the resend, or is wasted behind the hole.
  const float without_queue = size_ * ratio(least_, latest_) + (loss.resends_all ? 1 : 4);
  const bool is_tight = loss.resends_all || (through_nic_ && queue_is_long);
  const float ample = kRoomy * (through_nic_ ? 1.25F : 1.5F);
  resize(std::min(size_, std::max(without_queue, is_tight ? kRoomy : ample)));
}

void DelayWindow::resize(float size) {
  size_ = std::clamp(size, kSmallest, kLargest);
  packets_ = std::max(1U, static_cast<uint32_t>(size_));
}

}  // namespace uroce::roce::recovery
