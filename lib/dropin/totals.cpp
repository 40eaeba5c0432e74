#include "lib/dropin/totals.h"

#include <fcntl.h>
#include <uroce/device.h>

#include <sstream>
#include <vector>

#include "lib/dropin/own_thread.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {
namespace {

constexpr const char* kTotalsName = "/counters";

/// A record lock, which a forked child does not inherit. The wait is short: the holder may have
/// been stopped in a debugger.
Descriptor lock_file(const fs::path& path) {
  constexpr int kTries = 200;
  Descriptor file = opened(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), path.native());
  const struct flock whole{.l_type = F_WRLCK};
  for (int tries = 1; fcntl(file.get(), F_SETLK, &whole) != 0; ++tries) {
    if (tries == kTries) refuse_with_errno("cannot lock ", path.native());
    nap(std::chrono::milliseconds(1));
  }
  return file;
}

/// Names become file names, and another process wrote them.
bool is_counter_name(std::string_view name) {
  return name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

/// Takes them out of `counts`.
Levels::Values extract_levels(Counts& counts) {
  Levels::Values values{};
  for (size_t i = 0; i < values.size(); ++i) {
    if (const auto entry = counts.extract(Levels::kNames[i])) values[i] = entry.mapped();
  }
  return values;
}

}  // namespace

Counts own_counts(ibv_context* context) {
  constexpr size_t kLikelyEnough = 1024;
  std::vector<uroce_counter> counters;
  for (int count = kLikelyEnough; std::cmp_not_equal(count, counters.size());) {
    counters.resize(count);
    count = uroce_query_counters(context, counters.data(), counters.size());
    if (count < 0) refuse(-count, uroce_last_error());
    if (std::cmp_less(count, counters.size())) counters.resize(count);
  }
  Counts counts;
  for (const uroce_counter& counter : counters) counts[counter.name] = counter.value;
  return counts;
}

Counts Totals::read() const {
  Counts counts = read_sums();
  const Levels::Values levels = levels_.sum();
  for (size_t i = 0; i < levels.size(); ++i) counts[Levels::kNames[i]] = levels[i];
  return counts;
}

Counts Totals::read_sums() const {
  std::istringstream lines(read_file(FileTree(folder_).place_of(kTotalsName)));
  Counts counts;
  std::string name;
  for (uint64_t value = 0; lines >> name >> value;) {
    if (is_counter_name(name)) counts[name] = value;
  }
  return counts;
}

void Totals::start_from(Counts own) {
  extract_levels(own);
  contributed_ = std::move(own);
}

void Totals::contribute(Counts own) {
  levels_.publish(extract_levels(own));
  if (own == contributed_) return;
  const Descriptor lock = lock_file(folder_ / "counters.lock");
  Counts totals = read_sums();
  for (const auto& [name, value] : own) totals[name] += value - contributed_[name];
  std::string lines;
  for (const auto& [name, value] : totals)
    lines += text(lines.empty() ? "" : "\n", name, " ", value);
  FileTree(folder_).update(kTotalsName, {{kTotalsName, {lines}}});
  contributed_ = std::move(own);
}

}  // namespace uroce::dropin
