// A thread for the ethdev calls that may block, so that no lcore waits for a NIC's firmware.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "roce/base/time.h"

namespace uroce::pmd {

/// It runs on the CPUs that the EAL keeps for control threads, and takes no signals.
class ControlThread {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// Calls `tick` under the lock, which returns how long to wait for the next call. Throws Error.
  explicit ControlThread(std::function<Duration()> tick);
  ControlThread(const ControlThread&) = delete;
  ControlThread& operator=(const ControlThread&) = delete;
  ~ControlThread();

  /// Excludes `tick`, as ethdev's control calls on one port are not thread-safe.
  [[nodiscard]] Lock lock() const;

  /// Runs `call` on the thread, and throws what it throws. `held` is from lock().
  void run(Lock& held, const std::function<void()>& call);

  /// Brings the next tick forward to now. The caller holds the lock.
  void wake() { state_->changed.notify_all(); }

 private:
  struct State {
    std::function<Duration()> tick;
    std::mutex mutex;
    std::condition_variable changed;
    const std::function<void()>* call = nullptr;
    std::exception_ptr failure;
    bool is_stopping = false;
  };

  static void serve(State& state);

  /// The thread does not follow a fork, and may have held the lock at that moment.
  [[nodiscard]] bool is_in_child() const { return getpid() != process_; }

  const pid_t process_ = getpid();
  std::unique_ptr<State> state_ = std::make_unique<State>();
  pthread_t thread_{};
};

}  // namespace uroce::pmd
