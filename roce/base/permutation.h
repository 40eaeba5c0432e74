// A secret permutation of the numbers of a given width. Applied to a counter, it gives numbers that
// look random and do not repeat until the counter wraps.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "roce/base/random.h"

namespace uroce {

/// A Feistel network of eight rounds. It keeps a number from giving away the others, and is no
/// cipher for data.
class Permutation {
 public:
  using RoundKeys = std::array<uint32_t, 8>;

  /// The constants of a round, for whoever computes it elsewhere.
  static constexpr uint32_t kFirstMultiplier = 0x9E3779B1;
  static constexpr uint32_t kFirstShift = 15;
  static constexpr uint32_t kSecondMultiplier = 0x85EBCA6B;
  static constexpr uint32_t kSecondShift = 16;

  /// Maps each number to itself.
  Permutation() = default;

  /// `bits` is even, and 32 at most.
  Permutation(int bits, uint64_t secret) : half_bits_(bits / 2), half_mask_((1U << bits / 2) - 1) {
    Random expansion(secret);
    for (uint32_t& key : keys_) key = static_cast<uint32_t>(expansion.next() >> 32);
  }

  [[nodiscard]] uint32_t forward(uint32_t number) const {
    uint32_t high = number >> half_bits_;
    uint32_t low = number & half_mask_;
    for (size_t round = 0; round < keys_.size(); round += 2) {
      high ^= mix(low, keys_[round]);
      low ^= mix(high, keys_[round + 1]);
    }
    return high << half_bits_ | low;
  }

  [[nodiscard]] uint32_t inverse(uint32_t number) const {
    uint32_t high = number >> half_bits_;
    uint32_t low = number & half_mask_;
    for (size_t round = keys_.size(); round > 0; round -= 2) {
      low ^= mix(high, keys_[round - 1]);
      high ^= mix(low, keys_[round - 2]);
    }
    return high << half_bits_ | low;
  }

  [[nodiscard]] const RoundKeys& keys() const { return keys_; }
  [[nodiscard]] int half_bits() const { return half_bits_; }

 private:
  [[nodiscard]] uint32_t mix(uint32_t half, uint32_t key) const {
    const uint32_t product = (half ^ key) * kFirstMultiplier;
    return ((product ^ product >> kFirstShift) * kSecondMultiplier) >> kSecondShift & half_mask_;
  }

  int half_bits_ = 0;
  uint32_t half_mask_ = 0;
  RoundKeys keys_{};
};

}  // namespace uroce
