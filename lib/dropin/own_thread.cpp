#include "lib/dropin/own_thread.h"

#include <dlfcn.h>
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

/// While it lives, the calling thread counts as one of ours.
class Aside {
 public:
  Aside() {
    is_aside = true;
    use_cpus(starting_cpus);
  }
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;
  ~Aside() {
    use_cpus(earlier_cpus_);
    is_aside = false;
  }

 private:
  static void use_cpus(const std::optional<cpu_set_t>& cpus) {
    if (cpus) sched_setaffinity(0, sizeof *cpus, &*cpus);
  }

  lib::race_checker::Paused paused_;
  std::optional<cpu_set_t> earlier_cpus_ = current_cpus();
};

/// dladdr() takes the lock, and changes nothing.
void wait_for_loader_lock() {
  Dl_info unused;
  dladdr(&starting_cpus, &unused);
}

std::thread start_aside(std::packaged_task<void()> task) {
  // Another library's constructor may open the device before ours have run.
  find_libc_functions();
  const lib::QuietSignals quiet;
  return std::thread([task = std::move(task)]() mutable {
    const Aside aside;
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

void run_aside_to_load(const std::function<void()>& work) {
  constexpr Duration kLongestWait = std::chrono::milliseconds(250);
  const NoCancel no_cancel;
  // The thread that sets this does the work.
  const auto is_taken = std::make_shared<std::atomic<bool>>(false);
  std::packaged_task<void()> task([is_taken, &work] {
    wait_for_loader_lock();
    if (!is_taken->exchange(true)) work();
  });
  std::future<void> result = task.get_future();
  std::thread thread = start_aside(std::move(task));
  if (result.wait_for(kLongestWait) == std::future_status::ready || is_taken->exchange(true)) {
    thread.join();
    return result.get();
  }
  thread.detach();
  const lib::QuietSignals quiet;
  const Aside aside;
  work();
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
