// Opens a DPDK port, with no device on it yet.
#pragma once

#include <uroce/port.h>

#include "pmd/ethdev/ethdev_port.h"

namespace uroce::lib {

using PortLog = void (*)(std::string_view line);

/// The EAL must be running. Throws Error.
std::unique_ptr<pmd::EthdevPort> open_port(const uroce_port_attr& attr, PortLog log);

}  // namespace uroce::lib
