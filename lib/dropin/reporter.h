// Shows this process to the others: it answers `uroce-run --list`, and keeps its share of the
// device's counters up to date.
#pragma once

#include <thread>

#include "lib/base/event_fd.h"
#include "lib/dropin/totals.h"
#include "lib/shared/monitor.h"

namespace uroce::dropin {

class Reporter {
 public:
  explicit Reporter(ibv_context* context) : context_(context) {}
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter() { stop(); }

  /// Starts its thread. Throws Error.
  void start();
  void stop() noexcept;
  [[nodiscard]] bool is_started() const { return is_started_; }

  /// Brings the device's folder up to date with this process now.
  void report() noexcept;

  // While it is locked it neither reports nor opens a file.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  /// In the child of a fork(), where it is then stopped. It must be locked.
  void after_fork() noexcept;
  /// Leaves what the engine has counted so far for the parent to report. Throws Error.
  void skip_inherited_counts() { totals_.start_from(own_counts(context_)); }

 private:
  void run();

  ibv_context* context_;
  std::atomic<bool> is_started_ = false;
  std::mutex mutex_;
  Totals totals_;
  std::vector<pmd::NamedCount> reported_counts_;
  uint32_t reported_epoch_ = 0;
  /// Null if it could not be made: the program can do without being listed.
  std::unique_ptr<shared::Monitor> monitor_;
  Descriptor stop_signal_ = opened(eventfd(0, EFD_CLOEXEC), "cannot make an eventfd");
  std::thread thread_;
};

}  // namespace uroce::dropin
