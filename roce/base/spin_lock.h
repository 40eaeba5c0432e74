// The data path's lock. It costs one branch while it is disabled, as it is for a program that
// promises a single thread, and for a table that only one engine uses.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace uroce {

inline void relax_cpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

inline void yield_core() { std::this_thread::yield(); }

/// Spins briefly and then calls `give_way`, because the thread that it waits for may need this
/// core.
template <class Done, class GiveWay = void (*)()>
void spin_until(Done done, GiveWay give_way = yield_core) {
  constexpr uint32_t kSpins = 200;
  for (uint32_t tries = 0; !done(); ++tries) {
    if (tries < kSpins) {
      relax_cpu();
    } else {
      give_way();
    }
  }
}

class SpinLock {
 public:
  explicit SpinLock(bool enabled = false) : enabled_(enabled) {}

  /// No other thread may be using the lock during this call.
  void enable() { enabled_ = true; }
  [[nodiscard]] bool enabled() const { return enabled_; }

  bool try_lock() { return !enabled_ || !held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::cold, gnu::noinline]] void lock_contended() {
    spin_until([this] {
      return !held_.load(std::memory_order_relaxed) &&
             !held_.exchange(true, std::memory_order_acquire);
    });
  }

  std::atomic<bool> held_ = false;
  bool enabled_;
};

}  // namespace uroce
