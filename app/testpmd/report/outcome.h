// What there is to report.
#pragma once

#include "app/testpmd/base/names.h"
#include "app/testpmd/report/histogram.h"
#include "app/testpmd/traffic/plan.h"

namespace uroce::testpmd {

struct Rate {
  double messages_per_second = 0;
  /// Of payload.
  double gigabits_per_second = 0;
};

inline Rate rate_of(uint64_t messages, uint32_t size, Interval elapsed) {
  if (elapsed <= Interval::zero()) return {};
  const double per_second = static_cast<double>(messages) / seconds(elapsed);
  return {per_second, per_second * size * 8 / 1e9};
}

struct RunResult {
  Plan plan;
  /// In a bidirectional run, those of both directions.
  uint64_t messages = 0;
  /// By both ends together, as far as this one knows.
  uint64_t checked_bytes = 0;
  /// UC or UD messages that were sent and did not arrive, where that can be told.
  std::optional<uint64_t> lost;
  Interval elapsed{};
  Histogram latency;

  [[nodiscard]] Rate rate() const { return rate_of(messages, plan.size, elapsed); }
  /// Whether it came within 2% of the plan's rate, if that has one. Batches leave whole, so a run
  /// may end one short of what was due.
  [[nodiscard]] bool held_rate() const {
    const double each_way = static_cast<double>(messages) / (plan.bidirectional ? 2 : 1);
    return each_way + plan.batch >= 0.98 * plan.messages_per_second() * seconds(elapsed);
  }
};

struct Quantile {
  const char* name;
  double fraction;
};

inline constexpr std::array<Quantile, 6> kQuantiles{
    {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}}};

struct EndCounters {
  Role role;
  Record counters;
};

inline const char* name_of(Role role) { return role == Role::kInitiator ? "initiator" : "target"; }

struct Outcome {
  std::vector<RunResult> runs;
  std::vector<EndCounters> ends;
  /// Empty if all went well.
  std::string error;
  bool interrupted = false;
};

/// What one end did since its last line of progress or statistics.
struct Period {
  Role role;
  Plan plan;
  /// From the start of the run to the end of the period.
  Interval age;
  Interval length;
  uint64_t messages = 0;
  /// From recovery_events(), or empty in a line of progress.
  Record events;
};

/// What one command of the prompt did.
struct Reply {
  size_t line = 0;
  std::string command;
  /// "ok", "unmet" or "error".
  std::string_view status = "ok";
  std::string error;
  std::string output;
  std::vector<Record> records;
  std::vector<RunResult> runs;
};

/// Adds up a device's counters into resends, timeouts, NAKs and CNPs.
Record recovery_events(const Record& counters);

/// The results, the counters that mean trouble, and the verdict.
std::string as_text(const Outcome& outcome);
std::string as_text(const Period& period);

std::string as_json(const Outcome& outcome, bool one_line);
std::string as_json(const Period& period);
std::string as_json(const Reply& reply);

}  // namespace uroce::testpmd
