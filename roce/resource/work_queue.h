// A ring of work requests, with one poster at a time and the engine as its consumer.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>

#include "roce/resource/work_request.h"

namespace uroce::roce {

struct QueueShape {
  uint32_t depth = 0;
  uint32_t sges = 0;
  uint32_t inline_bytes = 0;
};

/// Indices run freely and wrap at 32 bits. The memory is the caller's.
template <class Request>
class WorkQueue {
 public:
  /// A loop that keeps a copy need not load it again after each store.
  struct Slots {
    uint8_t* memory = nullptr;
    uint32_t mask = 0;
    uint32_t stride = 0;

    Request& operator[](uint32_t index) const {
      return *reinterpret_cast<Request*>(memory + size_t{(index & mask) * stride});
    }
  };

  static constexpr size_t slot_size(const QueueShape& shape) {
    const size_t room = std::max<size_t>(shape.sges * sizeof(ibv_sge), shape.inline_bytes);
    return sizeof(Request) + (room + 15) / 16 * 16;
  }
  static constexpr size_t memory_size(const QueueShape& shape) {
    return shape.depth == 0 ? 0 : std::bit_ceil(shape.depth) * slot_size(shape);
  }

  /// Moves into `memory`, with the requests that it holds. Needs both ends to stand still.
  void reshape(const QueueShape& shape, uint8_t* memory) {
    const Slots slots{memory, std::bit_ceil(shape.depth) - 1,
                      static_cast<uint32_t>(slot_size(shape))};
    for (uint32_t i = head(); i != tail(); ++i) std::memcpy(&slots[i], &at(i), slots.stride);
    memory_ = memory;
    stride_ = static_cast<uint16_t>(slots.stride);
    mask_ = static_cast<uint16_t>(slots.mask);
    depth_ = static_cast<uint16_t>(shape.depth);
    sges_ = static_cast<uint16_t>(shape.sges);
  }

  [[nodiscard]] uint32_t depth() const { return depth_; }
  [[nodiscard]] uint32_t max_sges() const { return sges_; }

  [[nodiscard]] Slots slots() const { return {memory_, mask_, stride_}; }
  [[nodiscard]] Request& at(uint32_t index) const { return slots()[index]; }
  [[nodiscard]] uint32_t head() const { return head_.load(std::memory_order_acquire); }
  [[nodiscard]] uint32_t tail() const { return tail_.load(); }
  [[nodiscard]] uint32_t size() const { return tail() - head(); }
  [[nodiscard]] bool empty() const { return size() == 0; }

  // The poster's side.
  [[nodiscard]] bool has_room_for(uint32_t index) const { return index - head() < depth_; }
  void publish(uint32_t tail) { tail_.store(tail, std::memory_order_release); }
  /// As publish(), and the poster's next load cannot pass it.
  void publish_and_fence(uint32_t tail) { tail_.store(tail); }

  // The engine's side.
  [[nodiscard]] Request& front() const { return at(head()); }
  [[nodiscard]] Request* front_or_null() const {
    const uint32_t index = head();
    return index == tail() ? nullptr : &at(index);
  }
  /// Fetches the requests from `first` up to `end` into the cache, or as many as one turn takes.
  void prefetch(uint32_t first, uint32_t end) const {
    constexpr uint32_t kMost = 16;
    for (uint32_t count = std::min(end - first, kMost); count != 0; --count) {
      const Request& request = at(first++);
      __builtin_prefetch(&request, 1);
      __builtin_prefetch(&request + 1);
    }
  }
  void pop_before(uint32_t index) { head_.store(index, std::memory_order_release); }
  void pop() { pop_before(head() + 1); }
  void clear() { pop_before(tail()); }

 private:
  uint8_t* memory_ = nullptr;
  std::atomic<uint32_t> head_ = 0;
  std::atomic<uint32_t> tail_ = 0;
  uint16_t stride_ = 0;
  uint16_t mask_ = 0;
  uint16_t depth_ = 0;
  uint16_t sges_ = 0;
};

using SendQueue = WorkQueue<SendRequest>;
using ReceiveQueue = WorkQueue<ReceiveRequest>;

class CompletionQueue;

struct SharedReceiveQueue {
  ReceiveQueue queue;
  /// Held while an engine takes a receive.
  SpinLock engines_lock;
  Serial pd{};
  /// The limit event is armed while this is not 0.
  uint32_t limit = 0;

  // An XRC SRQ has a number of its own, and completes its receives itself.
  uint32_t number = 0;
  Serial serial{};
  Serial xrc_domain{};
  CompletionQueue* cq = nullptr;
};

}  // namespace uroce::roce
