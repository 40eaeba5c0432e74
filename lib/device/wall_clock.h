// Converts the timestamps of completions from the port's clock to the wall clock.
#pragma once

#include <atomic>

#include "pmd/port.h"

namespace uroce::lib {

/// The two clocks cannot be read at the same instant, so each measurement of their offset differs a
/// little. This keeps one offset for as long as the measurements agree with it, so that equal times
/// convert to equal times. Any thread may call it.
class WallClock {
 public:
  /// Gives nanoseconds since 1970. `previous` is the result for the completion before. The result
  /// is no less than that, unless the wall clock has been set back by over a second.
  Duration convert(const pmd::Port& port, Time time, Duration previous);

 private:
  std::atomic<Duration> offset_{};
};

}  // namespace uroce::lib
