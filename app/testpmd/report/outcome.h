// What there is to report.
#pragma once

#include <uroce/device.h>

#include <optional>
#include <string>
#include <vector>

#include "app/testpmd/report/histogram.h"
#include "app/testpmd/traffic/plan.h"

namespace uroce::testpmd {

struct Rate {
  double messages_per_second = 0;
  /// Of payload, in one direction.
  double gigabits_per_second = 0;
};

inline Rate rate_of(uint64_t messages, uint32_t size, Interval elapsed) {
  if (elapsed <= Interval::zero()) return {};
  const double per_second = static_cast<double>(messages) / seconds(elapsed);
  return {per_second, per_second * size * 8 / 1e9};
}

struct RunResult {
  Plan plan;
  uint64_t messages = 0;
  /// By both ends together, as far as this one knows.
  uint64_t checked_bytes = 0;
  /// UC messages that were sent and did not arrive, where that can be told.
  std::optional<uint64_t> lost;
  Interval elapsed{};
  Histogram latency;

  [[nodiscard]] Rate rate() const { return rate_of(messages, plan.size, elapsed); }
};

struct Quantile {
  const char* name;
  double fraction;
};

inline constexpr std::array<Quantile, 6> kQuantiles{
    {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}}};

struct EndCounters {
  Role role;
  std::vector<uroce_counter> counters;
};

inline const char* name_of(Role role) { return role == Role::kInitiator ? "initiator" : "target"; }

struct Outcome {
  std::vector<RunResult> runs;
  std::vector<EndCounters> ends;
  /// Empty if all went well.
  std::string error;
  bool interrupted = false;
};

/// Both are what goes to standard output.
std::string as_table(const Outcome& outcome);
std::string as_json(const Outcome& outcome);

}  // namespace uroce::testpmd
