// Randomness that nobody else can guess.
#pragma once

#include <cstdint>
#include <random>

namespace uroce {

/// Never 0, so that 0 can stand for none.
inline uint64_t draw_secret() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace uroce
