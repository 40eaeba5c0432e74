// The CPU's time stamp counter, in nanoseconds.
#pragma once

#include "pmd/ethdev/dpdk.h"
#include "roce/base/time.h"

namespace uroce::pmd {

class TscClock {
 public:
  [[nodiscard]] Time now() const {
    return Time(Duration(static_cast<int64_t>(Wide{rte_rdtsc()} * tick_ >> kFractionBits)));
  }

 private:
  __extension__ using Wide = unsigned __int128;
  static constexpr int kFractionBits = 32;

  /// Nanoseconds in fixed point, so that reading the clock takes no division.
  uint64_t tick_ = (uint64_t{std::nano::den} << kFractionBits) / rte_get_tsc_hz();
};

}  // namespace uroce::pmd
