#include "test/fuzz/target.h"

#include <uroce/device.h>

#include "roce/base/random.h"

namespace uroce::fuzz {
namespace {

std::map<std::string, Target>& added_targets() {
  static std::map<std::string, Target> all;
  return all;
}

}  // namespace

std::vector<uint8_t> random_seed(uint64_t number) {
  Random random(number);
  std::vector<uint8_t> bytes(32 + random.below(480));
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.next());
  return bytes;
}

bool add_target(const char* name, Target target) noexcept {
  added_targets().emplace(name, target);
  return true;
}

const std::map<std::string, Target>& targets() { return added_targets(); }

void silence_log() {
  uroce_set_log([](void* /*argument*/, const char* /*line*/) {}, nullptr);
}

}  // namespace uroce::fuzz
