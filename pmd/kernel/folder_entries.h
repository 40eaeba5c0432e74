// Listing and removing folders. libstdc++'s directory iterator, which its remove_all() uses too,
// ends the process when memory is short.
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include <charconv>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "pmd/kernel/descriptor.h"

namespace uroce {

/// None if there is no such folder. Throws Error if it cannot be read.
inline std::vector<std::string> names_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
  if (!stream && errno != ENOENT && errno != ENOTDIR) refuse_with_errno("cannot list ", folder);
  std::vector<std::string> names;
  while (const dirent* entry = stream ? readdir(stream.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

/// The names that are plain decimal numbers.
inline std::set<int> numbers_in(const std::string& folder) {
  std::set<int> numbers;
  for (const std::string& name : names_in(folder)) {
    int number = -1;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number >= 0 && name == text(number)) numbers.insert(number);
  }
  return numbers;
}

/// Whether a new process should check a folder of so many entries, one for each process, for those
/// of dead ones. If each did, starting a large job would take quadratic time.
inline bool is_sweep_due(size_t entries) {
  return std::random_device()() % (entries / 16 + 1) == 0;
}

/// False if the file is in no folder any more, or is not open.
inline bool is_linked(const Descriptor& file) {
  struct stat found{};
  return fstat(file.get(), &found) == 0 && found.st_nlink > 0;
}

/// Follows no link, and leaves what cannot be removed.
inline void remove_tree(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno != EISDIR) return;
  for (const std::string& name : names_in(path)) remove_tree(text(path, "/", name));
  rmdir(path.c_str());
}

}  // namespace uroce
