#include "lib/dropin/step_barrier.h"

#include <unistd.h>

#include <atomic>

#include "lib/device/device.h"
#include "lib/dropin/fatal_signals.h"

namespace uroce::dropin {
namespace {

constinit std::atomic<const lib::Device*> stepping_device = nullptr;
constinit std::atomic<pid_t> stepping_process = 0;
/// The threads that may be reading `stepping_device`, which must outlive them.
constinit std::atomic<int> step_waiters = 0;

}  // namespace

StepBarrier::StepBarrier(const lib::Device& device) noexcept {
  after_fork();
  stepping_device = &device;
  pmd::call_before_fatal_fault(wait_for_poll_step);
  delay_fatal_signals(true);
}

StepBarrier::~StepBarrier() {
  delay_fatal_signals(false);
  stepping_device = nullptr;
  lib::succeeds_within_a_second([] { return step_waiters == 0; });
}

void StepBarrier::after_fork() noexcept {
  if (stepping_process == getpid()) return;
  step_waiters = 0;
  stepping_process = getpid();
}

void wait_for_poll_step() noexcept {
  if (stepping_process != getpid()) return;
  ++step_waiters;
  if (const lib::Device* device = stepping_device) {
    for (const auto& engine : device->engines()) engine->lock.wait_for_other_holder();
  }
  --step_waiters;
}

}  // namespace uroce::dropin
