// Carries out what uroce-run --link and --fail-qp have asked of this process's device.
#pragma once

#include "lib/device/device.h"

namespace uroce::dropin {

/// It takes the device's lock. Throws Error.
void apply_injected_events(lib::Device& device);

}  // namespace uroce::dropin
