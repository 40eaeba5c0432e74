// Where the libraries are that uroce-run puts under a program. The functions throw Error.
#pragma once

#include <filesystem>

namespace uroce::app {

struct OwnLibraries {
  /// Our libibverbs.so.1.
  std::filesystem::path facade;
  /// The DPDK part, for direct mode.
  std::filesystem::path direct;
};

/// They are found from this executable, in the build tree or wherever it was installed or moved.
OwnLibraries find_own_libraries();

/// The libibverbs.so.1 that `program` would have used, whose private symbols its providers need.
std::filesystem::path find_system_verbs(const std::string& program);

}  // namespace uroce::app
