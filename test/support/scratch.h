// A fresh folder, removed with all that is in it.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "test/support/check.h"

namespace uroce::test {

class Scratch {
 public:
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "uroce-test-XXXXXX";
    CHECK(mkdtemp(name.data()) != nullptr);
    path = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace uroce::test
