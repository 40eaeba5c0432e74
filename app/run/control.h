// uroce-run --link and --fail-qp. They return once the processes concerned have raised their
// events, and throw Error.
#pragma once

#include <cstdint>

namespace uroce::app {

// `pid` chooses the devices that this process or its descendants have open. If it is 0, set_link()
// takes the device that the environment describes, and fail_qp() looks on every device.
void set_link(bool up, uint64_t pid);
void fail_qp(uint32_t number, uint64_t pid);

}  // namespace uroce::app
