// How another thread follows an end, and stops it.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "app/testpmd/report/outcome.h"
#include "app/testpmd/traffic/qp_set.h"

namespace uroce::testpmd {

class Monitor {
 public:
  /// Between two samples.
  static constexpr Interval kPeriod = std::chrono::milliseconds(100);

  struct Sample {
    /// So far. Nothing before the first run.
    std::optional<RunResult> run;
    /// Since the sample before.
    Rate rate;
  };

  void ask_to_stop() { stop_asked_ = true; }
  [[nodiscard]] bool stop_asked() const { return stop_asked_; }

  void publish(RunResult run) {
    const std::scoped_lock lock(mutex_);
    const std::optional<RunResult>& last = sample_.run;
    const bool goes_on = last && last->elapsed < run.elapsed && last->messages <= run.messages;
    sample_.rate =
        goes_on ? rate_of(run.messages - last->messages, run.plan.size, run.elapsed - last->elapsed)
                : run.rate();
    sample_.run = std::move(run);
  }

  [[nodiscard]] Sample sample() const {
    const std::scoped_lock lock(mutex_);
    return sample_;
  }

  /// Called in the end's thread for each run, before its first packet.
  std::function<void(const ibv_gid& peer, const QpSet& qp_set)> on_connected;

 private:
  std::atomic<bool> stop_asked_ = false;
  mutable std::mutex mutex_;
  Sample sample_;
};

}  // namespace uroce::testpmd
