// Keeps an engine's state in the memory that is nearest to its lcore.
#pragma once

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstddef>

namespace uroce::pmd {

/// The largest that the kernel may use: Arm64's may have pages of 4, 16 or 64 KiB.
#if defined(__aarch64__)
inline constexpr size_t kPageSize = 65'536;
#else
inline constexpr size_t kPageSize = 4096;
#endif

/// Moves `object` to a NUMA node, unless that is negative. If the kernel refuses, only speed is
/// lost.
template <class T>
void move_to_node(T& object, int node) {
  static_assert(alignof(T) % kPageSize == 0, "its neighbours would move too");
  constexpr int kBits = sizeof(unsigned long) * CHAR_BIT;
  if (node < 0 || node >= kBits) return;
  const unsigned long nodes = 1UL << node;
  syscall(SYS_mbind, &object, sizeof object, MPOL_PREFERRED, &nodes, kBits + 1, MPOL_MF_MOVE);
}

}  // namespace uroce::pmd
