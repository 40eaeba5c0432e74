// Opens a device on any port: an ethdev's, or the simulator's.
#pragma once

#include <uroce/device.h>

#include <functional>
#include <memory>

#include "pmd/port.h"

namespace uroce::lib {

/// `attr` may be null. Throws Error. uroce_close_device() closes the device and the port.
ibv_context* open_device(std::unique_ptr<pmd::Port> port, const uroce_device_attr* attr);

/// Runs `call` as the owner of the device's engine.
void with_port(ibv_context* context, const std::function<void(pmd::Port&)>& call);

/// When the device next has something to do even if no frame arrives: a time that has passed if
/// it has work now, kNever if it is idle.
Time next_deadline(ibv_context* context);

/// The caller sleeps, from the last poll to the next, in a way that any frame would end.
void note_sleep(ibv_context* context);

}  // namespace uroce::lib
