#include <array>

#include "roce/wire/ids.h"
#include "roce/wire/syndrome.h"
#include "test/support/check.h"

namespace uroce::wire {

using std::chrono::microseconds;

TEST(psn_distances_wrap_at_24_bits) {
  CHECK_EQ(Psn(0xFFFFFF) + 2, Psn(1));
  CHECK_EQ(Psn(0).previous(), Psn(0xFFFFFF));
  CHECK_EQ(Psn(1) - Psn(0xFFFFFF), 2);
  CHECK_EQ(Psn(0xFFFFFF) - Psn(1), -2);
  CHECK_EQ(Psn(0x7FFFFF) - Psn(0), 0x7FFFFF);
  CHECK_EQ(Psn(0x800000) - Psn(0), -0x800000);
  CHECK_EQ(Psn(0).since(Psn(1)), 0xFFFFFF);
}

TEST(credit_codes_round_down) {
  constexpr std::array<uint32_t, 31> kCredits = {
      0,   1,   2,   3,   4,    6,    8,    12,   16,   24,   32,   48,    64,    96,    128,  192,
      256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768};
  for (uint8_t code = 0; const uint32_t credits : kCredits) {
    CHECK_EQ(credits_of(code), credits);
    CHECK_EQ(credit_code(credits), code);
    if (code > 0) CHECK_EQ(credit_code(credits - 1), code - 1);
    ++code;
  }
  CHECK_EQ(credit_code(1'000'000), 30);
}

TEST(timer_codes_match_the_standard) {
  constexpr std::array<int, 32> kMicroseconds = {
      655360, 10,    20,    30,    40,    60,     80,     120,    160,    240,   320,
      480,    640,   960,   1280,  1920,  2560,   3840,   5120,   7680,   10240, 15360,
      20480,  30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520};
  for (uint8_t code = 0; const int wait : kMicroseconds) {
    CHECK_EQ(rnr_wait(code++), microseconds(wait));
  }
  CHECK_EQ(timeout_of(14), Duration(67'108'864));
}

}  // namespace uroce::wire
