// Turns the device's paths under /sys and /dev to files in its folder.
#pragma once

#include <fcntl.h>

#include <string>
#include <string_view>

namespace uroce::dropin {

inline constexpr std::string_view kCmPath = "/dev/infiniband/rdma_cm";

enum class Use {
  /// Only whether it is there, and what kind of file it is.
  look,
  /// Its content too; for a folder, that of all beneath it.
  read,
};

/// False for nearly all other paths. It makes no system call and allocates nothing.
bool may_be_ours(const char* path) noexcept;

/// It leaves errno alone, and does nothing unless may_be_ours().
class Redirect {
 public:
  /// A relative `path` starts at the folder `at`, as in openat().
  Redirect(const char* path, Use use, int at = AT_FDCWD) noexcept;

  [[nodiscard]] bool is_ours() const { return !ours_.empty(); }
  [[nodiscard]] const char* path() const { return is_ours() ? ours_.c_str() : given_; }

 private:
  const char* given_;
  std::string ours_;
};

/// Turns a canonical path in the device's folder back into the one that it stands for, in place.
void undo_redirect(char* path) noexcept;

}  // namespace uroce::dropin
