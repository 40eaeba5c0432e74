// The one source of every choice in a run.
#pragma once

#include <initializer_list>

#include "roce/base/random.h"

namespace uroce::sim {

/// Never roll in two arguments of one call: compilers differ on their order.
class Dice : public Random {
 public:
  using Random::Random;

  /// Both ends included.
  uint32_t between(uint32_t low, uint32_t high) { return low + below(high - low + 1); }
  bool one_in(uint32_t count) { return below(count) == 0; }
  uint32_t word() { return static_cast<uint32_t>(next()); }
  size_t index(size_t size) { return below(static_cast<uint32_t>(size)); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[index(choices.size())];
  }
};

}  // namespace uroce::sim
