#include "lib/dropin/own_thread.h"

#include <sched.h>

#include <future>
#include <optional>
#include <thread>

#include "lib/base/boundary.h"
#include "lib/base/quiet_signals.h"
#include "lib/base/race_checker.h"
#include "lib/dropin/interpose.h"

namespace uroce::dropin {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool is_aside = false;

std::optional<cpu_set_t> current_cpus() noexcept {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return std::nullopt;
  return cpus;
}

/// Read as the library loads. It is empty if another library's constructor opens the device.
const std::optional<cpu_set_t> starting_cpus = current_cpus();

std::thread start_aside(std::packaged_task<void()> task) {
  // Another library's constructor may open the device before ours have run.
  find_libc_functions();
  const lib::QuietSignals quiet;
  return std::thread([task = std::move(task)]() mutable {
    const lib::race_checker::Paused paused;
    is_aside = true;
    if (starting_cpus) sched_setaffinity(0, sizeof *starting_cpus, &*starting_cpus);
    task();
  });
}

}  // namespace

void run_aside(std::function<void()> work) {
  const NoCancel no_cancel;
  std::packaged_task<void()> task(std::move(work));
  std::future<void> result = task.get_future();
  start_aside(std::move(task)).join();
  result.get();
}

bool try_aside(std::function<void()> work, Duration timeout) noexcept {
  bool has_ended = false;
  lib::errno_of([&] {
    std::packaged_task<void()> task(std::move(work));
    const std::future<void> result = task.get_future();
    std::thread thread = start_aside(std::move(task));
    has_ended = result.wait_for(timeout) == std::future_status::ready;
    has_ended ? thread.join() : thread.detach();
  });
  return has_ended;
}

bool sees_the_real_system() noexcept { return is_aside; }

void nap(Duration length) noexcept {
  const NoCancel no_cancel;
  std::this_thread::sleep_for(length);
}

}  // namespace uroce::dropin
