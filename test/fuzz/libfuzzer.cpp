// Gives libFuzzer the one target that is linked with this file.
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "test/fuzz/target.h"
#include "test/support/check.h"

// libFuzzer keeps the input of an abort.
void uroce::test::fail(const std::string& message, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, message.c_str());
  std::abort();
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  constexpr uint64_t kSeeds = 500;
  uroce::fuzz::silence_log();
  const char* corpus = std::getenv("SEED_CORPUS");
  for (uint64_t number = 0; corpus != nullptr && number < kSeeds; ++number) {
    const std::vector<uint8_t> seed = uroce::fuzz::targets().begin()->second.seed(number);
    std::ofstream(uroce::text(corpus, "/seed-", number)) << std::string(seed.begin(), seed.end());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::targets().begin()->second.run(uroce::fuzz::Input({data, size}));
  return 0;
}
