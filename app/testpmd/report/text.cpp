#include <fmt/core.h>

#include <algorithm>

#include "app/testpmd/report/outcome.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

/// The first column is aligned to the left, and the others to the right.
std::string align(const std::vector<Words>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Words& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string table;
  for (const Words& row : rows) {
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

std::string bytes_text(uint64_t bytes) {
  constexpr uint64_t kMegabyte = 1'000'000;
  return bytes < 10 * kMegabyte ? text(bytes, " B") : text(bytes / kMegabyte, " MB");
}

std::string runs_table(const std::vector<RunResult>& runs) {
  std::vector<Words> rows{{"operation", "size", "qps", "depth", "messages", "Mmsg/s", "Gb/s",
                           "p50 us", "p99 us", "p99.9 us", "max us", "checked"}};
  std::string notes;
  for (const RunResult& run : runs) {
    const Plan& plan = run.plan;
    rows.push_back({text(plan.name()), text(plan.size), text(plan.qps), text(plan.depth),
                    text(run.messages), fmt::format("{:.3f}", run.rate().messages_per_second / 1e6),
                    fmt::format("{:.2f}", run.rate().gigabits_per_second),
                    microseconds(run.latency, 0.5), microseconds(run.latency, 0.99),
                    microseconds(run.latency, 0.999), microseconds(run.latency, 1),
                    plan.check ? bytes_text(run.checked_bytes) : "off"});
    const std::string name = text(plan.name(), " of ", plan.size, " bytes: ");
    if (run.lost.value_or(0) != 0) notes += text(name, *run.lost, " messages lost\n");
    if (!run.held_rate()) notes += text(name, "more than 2% below the --rate\n");
  }
  if (runs.front().plan.bidirectional) notes += "Counts and rates are sums of both directions.\n";
  return align(rows) + notes;
}

bool means_trouble(std::string_view counter) {
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"_err",       "nak_",          "retransmitted", "out_of_",  "duplicate", "lost",
       "drop",       "discard",       "violation",     "overflow", "overrun",   "rx_wrong",
       "rx_unknown", "rx_unexpected", "malformed",     "_bad_",    "missed",    "no_mbuf",
       "oversize",   "too_long",      "unreachable",   "_mtu",     "p_cnp_",    "ecn_marked",
       "impair",     "conflict",      "failures",      "timeout",  "resent",    "link_downed",
       "invalid",    "abandoned"});
  return std::ranges::any_of(kMarks,
                             [&](auto mark) { return counter.find(mark) < counter.size(); });
}

std::string trouble_table(const std::vector<EndCounters>& ends) {
  if (ends.empty()) return {};
  std::vector<Words> rows{{"counter"}};
  for (const EndCounters& end : ends) rows.front().emplace_back(name_of(end.role));
  for (const Field& counter : ends.front().counters.fields) {
    if (!means_trouble(counter.name)) continue;
    Words row{counter.name};
    for (const EndCounters& end : ends) row.push_back(end.counters.at(counter.name).text);
    if (std::ranges::count(row, "0") != std::ssize(ends)) rows.push_back(row);
  }
  return rows.size() == 1 ? "" : "\n" + align(rows);
}

std::string verdict(const Outcome& outcome) {
  uint64_t messages = 0;
  uint64_t lost = 0;
  uint64_t checked = 0;
  for (const RunResult& run : outcome.runs) {
    messages += run.messages;
    lost += run.lost.value_or(0);
    checked += run.checked_bytes;
  }
  if (!outcome.error.empty()) return text("FAILED after ", messages, " messages.");
  if (outcome.runs.empty()) return "No traffic ran.";
  const std::string data =
      checked == 0 ? "The data was not checked here"
                   : text("All the data that arrived was right: ", bytes_text(checked), " checked");
  return text("OK: ", messages, " messages", lost == 0 ? "" : text(", ", lost, " lost"), ". ", data,
              ".");
}

}  // namespace

Record recovery_events(const Record& counters) {
  const auto sum = [&counters](std::initializer_list<std::string_view> prefixes) {
    uint64_t total = 0;
    for (const Field& counter : counters.fields) {
      for (const auto prefix : prefixes)
        total += counter.name.starts_with(prefix) ? counter.number : 0;
    }
    return total;
  };
  return Record()
      .add("resends", sum({"retransmitted_packets"}))
      .add("timeouts", sum({"local_ack_timeout_err"}))
      .add("naks-rx", sum({"packet_seq_err", "rnr_nak_retry_err", "req_remote_"}))
      .add("naks-tx", sum({"nak_"}))
      .add("cnps-rx", sum({"rp_cnp_"}))
      .add("cnps-tx", sum({"np_cnp_sent"}));
}

std::string as_text(const Outcome& outcome) {
  if (outcome.runs.empty() && outcome.ends.empty()) return {};
  return text(outcome.runs.empty() ? "" : "\n" + runs_table(outcome.runs),
              trouble_table(outcome.ends), "\n", verdict(outcome), "\n");
}

std::string as_text(const Period& period) {
  const Rate rate = rate_of(period.messages, period.plan.size, period.length);
  std::string line = fmt::format("{:<13} {:>8} B {:>7.1f} s {:>9.3f} Mmsg/s {:>8.2f} Gb/s",
                                 period.plan.name(), period.plan.size, seconds(period.age),
                                 rate.messages_per_second / 1e6, rate.gigabits_per_second);
  if (period.events.fields.empty()) return line;
  return fmt::format("{:<9} {}  {}", name_of(period.role), line, period.events.as_line());
}

}  // namespace uroce::testpmd
