// Where the libraries are that uroce-run puts under a program.
#pragma once

#include <filesystem>

namespace uroce::app {

struct OwnLibraries {
  /// The library that is preloaded.
  std::filesystem::path facade;
  /// The DPDK part, for direct mode.
  std::filesystem::path direct;
};

/// They are found from this executable, in the build tree or wherever it was installed or moved.
/// Throws Error.
OwnLibraries find_own_libraries();

}  // namespace uroce::app
