// The lock of an engine. A program that promises a single thread switches it off.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/base/bounded_wait.h"
#include "lib/base/race_checker.h"

namespace uroce::lib {

/// Waiters are served in order and try_lock() fails while there are any, so a
/// thread that polls without pause cannot shut out a control verb.
class TicketLock {
 public:
  explicit TicketLock(bool enabled) : enabled_(enabled) {}

  void lock() {
    if (!enabled_) return;
    const uint32_t ticket = next_.fetch_add(1, std::memory_order_relaxed);
    if (serving_.load(std::memory_order_acquire) != ticket) wait_for_turn(ticket);
    note_taken();
  }
  [[gnu::always_inline]] bool try_lock() {
    if (!enabled_) return true;
    uint32_t ticket = serving_.load(std::memory_order_acquire);
    const bool is_taken =
        next_.load(std::memory_order_relaxed) == ticket &&
        next_.compare_exchange_strong(ticket, ticket + 1, std::memory_order_acquire);
    if (is_taken) note_taken();
    return is_taken;
  }
  void unlock() {
    if (!enabled_) return;
    race_checker::resume();
    serving_.store(serving_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    // A full fence would slow every poll. Without one a wake-up could be missed, so sleeps time
    // out.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (sleepers_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      wake_sleepers();
    }
  }
  /// As unlock(), but it forgets the waiters, when no other thread exists.
  void reset() {
    unlock();
    serving_ = next_.load();
    sleepers_ = 0;
  }

  /// If another thread holds the lock, waits for up to a second until it has unlocked. A signal
  /// handler may call this, even one that has interrupted the holder.
  void wait_for_other_holder() const {
    const uint32_t ticket = serving_;
    if (next_ == ticket || holder_ == __builtin_thread_pointer()) return;
    succeeds_within_a_second([&] { return serving_ != ticket; });
  }

 private:
  [[gnu::cold]] void wait_for_turn(uint32_t ticket);
  [[gnu::cold]] void wake_sleepers();

  void note_taken() {
    holder_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
    race_checker::pause();
  }

  std::atomic<uint32_t> next_ = 0;
  std::atomic<uint32_t> serving_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
  /// The thread that holds the lock, or held it last.
  std::atomic<void*> holder_ = nullptr;
  bool enabled_;
};

}  // namespace uroce::lib
