// Guards the few things that engines share. A device with one engine never engages any.
#pragma once

#include <atomic>

namespace uroce::roce {

class Latch {
 public:
  /// Needs every engine to stand still.
  void engage() { engaged_ = true; }
  [[nodiscard]] bool engaged() const { return engaged_; }

  void lock() {
    while (engaged_ && held_.exchange(true, std::memory_order_acquire)) {
      while (held_.load(std::memory_order_relaxed)) {
      }
    }
  }
  void unlock() {
    if (engaged_) held_.store(false, std::memory_order_release);
  }

 private:
  std::atomic<bool> held_ = false;
  bool engaged_ = false;
};

}  // namespace uroce::roce
