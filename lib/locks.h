// The data path's locks. Each can be switched off by a program that promises a single thread.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>

namespace uroce::lib {

inline void relax_cpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins briefly, then yields: whoever it waits for may need this very core.
template <class Done>
void spin_until(Done done) {
  constexpr uint32_t kSpins = 200;
  for (uint32_t tries = 0; !done(); ++tries) {
    if (tries < kSpins) {
      relax_cpu();
    } else {
      sched_yield();
    }
  }
}

/// Guards one end of a queue.
class SpinLock {
 public:
  explicit SpinLock(bool enabled) : enabled_(enabled) {}

  [[nodiscard]] bool enabled() const { return enabled_; }

  void lock() {
    while (enabled_ && held_.exchange(true, std::memory_order_acquire)) {
      spin_until([this] { return !held_.load(std::memory_order_relaxed); });
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
  bool enabled_;
};

/// Guards an engine. Waiters are served in order and try_lock() fails while there are any, so a
/// thread that polls without pause cannot shut out a control verb.
class FairLock {
 public:
  explicit FairLock(bool enabled) : enabled_(enabled) {}

  void lock() {
    if (!enabled_) return;
    const uint32_t ticket = next_.fetch_add(1, std::memory_order_relaxed);
    spin_until([&] { return serving_.load(std::memory_order_acquire) == ticket; });
  }
  bool try_lock() {
    if (!enabled_) return true;
    uint32_t ticket = serving_.load(std::memory_order_acquire);
    return next_.load(std::memory_order_relaxed) == ticket &&
           next_.compare_exchange_strong(ticket, ticket + 1, std::memory_order_acquire);
  }
  void unlock() {
    if (!enabled_) return;
    serving_.store(serving_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }
  /// Frees it of its holder and its waiters, when no other thread exists.
  void reset() { serving_ = next_.load(); }

 private:
  std::atomic<uint32_t> next_ = 0;
  std::atomic<uint32_t> serving_ = 0;
  bool enabled_;
};

}  // namespace uroce::lib
