// The stack never reads a clock: whoever polls it says what time it is.
#pragma once

#include <chrono>

namespace uroce {

using Duration = std::chrono::nanoseconds;

/// Names the time line of one port, real or simulated. It has no now() on purpose.
struct PortClock {
  using duration = Duration;
};

using Time = std::chrono::time_point<PortClock, Duration>;

inline constexpr Time kNever = Time::max();

}  // namespace uroce
