// A device on the simulated network that has a real IP host under it: ARP, discovery and ping.
#pragma once

#include "test/support/world.h"

namespace uroce::test {

/// For HostConfig::make_port. The host's own timers run only when the device is polled.
std::unique_ptr<pmd::Port> ip_host_on(Station& station, World& world);

}  // namespace uroce::test
