#include "roce/resource/completion_queue.h"

namespace uroce::roce {

void CompletionQueue::reshape(uint32_t capacity, uint8_t* memory) {
  auto* slots = reinterpret_cast<Completion*>(memory);
  const uint32_t mask = std::bit_ceil(capacity) - 1;
  for (uint32_t i = head_; i != filled_; ++i) slots[i & mask] = at(i);
  const bool has_overrun = slots_ != nullptr && capacity_ == 0;
  slots_ = slots;
  mask_ = mask;
  capacity_ = has_overrun ? 0 : capacity;
}

// Closes the gaps towards the tail, so that the engine can go on pushing meanwhile.
void CompletionQueue::purge(QpNumber qp) {
  const uint32_t head = head_;
  uint32_t kept = tail_;
  for (uint32_t i = kept; i-- != head;) {
    if (at(i).wc.qp_num != value_of(qp)) at(--kept) = at(i);
  }
  head_ = kept;
}

void CompletionQueue::purge_unpublished(QpNumber qp) {
  uint32_t kept = tail_;
  for (uint32_t i = kept; i != filled_; ++i) {
    if (at(i).wc.qp_num != value_of(qp)) at(kept++) = at(i);
  }
  filled_ = kept;
}

uint32_t CompletionQueue::release_entries_of(uint8_t engine) {
  uint32_t end = tail_.load(std::memory_order_relaxed);
  for (uint32_t i = end; i != filled_; ++i) {
    if (at(i).writer == engine) at(i).writer = kPublished;
    if (i == end && at(i).writer == kPublished) ++end;
  }
  return end;
}

bool CompletionQueue::disarm_if_awaited(uint32_t from, uint32_t to) {
  for (uint32_t i = from; i != to; ++i) {
    if (arming == Arming::next || at(i).solicited || at(i).wc.status != IBV_WC_SUCCESS) {
      arming = Arming::off;
      return true;
    }
  }
  return false;
}

}  // namespace uroce::roce
