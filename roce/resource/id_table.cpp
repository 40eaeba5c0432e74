#include "roce/resource/id_table.h"

#include <numeric>

#include "roce/base/error.h"

namespace uroce::roce {

IdPool::IdPool(IdPolicy policy, uint32_t smallest)
    : directory_(static_cast<Block**>(std::calloc(kBlockCount, sizeof(void*)))),
      smallest_(smallest),
      predictable_(policy.predictable),
      random_(policy.seed) {
  if (!directory_) throw std::bad_alloc();
}

void IdPool::share(std::function<bool(uint32_t)> claim) {
  claim_ = std::move(claim);
  for (const auto& block : blocks_) block->is_ours = false;
  free_count_ = 0;
}

uint32_t IdPool::add(void* object) {
  for (;;) {
    if (free_count_ <= kBlockSize / 2 && blocks_.size() < kBlockCount) add_any_block();
    if (free_count_ == 0) refuse(ENOMEM, "all 24-bit numbers are in use");
    // add_as() leaves the numbers that it takes in the queue.
    if (const uint32_t id = dequeue(); add_as(id, object)) return id;
  }
}

bool IdPool::add_as(uint32_t id, void* object) {
  if (directory_[id / kBlockSize] == nullptr && !add_block(id / kBlockSize)) return false;
  void*& slot = block_of(id).objects[id % kBlockSize];
  if (slot != nullptr || !block_of(id).is_ours) return false;
  slot = object;
  return true;
}

void IdPool::remove(uint32_t id) noexcept {
  block_of(id).objects[id % kBlockSize] = nullptr;
  enqueue(id);
}

void IdPool::add_any_block() {
  const uint32_t first = predictable_ ? last_drawn_block_ : random_.below(kBlockCount);
  for (uint32_t step = 0; step < kBlockCount; ++step) {
    last_drawn_block_ = (first + step) % kBlockCount;
    if (directory_[last_drawn_block_] == nullptr && add_block(last_drawn_block_)) return;
  }
}

bool IdPool::add_block(uint32_t index) {
  if (claim_ && !claim_(index)) return false;
  Block& block = *blocks_.emplace_back(std::make_unique<Block>());
  directory_[index] = &block;
  std::array<uint32_t, kBlockSize> ids{};
  std::iota(ids.begin(), ids.end(), index * kBlockSize);
  for (uint32_t i = 0; i < kBlockSize && !predictable_; ++i) {
    std::swap(ids[i], ids[random_.below(i + 1)]);
    block.generations[i] = static_cast<uint8_t>(random_.next());
  }
  for (const uint32_t id : ids) enqueue(id);
  return true;
}

void IdPool::enqueue(uint32_t id) {
  // A block that add_as() opened far away must not supply numbers that were promised to be small.
  const bool out_of_turn = predictable_ && id / kBlockSize > last_drawn_block_;
  Block& block = block_of(id);
  if (id < smallest_ || id == kMask24 || out_of_turn || block.queued[id % kBlockSize]) return;
  if (!block.is_ours) return;
  block.queued[id % kBlockSize] = true;
  if (free_count_++ == 0) {
    oldest_free_ = id;
  } else {
    block_of(newest_free_).next_free[newest_free_ % kBlockSize] = id;
  }
  newest_free_ = id;
}

uint32_t IdPool::dequeue() {
  const uint32_t id = oldest_free_;
  Block& block = block_of(id);
  block.queued[id % kBlockSize] = false;
  oldest_free_ = block.next_free[id % kBlockSize];
  --free_count_;
  return id;
}

}  // namespace uroce::roce
