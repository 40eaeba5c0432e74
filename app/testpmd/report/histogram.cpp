#include "app/testpmd/report/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace uroce::testpmd {
namespace {

/// A bucket holds the values that agree in their length and in this many bits after the first.
constexpr unsigned kPrecision = 6;
constexpr uint64_t kBucketsPerOctave = 1 << kPrecision;

size_t bucket_of(uint64_t value) {
  const unsigned shift = std::bit_width(value | kBucketsPerOctave) - kPrecision - 1;
  return shift * kBucketsPerOctave + (value >> shift);
}

uint64_t middle_of(size_t bucket) {
  const unsigned shift = std::max<size_t>(bucket / kBucketsPerOctave, 1) - 1;
  return ((bucket - shift * kBucketsPerOctave) << shift) + (uint64_t{1} << shift) / 2;
}

}  // namespace

Histogram::Histogram() : buckets_(bucket_of(Interval::max().count()) + 1) {}

void Histogram::record(Interval sample) {
  ++buckets_[bucket_of(sample.count())];
  ++samples_;
  least_ = std::min(least_, sample);
  greatest_ = std::max(greatest_, sample);
}

uint64_t Histogram::samples_below(Interval limit) const {
  return std::accumulate(buckets_.data(), &buckets_[bucket_of(limit.count())], uint64_t{0});
}

Interval Histogram::quantile(double fraction) const {
  const auto rank = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(samples_)));
  if (rank <= 1) return least_;
  if (rank >= samples_) return greatest_;
  size_t bucket = 0;
  for (uint64_t seen = buckets_[0]; seen < rank; seen += buckets_[bucket]) ++bucket;
  return std::clamp(Interval(middle_of(bucket)), least_, greatest_);
}

}  // namespace uroce::testpmd
