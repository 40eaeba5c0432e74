// The process's one device, which opens at first need and stays until the process ends.
// The functions throw Error.
#pragma once

#include <infiniband/verbs.h>

#include "lib/dropin/totals.h"

namespace uroce::dropin {

/// A context of the library's own, which is never closed.
ibv_context* own_context();

/// As own_context(), but null if that would start DPDK: merely looking must not take the port.
ibv_context* context_if_at_hand();

/// A new context for the program.
ibv_context* open_context();
int close_context(ibv_context* context) noexcept;

/// The counters of all the device's processes.
Counts device_totals();

}  // namespace uroce::dropin
