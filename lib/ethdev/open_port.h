// Opens a port, with no device on it yet.
#pragma once

#include <uroce/port.h>

#include "pmd/ethdev/ethdev_port.h"

namespace uroce::lib {

using PortLog = void (*)(std::string_view line);

/// The EAL must be running. Throws Error.
std::unique_ptr<pmd::EthdevPort> open_port(const uroce_port_attr& attr, PortLog log);

/// For an `attr` with `udp`. It needs no EAL. Throws Error.
std::unique_ptr<pmd::Port> open_udp_port(const uroce_port_attr& attr, PortLog log);

}  // namespace uroce::lib
