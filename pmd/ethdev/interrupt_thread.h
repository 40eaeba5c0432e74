// DPDK's interrupt thread, on which drivers handle their control messages.
#pragma once

#include <functional>

namespace uroce::pmd {

/// Runs `call` between two of that thread's handlers, and returns its result. If the thread does
/// not answer, as after a fork, it runs here.
int run_on_interrupt_thread(const std::function<int()>& call);

}  // namespace uroce::pmd
