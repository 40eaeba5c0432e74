// A ring of completions, with the engine as its producer and one poller at a time.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "roce/base/branch.h"
#include "roce/base/spin_lock.h"
#include "roce/base/time.h"
#include "roce/wire/ids.h"

namespace uroce::roce {

/// Of one device. All of them may feed one CQ.
inline constexpr size_t kMaxEngines = 32;

struct Completion {
  ibv_wc wc;
  Time time;
  /// The 802.1Q control word of a received message.
  uint16_t vlan;
  bool solicited;
  /// The engine that wrote the entry, until that engine has published it.
  uint8_t writer;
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
  /// Moves the oldest entries to `to`, and returns how many.
  uint32_t take(std::span<ibv_wc> to) {
    const uint32_t head = head_.load(std::memory_order_relaxed);
    const auto count = static_cast<uint32_t>(
        std::min<size_t>(tail_.load(std::memory_order_acquire) - head, to.size()));
    for (uint32_t i = 0; i < count; ++i) to[i] = at(head + i).wc;
    head_.store(head + count, std::memory_order_release);
    return count;
  }
  /// Takes out the entries of a QP that makes no more.
  void purge(QpNumber qp);

  // The engines' side, under `engines_lock`. The poller sees an entry once it is published.
  /// The next entry, zeroed for the engine to fill; null if there is no room.
  [[nodiscard]] Completion* append(uint8_t engine) {
    const uint32_t head = head_.load(std::memory_order_acquire);
    if (seldom(filled_ - head >= capacity_)) return nullptr;
    Completion& entry = at(filled_++);
    std::memset(static_cast<void*>(&entry), 0, sizeof entry);
    entry.writer = engine;
    return &entry;
  }
  /// With the entries that are not yet published.
  [[nodiscard]] uint32_t entries_in_use() const { return filled_ - head_; }
  /// As purge(), for those entries. All engines must stand still.
  void purge_unpublished(QpNumber qp);
  /// The CQ's entries can still be polled, but it takes no more. False if it had overrun already.
  bool mark_overrun() { return std::exchange(capacity_, 0) != 0; }
  /// True if the engine had no unpublished entry before. It needs no lock.
  bool note_unpublished(uint8_t engine) {
    if (usually(has_unpublished_[engine])) return false;
    return has_unpublished_[engine] = true;
  }
  /// Publishes the engine's entries, up to the first that another engine has yet to publish.
  /// Returns whether one of them is what the CQ was armed for, and then disarms the CQ.
  bool publish(uint8_t engine) {
    const uint32_t from = tail_.load(std::memory_order_relaxed);
    has_unpublished_[engine] = false;
    const uint32_t to = engines_lock.enabled() ? release_entries_of(engine) : filled_;
    const bool fires = arming != Arming::off && disarm_if_awaited(from, to);
    tail_.store(to, std::memory_order_release);
    return fires;
  }
  /// As publish(), unless the CQ is armed or needs its lock.
  bool try_publish(uint8_t engine) {
    if (seldom(engines_lock.enabled() || arming != Arming::off)) return false;
    has_unpublished_[engine] = false;
    tail_.store(filled_, std::memory_order_release);
    return true;
  }

  /// Enabled once more than one engine feeds the CQ.
  SpinLock engines_lock;
  Arming arming = Arming::off;
  bool ignores_overrun = false;

 private:
  static constexpr uint8_t kPublished = 0xFF;

  /// Returns where the entries that may be published end.
  uint32_t release_entries_of(uint8_t engine);
  bool disarm_if_awaited(uint32_t from, uint32_t to);
  [[nodiscard]] Completion& at(uint32_t index) const { return slots_[index & mask_]; }

  Completion* slots_ = nullptr;
  uint32_t mask_ = 0;
  /// 0 after an overrun.
  uint32_t capacity_ = 0;
  std::atomic<uint32_t> head_ = 0;
  std::atomic<uint32_t> tail_ = 0;
  /// The entries from `tail_` up to here are written, and not yet published.
  uint32_t filled_ = 0;
  /// Whether each engine has such entries.
  std::array<bool, kMaxEngines> has_unpublished_{};
};

}  // namespace uroce::roce
