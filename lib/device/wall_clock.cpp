#include "lib/device/wall_clock.h"

#include <algorithm>

namespace uroce::lib {

Duration WallClock::convert(const pmd::Port& port, Time time, Duration previous) {
  using namespace std::chrono_literals;
  constexpr Duration kTolerance = 10us;
  const Duration before = port.now().time_since_epoch();
  const Duration wall = std::chrono::system_clock::now().time_since_epoch();
  const Duration after = port.now().time_since_epoch();

  // The true offset lies between these two, however long the thread was preempted.
  const Duration least = wall - after;
  const Duration most = wall - before;
  Duration offset = offset_.load(std::memory_order_relaxed);
  if (offset < least - kTolerance || offset > most + kTolerance) {
    offset = least + (most - least) / 2;
    offset_.store(offset, std::memory_order_relaxed);
  }
  const Duration converted = time.time_since_epoch() + offset;
  return previous - converted > 1s ? converted : std::max(converted, previous);
}

}  // namespace uroce::lib
