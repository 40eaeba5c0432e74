// The constants of CRC by carry-less multiplication, worked out by the compiler.
//
// A CRC is the message, read as a polynomial, times x^32, modulo P. That is linear: eight bytes
// that start d bytes before the end add their own value times a weight that depends on d alone.
// The weight is x^(8d - 33) mod P, where -33 makes up for the width of the eight bytes (-64), the
// CRC's own x^32, and the one place by which a product of reflected values is off (-1).
#pragma once

#include "roce/wire/icrc/kernel.h"

namespace uroce::wire::icrc_detail {

inline constexpr size_t kMaxDistance = 520;

/// Laid out so that one vector load gives the weights of eight consecutive words.
class Weights {
 public:
  constexpr Weights() {
    uint32_t weight = over_x(kOne, 33);
    for (size_t distance = 0; distance <= kMaxDistance; ++distance) {
      table_[slot(distance)] = weight;
      weight = times_x(weight, 8);
    }
  }

  /// The weights for `distance`, `distance` - 8, and so on; zero past the end of the message.
  [[nodiscard]] const uint64_t* from(size_t distance) const { return &table_[slot(distance)]; }

 private:
  static constexpr uint32_t kOne = 1U << 31;
  static constexpr size_t kRowSize = kMaxDistance / 8 + 8;

  static constexpr size_t slot(size_t distance) {
    return distance % 8 * kRowSize + (kMaxDistance / 8 - distance / 8);
  }

  static constexpr uint32_t over_x(uint32_t value, int times) {
    while (times-- > 0) value = (value & kOne) != 0 ? ((value ^ kPolynomial) << 1) | 1 : value << 1;
    return value;
  }

  std::array<uint64_t, 8 * kRowSize> table_{};
};

inline constexpr Weights kWeights;

/// P with its x^32 term, and x^95 / P: the pair that Barrett's reduction needs for 96 bits.
inline constexpr uint64_t kWholePolynomial = (uint64_t{kPolynomial} << 1) | 1;
inline constexpr uint64_t kReciprocal = [] {
  uint64_t quotient = 0;
  for (int bit = 0; bit < 64; ++bit) quotient |= uint64_t{times_x(1, bit) & 1} << bit;
  return quotient;
}();

}  // namespace uroce::wire::icrc_detail
