// A wait for code that may run in a signal handler or an allocator. There the thread may itself
// hold what it waits for, so the wait must end anyway.
#pragma once

#include <chrono>

#include "roce/base/spin_lock.h"

namespace uroce::lib {

template <class Attempt>
bool succeeds_within_a_second(Attempt attempt) {
  using Clock = std::chrono::steady_clock;
  if (attempt()) return true;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  bool has_succeeded = false;
  spin_until([&] { return (has_succeeded = attempt()) || Clock::now() > deadline; });
  return has_succeeded;
}

}  // namespace uroce::lib
