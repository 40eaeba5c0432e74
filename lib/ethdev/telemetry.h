// The /uroce commands of dpdk-telemetry.py.
#pragma once

#include <string>

namespace uroce::lib {

class Device;

void show_in_telemetry(Device& device, const std::string& port);
/// No request uses the device any more when this returns.
void hide_from_telemetry(Device& device);

}  // namespace uroce::lib
