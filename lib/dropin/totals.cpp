#include "lib/dropin/totals.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <uroce/device.h>

#include <sstream>
#include <vector>

#include "lib/dropin/settings.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {
namespace {

constexpr const char* kSumsName = "counters";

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

Counts read_sums(const fs::path& path) {
  std::istringstream lines(read_file(path));
  Counts counts;
  std::string name;
  for (uint64_t value = 0; lines >> name >> value;) {
    if (is_counter_name(name)) counts[name] = value;
  }
  return counts;
}

// In place, so that a process that is killed leaves no temporary file. Sums only grow, so the new
// text covers the old. The space is secured first, as a short write would spoil them all.
void write_sums(const fs::path& path, const Counts& sums) {
  const Descriptor file =
      opened(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), path.native());
  std::string lines;
  for (const auto& [name, value] : sums) lines += text(name, " ", value, "\n");
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  errno =
      lines.size() > file_size.rlim_cur ? EFBIG : posix_fallocate(file.get(), 0, std::ssize(lines));
  if (errno != 0 || pwrite(file.get(), lines.data(), lines.size(), 0) < 0) {
    refuse_with_errno("cannot write the device's counters");
  }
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

Counts read_totals() {
  const fs::path folder = device_folder();
  // Even without the lock the sums are right, unless its holder is writing at this moment.
  const FolderLock lock(folder);
  Counts counts = read_sums(folder / kSumsName);
  const Levels::Values levels = Levels::sum(folder);
  for (size_t i = 0; i < levels.size(); ++i) counts[Levels::kNames[i]] = levels[i];
  return counts;
}

void Totals::start_from(Counts own) {
  extract_levels(own);
  contributed_ = std::move(own);
}

void Totals::contribute(Counts own) {
  levels_.publish(extract_levels(own));
  if (own == contributed_) return;
  const fs::path folder = device_folder();
  const FolderLock lock(folder);
  if (!lock.is_held()) refuse(EBUSY, "another process holds ", folder.native(), " locked");
  Counts sums = read_sums(folder / kSumsName);
  for (const auto& [name, value] : own) sums[name] += value - contributed_[name];
  write_sums(folder / kSumsName, sums);
  contributed_ = std::move(own);
}

}  // namespace uroce::dropin
