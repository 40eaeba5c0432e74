// A fuzzer's bytes, read as a series of choices. Past their end each choice is zero.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "roce/base/bytes.h"
#include "roce/base/time.h"

namespace uroce::fuzz {

class Input {
 public:
  explicit Input(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  /// Fewer at the end.
  Bytes take(size_t size) {
    const Bytes taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <std::unsigned_integral T = uint8_t>
  T number() {
    uint64_t value = 0;
    for (const uint8_t byte : take(sizeof(T))) value = value << 8 | byte;
    return static_cast<T>(value);
  }

  uint32_t below(uint32_t bound) { return (bound <= 256 ? number() : number<uint16_t>()) % bound; }
  bool one_in(uint32_t count) { return below(count) == count - 1; }
  bool flag() { return one_in(2); }

  template <class T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }
  auto& pick(auto& values) { return values[below(std::size(values))]; }

  /// Mostly `usual` itself, at times a neighbour of it, and rarely anything.
  template <std::unsigned_integral T>
  T around(T usual) {
    const uint8_t choice = number();
    if (choice >= 248) return number<T>();
    return choice >= 224 ? static_cast<T>(usual + choice - 236) : usual;
  }

  /// A power of two, from 256 ns up to 2^`most_bits` ns.
  Duration duration(uint32_t most_bits) { return Duration(int64_t{256} << below(most_bits - 7)); }

  /// Changes up to three of the first `reach` bytes.
  void spoil(MutableBytes bytes, size_t reach = 256) {
    for (uint32_t left = 1 + below(3); left > 0 && !bytes.empty(); --left) {
      const size_t at = below(std::min(reach, bytes.size()));
      bytes[at] = number();
    }
  }

 private:
  Bytes rest_;
};

}  // namespace uroce::fuzz
