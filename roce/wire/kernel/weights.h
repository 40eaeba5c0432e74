// The constants of CRC by carry-less multiplication, worked out by the compiler.
//
// A CRC is the message, read as a polynomial, times x^32, modulo P. That is linear: eight bytes
// that start d bytes before the end add their own value times a weight that depends on d alone.
// The weight is x^(8d - 33) mod P, where -33 makes up for the width of the eight bytes (-64), the
// CRC's own x^32, and the one place by which a product of reflected values is off (-1).
#pragma once

#include "roce/wire/kernel/masks.h"

namespace uroce::wire::kernel {

inline constexpr size_t kMaxDistance = 520;

/// The weights of eight consecutive words. Those past the end of the message are zero.
struct alignas(64) Weights {
  std::array<uint64_t, 8> of_word;
};

/// By the first word's distance. Each weight is there eight times, so that one shift finds the
/// weights of a whole cache line of the message.
[[gnu::visibility("hidden")]] inline constexpr auto kWeights = [] {
  constexpr uint32_t kOne = 1U << 31;
  uint32_t weight = kOne;
  for (int i = 0; i < 33; ++i) {
    weight = (weight & kOne) != 0 ? ((weight ^ kPolynomial) << 1) | 1 : weight << 1;
  }
  std::array<Weights, kMaxDistance + 1> table{};
  for (size_t distance = 0; distance <= kMaxDistance; ++distance) {
    for (size_t word = 0; word < 8 && distance + 8 * word <= kMaxDistance; ++word) {
      table[distance + 8 * word].of_word[word] = weight;
    }
    weight = times_x(weight, 8);
  }
  return table;
}();

/// P with its x^32 term, and x^95 / P: the pair that Barrett's reduction needs for 96 bits.
inline constexpr uint64_t kWholePolynomial = (uint64_t{kPolynomial} << 1) | 1;
inline constexpr uint64_t kReciprocal = [] {
  uint64_t quotient = 0;
  for (int bit = 0; bit < 64; ++bit) quotient |= uint64_t{times_x(1, bit) & 1} << bit;
  return quotient;
}();

}  // namespace uroce::wire::kernel
