// DPDK gives huge pages back to the kernel when rte_free() empties them, and reuses their
// addresses.
#pragma once

namespace uroce::lib {

/// From now on, such pages become holes in the regions over them. The EAL must have started.
void follow_dpdk_memory_events();

}  // namespace uroce::lib
