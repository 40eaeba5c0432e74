// Hands out the indexes of keys and the numbers of XRC SRQs, and finds the object behind one.
#pragma once

#include <functional>

#include "roce/base/permutation.h"
#include "roce/resource/id_map.h"
#include "roce/wire/ids.h"

namespace uroce::roce {

struct IdPolicy {
  /// Each call gives a secret that tells nothing about the others.
  std::function<uint64_t()> new_secret;
  /// Count up from the smallest number, and keep numbers small by reusing them early.
  bool predictable = false;
};

/// Goes round all 24-bit numbers in a secret order, and skips those in use. A freed number is not
/// given out again for at least half a lap. With predictable ids the order is the natural one, and
/// a lap is only as long as the numbers in use require.
class IdCycle {
 public:
  /// It gives out no number below `smallest`, and never 0xFFFFFF.
  IdCycle(const IdPolicy& policy, uint32_t smallest);

  /// Starts on another secret order.
  void reorder(const IdPolicy& policy);

  /// The next number that is not in `map` and that `accept` agrees to. Throws Error if none is.
  uint32_t next(IdMap& map, const std::function<bool(uint32_t)>& accept = nullptr);
  /// Takes `id` out of `map`. If the cycle would reach it too soon, it stays there with no object
  /// until the cycle has passed it.
  void release(IdMap& map, uint32_t id) const noexcept;

  /// A byte for the number that next() has just given. It is secret, and differs in each of 256
  /// laps.
  [[nodiscard]] uint8_t tag_of(uint32_t id) const;

 private:
  static constexpr uint32_t kAllNumbers = kMask24 + 1;
  static constexpr uint32_t kShortestLap = 256;

  uint32_t smallest_;
  bool is_predictable_;
  Permutation order_;
  uint32_t lap_length_;
  uint32_t position_ = 0;
  uint32_t laps_ = 0;
};

template <class T>
class IdTable {
 public:
  IdTable(const IdPolicy& policy, uint32_t smallest) : cycle_(policy, smallest) {}

  uint32_t add(T& object) {
    const uint32_t id = cycle_.next(map_);
    map_.put({.id = id, .object = &object});
    return id;
  }

  /// False if the number is taken.
  bool add_as(uint32_t id, T& object) {
    if (find(id) != nullptr) return false;
    map_.put({.id = id, .object = &object});
    return true;
  }

  void remove(uint32_t id) noexcept { cycle_.release(map_, id); }

  [[nodiscard]] T* find(uint32_t id) const { return static_cast<T*>(map_.find(id)); }

  // As in IdCycle.
  [[nodiscard]] uint8_t tag_of(uint32_t id) const { return cycle_.tag_of(id); }
  void reorder(const IdPolicy& policy) { cycle_.reorder(policy); }

 private:
  IdMap map_;
  IdCycle cycle_;
};

}  // namespace uroce::roce
