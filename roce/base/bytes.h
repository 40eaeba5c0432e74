// Byte ranges, and integers as the wire holds them.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace uroce {

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

template <class T>
[[nodiscard]] T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

/// Returns the address just past what it wrote.
template <class T>
uint8_t* store(uint8_t* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}

/// An unaligned big-endian integer, so that a struct of them needs no packing.
template <std::unsigned_integral T>
class BigEndian {
 public:
  constexpr BigEndian() = default;
  // NOLINTNEXTLINE(*-explicit-constructor): it stands in for the integer
  constexpr BigEndian(T value) : bytes_(std::bit_cast<Storage>(swapped(value))) {}
  // NOLINTNEXTLINE(*-explicit-constructor): it stands in for the integer
  constexpr operator T() const { return swapped(std::bit_cast<T>(bytes_)); }

 private:
  using Storage = std::array<uint8_t, sizeof(T)>;

  static constexpr T swapped(T value) {
    if constexpr (std::endian::native == std::endian::big) return value;
    if constexpr (sizeof(T) == 2) return __builtin_bswap16(value);
    if constexpr (sizeof(T) == 4) return __builtin_bswap32(value);
    if constexpr (sizeof(T) == 8) return __builtin_bswap64(value);
  }

  Storage bytes_{};
};

/// The integer as a load from the wire gives it, so that a field is compared without a byte swap.
template <class T>
constexpr T raw(BigEndian<T> value) {
  return std::bit_cast<T>(value);
}

using Be16 = BigEndian<uint16_t>;
using Be32 = BigEndian<uint32_t>;
using Be64 = BigEndian<uint64_t>;

}  // namespace uroce
