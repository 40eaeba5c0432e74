// A folder that only its user can open, held open so that nobody can swap it for another.
#pragma once

#include <filesystem>

#include "pmd/rings/system.h"

namespace uroce::rings {

class Folder {
 public:
  /// Makes it if need be. Throws Error if it is another user's, or open to others.
  explicit Folder(std::filesystem::path path);

  /// As the constructor, but if another user has the name it takes NAME.1, NAME.2 and so on.
  static Folder first_free(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// A path to `name` in the folder, short enough for a socket however long the folder's own is.
  [[nodiscard]] std::string operator/(std::string_view name) const {
    return text("/proc/thread-self/fd/", descriptor_.get(), "/", name);
  }

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

}  // namespace uroce::rings
