// A ring of completions, with the engine as its producer and one poller at a time.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <bit>

#include "roce/base/spin_lock.h"
#include "roce/base/time.h"
#include "roce/wire/ids.h"

namespace uroce::roce {

struct Completion {
  ibv_wc wc;
  Time time;
  /// The 802.1Q control word of a received message.
  uint16_t vlan;
};

class CompletionQueue {
 public:
  enum class Arming : uint8_t { off, solicited, next };

  static constexpr size_t memory_size(uint32_t capacity) {
    return std::bit_ceil(capacity) * sizeof(Completion);
  }

  /// Moves into the caller's `memory`, with the entries that it holds. Needs both ends to stand
  /// still.
  void reshape(uint32_t capacity, uint8_t* memory);

  [[nodiscard]] uint32_t size() const {
    return tail_.load(std::memory_order_acquire) - head_.load(std::memory_order_acquire);
  }

  // The poller's side.
  [[nodiscard]] const Completion& peek(uint32_t position) const {
    return at(head_.load(std::memory_order_relaxed) + position);
  }
  void pop(uint32_t count) {
    head_.store(head_.load(std::memory_order_relaxed) + count, std::memory_order_release);
  }
  /// Takes out the entries of a QP that makes no more.
  void purge(QpNumber qp);

  // The engine's side.
  /// Where the next entry goes; null if there is no room.
  [[nodiscard]] Completion* next_slot() {
    return size() == capacity_ || overrun ? nullptr : &at(tail_.load(std::memory_order_relaxed));
  }
  void push() { tail_.store(tail_.load(std::memory_order_relaxed) + 1, std::memory_order_release); }

  /// Engaged once more than one engine feeds the CQ.
  SpinLock engines_lock;
  Arming arming = Arming::off;
  bool ignores_overrun = false;
  /// An overrun CQ gives up what it holds and takes no more.
  bool overrun = false;

 private:
  [[nodiscard]] Completion& at(uint32_t index) const { return slots_[index & mask_]; }

  Completion* slots_ = nullptr;
  uint32_t mask_ = 0;
  uint32_t capacity_ = 0;
  std::atomic<uint32_t> head_ = 0;
  std::atomic<uint32_t> tail_ = 0;
};

}  // namespace uroce::roce
