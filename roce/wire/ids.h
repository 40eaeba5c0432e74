// The numbers that packets carry, each a type of its own.
#pragma once

#include <algorithm>
#include <cstdint>

namespace uroce {

inline constexpr uint32_t kMask24 = 0xFFFFFF;

enum class QpNumber : uint32_t {};
inline constexpr QpNumber kManagementQp{1};
inline constexpr QpNumber kMulticastQp{kMask24};

/// An L_Key or R_Key: a 24-bit index above an 8-bit tag that changes with each use of the index.
enum class MemoryKey : uint32_t {};

constexpr uint32_t value_of(QpNumber number) { return static_cast<uint32_t>(number); }
constexpr uint32_t value_of(MemoryKey key) { return static_cast<uint32_t>(key); }
constexpr uint32_t index_of(MemoryKey key) { return value_of(key) >> 8; }

/// A packet sequence number. It wraps at 24 bits, so it has distances but no order.
class Psn {
 public:
  /// The most that may be outstanding: further back, a duplicate would look like a gap.
  static constexpr uint32_t kHalfSpace = 1U << 23;

  constexpr Psn() = default;
  constexpr explicit Psn(uint32_t value) : value_(value << kShift) {}

  [[nodiscard]] constexpr uint32_t value() const { return value_ >> kShift; }

  /// How many steps forward from `earlier` lead here.
  [[nodiscard]] constexpr uint32_t since(Psn earlier) const {
    const uint32_t difference = value_ - earlier.value_;
    // Knowing this, the compiler drops the shifts where a distance is compared or added to a PSN.
    if (difference % (1U << kShift) != 0) __builtin_unreachable();
    return difference >> kShift;
  }

  /// The shorter way round from `other`: negative if this one is behind it.
  constexpr int32_t operator-(Psn other) const {
    return static_cast<int32_t>(value_ - other.value_) >> kShift;
  }

  constexpr Psn operator+(uint32_t count) const { return Psn(*this) += count; }
  constexpr Psn& operator+=(uint32_t count) {
    value_ += count << kShift;
    return *this;
  }
  [[nodiscard]] constexpr Psn previous() const { return *this + kMask24; }
  constexpr bool operator==(const Psn&) const = default;

 private:
  /// The PSN lies in the top bits, where it wraps without a mask.
  static constexpr int kShift = 8;

  uint32_t value_ = 0;
};

struct PsnRange {
  Psn first;
  uint32_t count = 0;

  [[nodiscard]] constexpr Psn end() const { return first + count; }
  /// The part of it from `psn` on.
  [[nodiscard]] constexpr PsnRange from(Psn psn) const {
    const uint32_t skipped = before(psn).count;
    return {first + skipped, count - skipped};
  }
  [[nodiscard]] constexpr PsnRange before(Psn psn) const {
    return {first, std::min(count, static_cast<uint32_t>(std::max(psn - first, 0)))};
  }
};

}  // namespace uroce
