// Blocking for an event on a channel, while the device keeps making progress.
#pragma once

#include "lib/base/event_fd.h"
#include "lib/device/device.h"

namespace uroce::lib {

/// Drives the device until `take`, which runs under its lock, finds an event. Returns 0, or EAGAIN
/// if the channel does not block, or EINTR. The thread may be cancelled while it sleeps.
int wait_for_event(Device& device, const EventFd& channel, const std::function<bool()>& take);

}  // namespace uroce::lib
