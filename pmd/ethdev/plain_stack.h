// A mempool driver with no lock, for a pool that only its engine's owner touches.
//
// A thread that is no lcore has no mempool cache, and so takes the driver's lock for every mbuf.
// That atomic instruction waits for all the stores of the frame before it to reach the peer's core.
#pragma once

namespace uroce::pmd {

/// Registers it if need be. Null if DPDK's table of drivers is full.
const char* plain_stack_driver();

}  // namespace uroce::pmd
