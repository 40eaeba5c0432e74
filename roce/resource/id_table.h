// Hands out 24-bit numbers, and finds the object behind one in two loads.
#pragma once

#include <array>
#include <bitset>
#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "roce/base/random.h"
#include "roce/wire/ids.h"

namespace uroce::roce {

struct IdPolicy {
  uint64_t seed = 0;
  /// Count up from the smallest number instead of drawing at random.
  bool predictable = false;
};

/// Numbers come in blocks of 256, drawn at random so that a stale or guessed one rarely names
/// anything. A freed number rests behind at least half a block of others.
class IdPool {
 public:
  static constexpr uint32_t kBlockSize = 256;
  static constexpr uint32_t kBlockCount = (kMask24 + 1) / kBlockSize;

  /// It gives out no number below `smallest`, and never 0xFFFFFF.
  IdPool(IdPolicy policy, uint32_t smallest);

  /// For numbers that other pools draw on too: `claim` takes a block's index, and says whether we
  /// may have it. The blocks that we have so far give no more numbers.
  void share(std::function<bool(uint32_t)> claim);

  uint32_t add(void* object);
  /// False if the number is taken.
  bool add_as(uint32_t id, void* object);
  void remove(uint32_t id) noexcept;

  [[nodiscard]] void* find(uint32_t id) const {
    const Block* block = directory_[(id & kMask24) / kBlockSize];
    return block == nullptr ? nullptr : block->objects[id % kBlockSize];
  }

  /// A byte that outlives the number's uses, for the tag of a key.
  uint8_t& generation(uint32_t id) { return block_of(id).generations[id % kBlockSize]; }

 private:
  struct Block {
    std::array<void*, kBlockSize> objects{};
    std::array<uint32_t, kBlockSize> next_free{};
    std::array<uint8_t, kBlockSize> generations{};
    std::bitset<kBlockSize> queued;
    bool is_ours = true;
  };

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  Block& block_of(uint32_t id) { return *directory_[id / kBlockSize]; }
  void add_any_block();
  /// False if another pool has it.
  bool add_block(uint32_t index);
  void enqueue(uint32_t id);
  uint32_t dequeue();

  /// From calloc, so that only its pages in use take memory.
  std::unique_ptr<Block*[], Free> directory_;  // NOLINT(*-avoid-c-arrays)
  std::vector<std::unique_ptr<Block>> blocks_;
  uint32_t oldest_free_ = 0;
  uint32_t newest_free_ = 0;
  uint32_t free_count_ = 0;
  uint32_t smallest_;
  uint32_t last_drawn_block_ = 0;
  bool predictable_;
  Random random_;
  std::function<bool(uint32_t)> claim_;
};

template <class T>
class IdTable : private IdPool {
 public:
  using IdPool::generation;
  using IdPool::IdPool;
  using IdPool::remove;
  using IdPool::share;

  uint32_t add(T& object) { return IdPool::add(&object); }
  bool add_as(uint32_t id, T& object) { return IdPool::add_as(id, &object); }
  [[nodiscard]] T* find(uint32_t id) const { return static_cast<T*>(IdPool::find(id)); }
};

}  // namespace uroce::roce
