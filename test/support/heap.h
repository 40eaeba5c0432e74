// A program that links heap.cpp has its operator new replaced: to count bytes, and to run out of
// them.
#pragma once

#include <cstdint>

namespace uroce::test::heap {

/// In use now, with the word that malloc keeps beside each block.
int64_t bytes();
/// Of this thread, so far.
int64_t allocations();

/// Asked before each allocation of this thread, which fails if it says so. Null for never.
void set_failure(bool (*should_fail)());

}  // namespace uroce::test::heap
