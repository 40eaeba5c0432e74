#include "lib/dropin/own_thread.h"

#include <pthread.h>

#include <csignal>
#include <future>
#include <optional>
#include <thread>

#include "lib/boundary.h"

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

/// A new thread inherits its maker's mask, and must have it from its first instruction on.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &earlier_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

 private:
  sigset_t earlier_{};
};

std::thread start_aside(std::packaged_task<void()> task) {
  const SignalsBlocked blocked;
  return std::thread([task = std::move(task)]() mutable {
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

void try_aside(std::function<void()> work, Duration patience) noexcept {
  const NoCancel no_cancel;
  lib::errno_of([&] {
    std::packaged_task<void()> task(std::move(work));
    const std::future<void> result = task.get_future();
    start_aside(std::move(task)).detach();
    result.wait_for(patience);
  });
}

bool sees_the_real_system() noexcept { return is_aside; }

void nap(Duration length) noexcept {
  const NoCancel no_cancel;
  std::this_thread::sleep_for(length);
}

NoCancel::NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &earlier_); }

NoCancel::~NoCancel() { pthread_setcancelstate(earlier_, nullptr); }

}  // namespace uroce::dropin
