// Threads of our own inside somebody else's program.
#pragma once

#include <functional>

#include "roce/base/time.h"

namespace uroce::dropin {

/// Runs `work` on a thread that takes no asynchronous signal, and may use the CPUs that the
/// program started with, however the caller is pinned. Threads that `work` starts inherit both.
/// Waits for it, and throws what it threw.
void run_aside(std::function<void()> work);

/// As run_aside(), for work that loads libraries. If the loader's lock does not come free, the
/// caller is probably in a constructor and holds it. The work then runs on the caller's thread,
/// which gets its signal mask and CPUs back afterwards.
void run_aside_to_load(const std::function<void()>& work);

/// As run_aside(), for work that does not throw, but waits no longer than `timeout`. Returns
/// whether the work has ended.
bool try_aside(std::function<void()> work, Duration timeout) noexcept;

/// True during run_aside()'s work, which is shown the real RDMA devices and files, not ours.
bool sees_the_real_system() noexcept;

/// A sleep at which the thread cannot be cancelled.
void nap(Duration length) noexcept;

}  // namespace uroce::dropin
