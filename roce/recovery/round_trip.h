// What the round trips to one peer say about how long to wait for a packet.
#pragma once

#include <algorithm>
#include <utility>

#include "roce/base/time.h"

namespace uroce::roce::recovery {

class RoundTripEstimator {
 public:
  /// 0 until measured.
  [[nodiscard]] Duration smoothed() const { return smoothed_; }
  [[nodiscard]] Duration variation() const { return variation_; }
  [[nodiscard]] Duration latest() const { return latest_; }

  /// As in RFC 6298.
  void add(Duration sample) {
    if (smoothed_ == Duration{}) {
      smoothed_ = sample;
      variation_ = sample / 8;
    }
    // A pause adds little to the jitter, because each difference is clipped.
    constexpr Duration kLeastClip = std::chrono::microseconds(4);
    const Duration difference = abs(sample - std::exchange(latest_, sample));
    jitter_ += (std::min(difference, 2 * jitter_ + kLeastClip) - jitter_) / 8;
    variation_ += (abs(sample - smoothed_) - variation_) / 4;
    smoothed_ += (sample - smoothed_) / 8;
  }

  /// An answer that has not come after this long is overdue.
  [[nodiscard]] Duration overdue_after() const {
    constexpr Duration kGuess = std::chrono::microseconds(300);
    if (smoothed_ == Duration{}) return kGuess;
    return smoothed_ + std::max(4 * variation_, smoothed_ / 4);
  }

  /// Karn's rule: a timeout lengthens the next one, until new samples shorten it again. Every QP
  /// to the peer may time out at once, so the doubling needs a limit.
  void back_off() {
    variation_ = std::max(variation_, std::clamp(2 * variation_, smoothed_ / 8, 4 * smoothed_));
  }

  /// How long a packet that was overtaken may still come.
  [[nodiscard]] Duration reorder_window() const { return std::max(reordering_, smoothed_ / 4); }

  /// How much longer than the shortest even the best of a few round trips may be, by jitter alone.
  [[nodiscard]] Duration spread() const { return std::min(2 * jitter_, reorder_window()); }

  /// A packet that was taken for lost has arrived. As in RFC 8985, the reorder window grows at most
  /// once a round trip.
  void on_spurious_loss(Time now) {
    if (now - widened_at_ < smoothed_) return;
    widened_at_ = changed_at_ = now;
    reordering_ = std::max(reordering_, std::min(2 * reorder_window(), 2 * overdue_after()));
  }
  /// A loss after four round trips without a spurious one shrinks the reorder window again. A wide
  /// one makes every repair late, and the controller then misjudges the loss rate.
  void on_loss(Time now) {
    if (now - changed_at_ < 4 * smoothed_) return;
    changed_at_ = now;
    reordering_ -= reordering_ / 4;
  }

 private:
  Duration smoothed_{};
  Duration variation_{};
  Duration latest_{};
  /// How much one sample differs from the next. A queue changes too slowly to add much to it.
  Duration jitter_{};
  Duration reordering_{};
  Time widened_at_{};
  Time changed_at_{};
};

}  // namespace uroce::roce::recovery
