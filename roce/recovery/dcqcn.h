// DCQCN's sender: a rate that CNPs cut, and that time and sent bytes restore.
#pragma once

#include <cstdint>

#include "roce/base/time.h"

namespace uroce::roce::recovery {

/// It has no timers of its own: each call catches up with the time that has passed.
class Dcqcn {
 public:
  /// 0 while the QP is not held back.
  [[nodiscard]] uint32_t kilobits_per_second() const { return static_cast<uint32_t>(rate_); }

  void notified(Time now, uint32_t line_megabits, Duration round_trip);
  void sent(uint32_t frame_size, Time now);

 private:
  void catch_up(Time now);
  void increase();

  // In kilobits a second.
  float rate_ = 0;
  float target_ = 0;
  float line_ = 0;
  /// An estimate of how much of the time the path is congested.
  float alpha_ = 1;
  uint32_t timer_stages_ = 0;
  uint32_t byte_stages_ = 0;
  uint32_t bytes_ = 0;
  bool notified_this_period_ = false;
  Time cut_at_{};
  Time alpha_period_ends_{};
  Time timer_ends_{};
};

}  // namespace uroce::roce::recovery
