// Regions with every kind of right and lack of it, and guard bytes round each.
#pragma once

#include "test/fuzz/input.h"
#include "test/support/objects.h"

namespace uroce::fuzz {

class GuardedMemory {
 public:
  static constexpr uint32_t kRegionSize = 16 * 1024;

  explicit GuardedMemory(ibv_pd* pd);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  /// For a peer: mostly a range that it may use, and often one at an edge.
  test::Remote remote(Input& input, uint32_t size) const;
  /// One to three pieces, rarely of a region that will not do.
  std::vector<ibv_sge> local(Input& input, uint32_t size) const;

  /// The request that opens a part of an otherwise closed region.
  [[nodiscard]] ibv_mw_bind_info window_range() const;
  [[nodiscard]] ibv_mw* window() const { return window_; }
  /// Deregisters one of the open regions, which nothing may touch from then on.
  void revoke();

  /// Fails if a byte has changed that no key opened for writing. AddressSanitizer also reports, at
  /// once, a read of one that no key opened at all.
  void check();

 private:
  enum Kind : uint8_t { kOpen, kRevocable, kReadOnly, kUnderWindow, kLocalOnly, kForeign, kKinds };

  void forbid(size_t offset, size_t size);

  std::vector<uint8_t> bytes_;
  std::array<ibv_mr*, kKinds> regions_{};
  std::array<uint32_t, kKinds> keys_{};
  ibv_mw* window_;
  /// Offsets and sizes of what must stay as it is.
  std::vector<std::pair<size_t, size_t>> fixed_;
};

}  // namespace uroce::fuzz
