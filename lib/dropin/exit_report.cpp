#include "lib/dropin/exit_report.h"

#include <pthread.h>

#include <mutex>

#include "lib/device/context.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/totals.h"
#include "lib/verbs/qp.h"

namespace uroce::dropin::exit_report {
namespace {

/// By lib::Kind.
constexpr auto kKindNames =
    std::to_array<const char*>({"QP", "SRQ", "MW", "MR", "AH", "CQ", "completion channel",
                                "device memory", "XRC domain", "PD", "thread domain"});
static_assert(kKindNames.size() == static_cast<size_t>(lib::Kind::count));

/// Counters whose names hold one of these stay at 0 while all goes well.
constexpr auto kAbnormalWords = std::to_array<std::string_view>(
    {"_err",        "nak_",      "retransmit",  "resent",   "timeout",    "duplicate",
     "out_of_",     "violation", "lost",        "drop",     "discard",    "overflow",
     "overrun",     "unknown",   "wrong",       "bad_",     "malformed",  "mismatch",
     "too_long",    "over_mtu",  "unreachable", "failure",  "refus",      "stale",
     "cm_no_",      "impair_",   "firewall",    "too_big",  "rx_nat",     "link_downed",
     "port_resets", "missed",    "no_mbuf",     "oversize", "table_full", "conflict"});

/// Disconnecting flushes the receives that are posted, so flushes are normal.
bool is_abnormal(std::string_view counter) {
  const auto holds = [&](std::string_view word) {
    return counter.find(word) != std::string_view::npos;
  };
  return !holds("flush") && std::ranges::any_of(kAbnormalWords, holds);
}

/// Counts how often each line occurs, up to a number of different lines.
class Tally {
 public:
  void add(const std::string& line, const std::string& example = {}) {
    if (entries_.size() == kMostLines && !entries_.contains(line)) {
      ++others_;
    } else {
      ++entries_.try_emplace(line, example).first->second.count;
    }
  }

  [[nodiscard]] std::string lines(std::string_view heading) const {
    std::string all;
    for (const auto& [line, entry] : entries_) {
      all +=
          text("  ", heading, entry.example,
               entry.count > 1 ? text(" (and ", entry.count - 1, " more)") : "", ": ", line, "\n");
    }
    return others_ == 0 ? all : text(all, "  and ", others_, " for other reasons\n");
  }

 private:
  static constexpr size_t kMostLines = 10;

  struct Entry {
    std::string example;
    uint64_t count = 0;
  };

  std::map<std::string, Entry> entries_;
  uint64_t others_ = 0;
};

/// "name 1, name 2", of those that are not 0.
std::string list_of(const Counts& counts, auto is_wanted) {
  std::string list;
  for (const auto& [name, count] : counts) {
    if (count != 0 && is_wanted(name)) list += text(list.empty() ? "" : ", ", name, " ", count);
  }
  return list;
}

struct Findings {
  Counts objects_left;
  Tally failed_qps;
  Tally refusals;
  /// Empty until the device has been used.
  Counts counters;

  void add(const lib::Qp& qp) {
    using enum roce::Cause;
    const bool has_failed = qp.state == IBV_QPS_ERR || qp.state == IBV_QPS_SQE;
    if (!has_failed || qp.cause == asked || qp.cause == inherited) return;
    failed_qps.add(roce::info_of(qp.cause).text, text(" ", value_of(qp.number)));
  }

  void add(const lib::Context& context) {
    for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
      objects_left[kKindNames[kind]] += context.objects(static_cast<lib::Kind>(kind)).size();
    }
    for (const lib::Object& object : context.objects(lib::Kind::qp)) {
      add(static_cast<const lib::QpHandle&>(object).qp());
    }
  }

  [[nodiscard]] std::string describe() const {
    const auto line = [](const char* heading, const std::string& list) {
      return list.empty() ? "" : text("  ", heading, ": ", list, "\n");
    };
    const std::string lines =
        line("not destroyed", list_of(objects_left, [](auto&) { return true; })) +
        failed_qps.lines("failed QP") + refusals.lines("refused call") +
        line("counters", list_of(counters, is_abnormal));
    return text("uroce: ", program_invocation_short_name, " (pid ", getpid(), ") sent ",
                counters.at("tx_packets"), " packets and received ", counters.at("rx_packets"),
                lines.empty() ? "; nothing to report\n" : "\n", lines);
  }
};

/// It is taken last: a caller may hold the device's lock.
constinit std::mutex findings_mutex;
/// Never destroyed: exit handlers use the device too.
constinit Findings* findings = nullptr;

/// Early, so that fork() takes this lock after the device's.
[[gnu::constructor]] void prepare_findings_for_fork() {
  const auto forget_the_parents = [] {
    delete std::exchange(findings, nullptr);
    findings_mutex.unlock();
  };
  if (settings().tests.reports)
    pthread_atfork([] { findings_mutex.lock(); }, [] { findings_mutex.unlock(); },
                   forget_the_parents);
}

void with_findings(auto use) {
  const std::lock_guard guard(findings_mutex);
  if (findings == nullptr) findings = new Findings;
  use(*findings);
}

/// It must not log, as logging calls note_refusal().
void if_asked_for(auto work) noexcept {
  if (!settings().tests.reports) return;
  const NoCancel no_cancel;
  const int earlier = errno;
  try {
    work();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the header.
  }
  errno = earlier;
}

}  // namespace

void note_refusal(const char* reason) noexcept {
  if_asked_for([&] { with_findings([&](Findings& all) { all.refusals.add(reason); }); });
}

void note_qp(ibv_qp* qp) noexcept {
  if_asked_for([&] {
    const auto owner = lib::Device::of(qp->context).lock();
    with_findings([&](Findings& all) { all.add(lib::Qp::of(qp)); });
  });
}

void note_context(ibv_context* context) noexcept {
  if_asked_for([&] {
    const auto owner = lib::Device::of(context).lock();
    with_findings([&](Findings& all) { all.add(lib::Context::of(context)); });
  });
}

void note_device(ibv_context* own) noexcept {
  if_asked_for([&] {
    const Counts counts = own_counts(own);
    lib::Device& device = lib::Device::of(own);
    const auto owner = device.lock();
    with_findings([&](Findings& all) {
      for (const lib::Context* context : device.contexts) all.add(*context);
      for (const auto& [name, value] : counts) all.counters[name] += value;
    });
  });
}

void print() noexcept {
  if_asked_for([] {
    std::string report;
    with_findings([&](const Findings& all) {
      if (!all.counters.empty()) report = all.describe();
    });
    // One write, so that the reports of a job's processes do not mix.
    std::ignore = write(STDERR_FILENO, report.data(), report.size());
  });
}

}  // namespace uroce::dropin::exit_report
