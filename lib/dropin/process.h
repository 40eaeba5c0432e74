// The process's one device. It is open, with its threads and descriptors, while the program has a
// context or a CM file. A direct port stays open for good, as DPDK cannot start twice.
// The functions throw Error.
#pragma once

#include <infiniband/verbs.h>

#include <functional>
#include <memory>

#include "lib/dropin/totals.h"

namespace uroce::dropin {

/// A context of the library's own, which keeps the device open.
std::shared_ptr<ibv_context> hold_device();

/// A context for queries only. If the device is not open, it starts no thread.
std::shared_ptr<ibv_context> look_at_device();

/// As look_at_device(), but null if that would start DPDK: merely looking must not take the port.
std::shared_ptr<ibv_context> device_if_at_hand();

/// A new context for the program.
ibv_context* open_context();
int close_context(ibv_context* context) noexcept;

/// Runs `work` while the device uses none of its descriptors.
void with_device_paused(const std::function<void()>& work);

/// The counters of all the device's processes.
Counts device_totals();

}  // namespace uroce::dropin
