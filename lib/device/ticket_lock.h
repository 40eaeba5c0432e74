// The lock of an engine. A program that promises a single thread switches it off.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/base/race_checker.h"
#include "roce/base/spin_lock.h"

namespace uroce::lib {

/// Waiters are served in order and try_lock() fails while there are any, so a
/// thread that polls without pause cannot shut out a control verb.
class TicketLock {
 public:
  explicit TicketLock(bool enabled) : enabled_(enabled) {}

  void lock() {
    if (!enabled_) return;
    const uint32_t ticket = next_.fetch_add(1, std::memory_order_relaxed);
    spin_until([&] { return serving_.load(std::memory_order_acquire) == ticket; });
    race_checker::pause();
  }
  bool try_lock() {
    if (!enabled_) return true;
    uint32_t ticket = serving_.load(std::memory_order_acquire);
    const bool is_taken =
        next_.load(std::memory_order_relaxed) == ticket &&
        next_.compare_exchange_strong(ticket, ticket + 1, std::memory_order_acquire);
    if (is_taken) race_checker::pause();
    return is_taken;
  }
  void unlock() {
    if (!enabled_) return;
    race_checker::resume();
    serving_.store(serving_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }
  /// As unlock(), but it forgets the waiters, when no other thread exists.
  void reset() {
    unlock();
    serving_ = next_.load();
  }

 private:
  std::atomic<uint32_t> next_ = 0;
  std::atomic<uint32_t> serving_ = 0;
  bool enabled_;
};

}  // namespace uroce::lib
