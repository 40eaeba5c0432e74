// Turns the device's paths under /sys and /dev to files in its folder.
#pragma once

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

/// For any other path it makes no call and allocates nothing. It leaves errno alone.
class Redirect {
 public:
  Redirect(const char* path, Use use) noexcept;

  [[nodiscard]] const char* path() const { return ours_.empty() ? given_ : ours_.c_str(); }

 private:
  const char* given_;
  std::string ours_;
};

}  // namespace uroce::dropin
