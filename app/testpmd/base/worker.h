#pragma once

#include <atomic>
#include <functional>
#include <vector>

namespace uroce::testpmd {

/// A job on one of the EAL's worker lcores. The destructor waits for it.
class Worker {
 public:
  static std::vector<unsigned> lcores();

  /// The job may not throw. Throws Error.
  Worker(unsigned lcore, std::function<void()> job);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] bool done() const { return state_ == State::kDone; }

 private:
  enum class State { kNew, kLaunched, kDone };

  unsigned lcore_;
  std::function<void()> job_;
  /// ThreadSanitizer cannot see the EAL's own hand-over, but it sees this.
  std::atomic<State> state_ = State::kNew;
};

}  // namespace uroce::testpmd
