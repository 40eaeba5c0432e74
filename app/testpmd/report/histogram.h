#pragma once

#include <cstdint>
#include <vector>

#include "app/testpmd/base/clock.h"

namespace uroce::testpmd {

/// Counts times in buckets that widen with the value, so that each is known to within 1%.
class Histogram {
 public:
  Histogram();

  void record(Interval sample);

  [[nodiscard]] uint64_t samples() const { return samples_; }

  /// The time that `fraction` of the samples do not exceed: 0 gives the least, and 1 the greatest.
  /// There must be a sample.
  [[nodiscard]] Interval quantile(double fraction) const;

  /// Exact if `limit` is a power of two.
  [[nodiscard]] uint64_t samples_below(Interval limit) const;

 private:
  std::vector<uint64_t> buckets_;
  uint64_t samples_ = 0;
  Interval least_ = Interval::max();
  Interval greatest_{};
};

}  // namespace uroce::testpmd
