// Spreads a QP's frames out in time, to hold it to a rate.
#pragma once

#include <algorithm>
#include <cstdint>

#include "roce/base/time.h"

namespace uroce::roce {

class Pacer {
 public:
  /// A rate of 0 is no limit.
  void set_rate(uint32_t kilobits_per_second) {
    if (kilobits_per_second != kilobits_per_second_) next_ = {};
    adjust(kilobits_per_second);
  }
  /// As set_rate(), but a pause that has begun runs its course.
  void adjust(uint32_t kilobits_per_second) { kilobits_per_second_ = kilobits_per_second; }
  /// After a pause, this many bytes may go at once.
  void set_burst(uint32_t bytes) { burst_bytes_ = bytes; }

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
