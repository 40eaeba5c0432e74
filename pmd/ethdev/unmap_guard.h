// Survives a memif peer that leaves.
//
// When the peer disconnects, DPDK's interrupt thread unmaps the shared rings without waiting for a
// burst that is using them. The polling thread then faults inside the driver.
#pragma once

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {

/// Installs the fault handler for guarded_burst().
void install_unmap_guard();

using Burst = uint16_t (*)(uint16_t port_id, uint16_t queue, rte_mbuf** mbufs, uint16_t count);

/// Runs `burst` and returns its result, or `on_fault`.
uint16_t guarded_burst(Burst burst, uint16_t port_id, uint16_t queue, rte_mbuf** mbufs,
                       uint16_t count, uint16_t on_fault);

}  // namespace uroce::pmd
