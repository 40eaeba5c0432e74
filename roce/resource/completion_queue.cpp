#include "roce/resource/completion_queue.h"

namespace uroce::roce {

void CompletionQueue::reshape(uint32_t capacity, uint8_t* memory) {
  auto* slots = reinterpret_cast<Completion*>(memory);
  const uint32_t mask = std::bit_ceil(capacity) - 1;
  for (uint32_t i = head_; i != tail_; ++i) slots[i & mask] = at(i);
  slots_ = slots;
  mask_ = mask;
  capacity_ = capacity;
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

}  // namespace uroce::roce
