// Spreads a QP's frames out in time, to hold it to a rate.
#pragma once

#include <algorithm>
#include <cstdint>

#include "roce/base/time.h"

namespace uroce::roce {

class Pacer {
 public:
  /// A rate of 0 is no limit. After a pause, `burst_bytes` may go at once.
  void set(uint32_t kilobits_per_second, uint32_t burst_bytes) {
    if (kilobits_per_second != kilobits_per_second_) next_ = {};
    adjust(kilobits_per_second);
    burst_bytes_ = burst_bytes;
  }

  /// As set(), but a pause that has begun runs its course.
  void adjust(uint32_t kilobits_per_second) { kilobits_per_second_ = kilobits_per_second; }

  [[nodiscard]] bool limits() const { return kilobits_per_second_ != 0; }
  [[nodiscard]] uint32_t burst_bytes() const { return burst_bytes_; }
  /// When the next frame may go.
  [[nodiscard]] Time next() const { return next_; }

  void charge(uint32_t frame_size, Time now) {
    // Polls come in steps, so with no slack at all the rate would never be reached.
    constexpr Duration kLeastSlack = std::chrono::microseconds(10);
    const Duration slack = std::max(time_for(burst_bytes_), kLeastSlack);
    next_ = std::max(next_, now - slack) + time_for(frame_size);
  }

 private:
  [[nodiscard]] Duration time_for(uint64_t bytes) const {
    return Duration((bytes * 8'000'000 + kilobits_per_second_ - 1) / kilobits_per_second_);
  }

  Time next_{};
  uint32_t kilobits_per_second_ = 0;
  uint32_t burst_bytes_ = 0;
};

}  // namespace uroce::roce
