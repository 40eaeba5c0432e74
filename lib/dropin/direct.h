// Direct mode: the port is in this process, in a library that is loaded with DPDK when needed.
#pragma once

#include "pmd/ethdev/ethdev_port.h"
#include "pmd/kernel/fault_handler.h"

/// That library's one export. It starts the EAL on the calling thread, and opens the port that
/// uroce-run's options describe. It shares the caller's fault handler, through `catch_faults`. The
/// caller owns the port. Throws Error.
extern "C" [[gnu::visibility("default")]] uroce::pmd::EthdevPort* uroce_open_direct_port(
    const char* options, uroce::pmd::CatchFaults catch_faults);

namespace uroce::dropin {

/// Loads the library, for good, and calls it. Throws Error.
std::unique_ptr<pmd::EthdevPort> open_direct_port(const std::string& library,
                                                  const std::string& options);

}  // namespace uroce::dropin
