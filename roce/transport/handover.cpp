#include "roce/transport/handover.h"

namespace uroce::roce {

bool HandoverRing::push(const wire::RxFrame& frame) {
  const uint32_t tail = tail_.load(std::memory_order_relaxed);
  const uint32_t free = kSize - (tail - head_.load(std::memory_order_acquire));
  if (frame.size > wire::kMaxFrameSize || room_for(frame) > free) return false;
  uint8_t* record = &(*storage_)[tail % kSize];
  wire::RxFrame copy = frame;
  copy.data = record + sizeof copy;
  std::memcpy(store(record, copy), frame.data, frame.size);
  tail_.store(tail + room_for(frame), std::memory_order_release);
  return true;
}

std::span<const wire::RxFrame> HandoverRing::take(std::span<wire::RxFrame> burst) {
  if (head_.load(std::memory_order_relaxed) != taken_) {
    head_.store(taken_, std::memory_order_release);
  }
  const uint32_t tail = tail_.load(std::memory_order_acquire);
  size_t count = 0;
  for (; count < burst.size() && taken_ != tail; ++count) {
    burst[count] = load<wire::RxFrame>(&(*storage_)[taken_ % kSize]);
    taken_ += room_for(burst[count]);
  }
  return burst.first(count);
}

}  // namespace uroce::roce
