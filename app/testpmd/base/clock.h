#pragma once

#include <chrono>
#include <cstdint>

namespace uroce::testpmd {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Interval = std::chrono::nanoseconds;

inline double seconds(Interval interval) { return std::chrono::duration<double>(interval).count(); }

/// InfiniBand's timers run for 4.096 us * 2^code.
constexpr Interval timer_interval(uint8_t code) { return Interval(int64_t{4096} << code); }

/// The shortest timer that is at least `interval` long.
constexpr uint8_t timer_code(Interval interval) {
  uint8_t code = 1;
  while (code < 31 && timer_interval(code) < interval) ++code;
  return code;
}

}  // namespace uroce::testpmd
