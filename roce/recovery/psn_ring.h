// A value for each PSN of a sliding window.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>

#include "roce/wire/ids.h"

namespace uroce::roce::recovery {

/// Its owner keeps the window's first PSN, and zeroes the values that the window leaves behind.
template <class T>
class PsnRing {
 public:
  [[nodiscard]] uint32_t capacity() const { return capacity_; }
  static uint32_t capacity_for(uint32_t span) { return std::bit_ceil(std::max(span, 128U)); }

  /// Makes room for `span` PSNs from `first` on. False if there is no memory.
  bool reserve(Psn first, uint32_t span) {
    if (span <= capacity_) return true;
    PsnRing larger;
    larger.capacity_ = capacity_for(span);
    larger.values_.reset(new (std::nothrow) T[larger.capacity_]());
    if (!larger.values_) return false;
    for (uint32_t i = 0; i < capacity_; ++i) larger[first + i] = (*this)[first + i];
    *this = std::move(larger);
    return true;
  }

  T& operator[](Psn psn) const { return values_[psn.value() & (capacity_ - 1)]; }
  /// Zero for a PSN that the ring has no room for.
  [[nodiscard]] T get(Psn first, Psn psn) const {
    return psn.since(first) < capacity_ ? (*this)[psn] : T{};
  }

 private:
  std::unique_ptr<T[]> values_;  // NOLINT(*-avoid-c-arrays)
  uint32_t capacity_ = 0;
};

}  // namespace uroce::roce::recovery
