// Lets a thread such as DPDK's telemetry thread run a function on a device that has no locks: the
// polling thread runs the function at its next poll.
#pragma once

#include <atomic>
#include <functional>

namespace uroce::lib {

class DeferredCall {
 public:
  /// False if another call is pending, or if no poll comes within a second. Rethrows what `call`
  /// throws.
  bool submit_and_wait(const std::function<void()>& call);

  void run_if_pending() {
    if (pending_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      run();
    }
  }

 private:
  struct Request;

  void run();

  std::atomic<Request*> pending_ = nullptr;
};

}  // namespace uroce::lib
