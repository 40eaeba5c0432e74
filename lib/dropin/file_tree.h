// A folder that stands for the root, in which any number of processes keep small files up to date.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {

namespace fs = std::filesystem;

struct File {
  enum class Kind { text, folder, link };

  /// A text without its newline, or where a link leads.
  std::string content;
  Kind kind = Kind::text;
};

/// By absolute path. Folders that hold something need no entry.
using Files = std::map<fs::path, File>;

/// Whether `inner` is `outer` or lies beneath it.
bool is_within(const fs::path& inner, const fs::path& outer);

/// Lets one process at a time write to a device's folder. It waits only briefly, as the holder may
/// have been stopped in a debugger. Throws Error.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  Descriptor folder_;
  bool is_held_ = false;
};

/// Its functions throw Error.
class FileTree {
 public:
  explicit FileTree(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] fs::path place_of(const fs::path& path) const {
    return root_ / path.relative_path();
  }

  /// Writes those of `files` that are within `top`. A reader sees a whole file, old or new.
  void update(const fs::path& top, const Files& files) const;

  /// Removes what is within `top` and has no place among `files`.
  void prune(const fs::path& top, const Files& files) const;

 private:
  void write(const fs::path& place, const std::string& content) const;

  fs::path root_;
};

/// Empty if there is no such file.
std::string read_file(const fs::path& path);

/// Whether `path` is one of `files`, or a folder above one.
bool has_place(const fs::path& path, const Files& files);

}  // namespace uroce::dropin
