#include <fmt/core.h>

#include <algorithm>

#include "app/testpmd/report/outcome.h"

namespace uroce::testpmd {
namespace {

using Row = std::vector<std::string>;

/// The first column is aligned to the left, and the others to the right.
std::string align(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string table;
  for (const Row& row : rows) {
    table += fmt::format("{:<{}}", row.front(), widths.front());
    for (size_t column = 1; column < row.size(); ++column) {
      table += fmt::format("  {:>{}}", row[column], widths[column]);
    }
    table += '\n';
  }
  return table;
}

std::string microseconds(const Histogram& latency, double fraction) {
  if (latency.samples() == 0) return "-";
  return fmt::format("{:.2f}", seconds(latency.quantile(fraction)) * 1e6);
}

std::string checked(const RunResult& run) {
  if (!run.plan.check) return "off";
  constexpr uint64_t kMegabyte = 1'000'000;
  if (run.checked_bytes < 10 * kMegabyte) return fmt::format("{} B", run.checked_bytes);
  return fmt::format("{} MB", run.checked_bytes / kMegabyte);
}

std::string runs_table(const std::vector<RunResult>& runs) {
  std::vector<Row> rows{{"operation", "size", "qps", "depth", "messages", "Mmsg/s", "Gb/s",
                         "p50 us", "p99 us", "p99.9 us", "max us", "checked"}};
  std::string losses;
  for (const RunResult& run : runs) {
    const Plan& plan = run.plan;
    rows.push_back({std::string(plan.name()), std::to_string(plan.size), std::to_string(plan.qps),
                    std::to_string(plan.depth), std::to_string(run.messages),
                    fmt::format("{:.3f}", run.rate().messages_per_second / 1e6),
                    fmt::format("{:.2f}", run.rate().gigabits_per_second),
                    microseconds(run.latency, 0.5), microseconds(run.latency, 0.99),
                    microseconds(run.latency, 0.999), microseconds(run.latency, 1), checked(run)});
    if (run.lost.value_or(0) != 0) {
      losses +=
          fmt::format("{} of {} bytes: {} messages lost\n", plan.name(), plan.size, *run.lost);
    }
  }
  return align(rows) + losses;
}

/// There are dozens of these, with names like tx_rc_send_first_bytes.
bool counts_one_opcode(std::string_view name) {
  if (!name.starts_with("tx_") && !name.starts_with("rx_")) return false;
  name.remove_prefix(3);
  return name.starts_with("rc_") || name.starts_with("uc_") || name.starts_with("ud_");
}

std::string counters_table(const std::vector<EndCounters>& ends) {
  std::vector<Row> rows{{"counter"}};
  for (size_t end = 0; end < ends.size(); ++end) {
    rows.front().emplace_back(name_of(ends[end].role));
    for (const uroce_counter& counter : ends[end].counters) {
      if (counts_one_opcode(counter.name)) continue;
      auto row = std::ranges::find_if(rows, [&](const Row& old) { return old[0] == counter.name; });
      if (row == rows.end()) {
        row = rows.emplace(row, ends.size() + 1, "0");
        row->front() = counter.name;
      }
      (*row)[end + 1] = std::to_string(counter.value);
    }
  }
  return rows.size() == 1 ? "" : fmt::format("\n{}", align(rows));
}

}  // namespace

std::string as_table(const Outcome& outcome) {
  // The runs come last, where they stay on the screen.
  return counters_table(outcome.ends) +
         (outcome.runs.empty() ? "" : fmt::format("\n{}", runs_table(outcome.runs)));
}

}  // namespace uroce::testpmd
