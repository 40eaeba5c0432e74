// A mempool driver with no lock, for a pool that only its engine's owner touches.
//
// A thread that is no lcore has no mempool cache, and so takes the driver's lock for every mbuf.
// That lock's atomic instruction stalls until the previous frame's stores have left the core.
#pragma once

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {

/// Registers it if need be. Null if DPDK's table of drivers is full, or if a secondary process,
/// which lacks this driver, could attach and look at the pool.
const char* plain_stack_driver();

bool is_plain_stack(const rte_mempool* pool);

}  // namespace uroce::pmd
