// What libFuzzer and the replay test both know of a fuzz target.
#pragma once

#include <map>
#include <string>

#include "test/fuzz/input.h"

namespace uroce::fuzz {

struct Target {
  /// Keeps nothing from one input to the next, and fails as a test does.
  void (*run)(Input input);
  /// An input of the first corpus.
  std::vector<uint8_t> (*seed)(uint64_t number);
};

/// For a target that makes sense of any bytes.
std::vector<uint8_t> random_seed(uint64_t number);

bool add_target(const char* name, Target target) noexcept;
const std::map<std::string, Target>& targets();

/// Bad input would fill the library's log.
void silence_log();

}  // namespace uroce::fuzz
