// Regions and windows.
#pragma once

#include "lib/verbs/domain.h"
#include "lib/verbs/unmapping.h"

namespace uroce::lib {

/// What a region is to cover.
struct Extent {
  void* host = nullptr;
  uint64_t length = 0;
  uint64_t iova = 0;
  uint32_t access = 0;
  roce::KeyEntry::Kind kind = roce::KeyEntry::Kind::region;
};

/// Throws Error if the rights or the range cannot be.
void check_extent(const Extent& extent, const uroce_limits& limits);

class Mr final : public Object, public Face<ibv_mr> {
 public:
  /// `backing` is the device memory that it lies in, if any.
  Mr(Context& context, Pd& pd, const Extent& extent, std::optional<MemoryKey> key = std::nullopt,
     Object* backing = nullptr);
  ~Mr() override;

  void check_unused() const override;

  [[nodiscard]] Extent extent() const;
  [[nodiscard]] bool is_host_memory() const {
    return !backing_ && entry_.kind == roce::KeyEntry::Kind::region;
  }
  void cover(Pd& pd, const Extent& extent);

 private:
  roce::KeyEntry entry_;
  Use<Pd> pd_;
  Use<Object> backing_;
  /// Unset for an empty region, and for an on-demand one, whose key follows the mappings.
  std::optional<UnmapWatch> watch_;
};

class Mw final : public Object, public Face<ibv_mw> {
 public:
  Mw(Context& context, Pd& pd, ibv_mw_type type);
  ~Mw() override;

 private:
  roce::KeyEntry entry_;
  Use<Pd> pd_;
};

constexpr roce::KeyEntry::Kind kind_of(ibv_mw_type type) {
  return type == IBV_MW_TYPE_1 ? roce::KeyEntry::Kind::window_1 : roce::KeyEntry::Kind::window_2;
}

}  // namespace uroce::lib
