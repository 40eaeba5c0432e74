#include "pmd/udp/icrc_change.h"

#include "roce/wire/headers.h"
#include "roce/wire/inet.h"

namespace uroce::udp {
namespace {

// Values are polynomials modulo CRC-32's, reflected: bit 0 holds the highest power. A word that has
// n words from its own start to the ICRC adds its value times x^(32 n) to the ICRC.
constexpr uint32_t kCrcPolynomial = 0xEDB88320;
constexpr uint32_t kOne = 1U << 31;
constexpr size_t kIdOffset = offsetof(wire::Ipv4, id);

uint32_t times_x(uint32_t value) { return value >> 1 ^ (value & 1) * kCrcPolynomial; }

uint32_t over_x(uint32_t value) {
  return (value & kOne) != 0 ? (value ^ kCrcPolynomial) << 1 | 1 : value << 1;
}

uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= (a >> 31) * b;
  return product;
}

using Powers = std::array<uint32_t, wire::kMaxFrameSize / 4>;

/// Item n is `step` applied 32 n times to 1.
template <uint32_t (*kStep)(uint32_t)>
const Powers& powers() {
  static const Powers table = [] {
    uint32_t word = kOne;
    for (int bit = 0; bit < 32; ++bit) word = kStep(word);
    Powers made{kOne};
    for (size_t n = 1; n < made.size(); ++n) made[n] = multiply(made[n - 1], word);
    return made;
  }();
  return table;
}

size_t words_to_icrc(size_t offset, size_t size) { return (size - wire::kIcrcSize - offset) / 4; }

}  // namespace

uint32_t icrc_change(uint16_t flipped, size_t offset, size_t size) {
  return multiply(__builtin_bswap16(flipped), powers<times_x>()[words_to_icrc(offset, size)]);
}

void SegmentIdChanges::compute(size_t size) {
  size_ = size;
  for (size_t bit = 1; bit < changes_.size(); bit *= 2) {
    const uint32_t change = icrc_change(static_cast<uint16_t>(bit), kIdOffset, size);
    for (size_t low = 0; low < bit; ++low) changes_[bit + low] = change ^ changes_[low];
  }
}

Syndrome::Syndrome(uint32_t icrc_difference, size_t size)
    : word_(multiply(icrc_difference, powers<over_x>()[words_to_icrc(kIdOffset, size)])) {}

std::optional<uint16_t> Syndrome::id() const {
  if (rest() != 0) return std::nullopt;
  return __builtin_bswap16(static_cast<uint16_t>(word_));
}

}  // namespace uroce::udp
