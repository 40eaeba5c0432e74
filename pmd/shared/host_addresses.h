// What a device with no daemon takes from the host: its addresses, and a MAC for its GUID.
#pragma once

#include "pmd/rings/system.h"
#include "roce/wire/network.h"

namespace uroce::shared {

/// An address of `earlier` that the host still has keeps its index.
wire::NetworkStatus host_status(const std::vector<IpAddress>& earlier = {});

/// Becomes readable when the host's addresses change. Not open if the kernel will not tell.
Descriptor watch_host_addresses();
void discard_news(const Descriptor& watch);

}  // namespace uroce::shared
