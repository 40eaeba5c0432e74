// The memory behind rte_malloc(), memzones and mempools.
#pragma once

#include <cstddef>

namespace uroce::pmd {

/// Whether the EAL has all of the range mapped. It reads the EAL's tables, and touches no page.
bool is_eal_memory(const void* start, size_t size);

}  // namespace uroce::pmd
