// A descriptor on which a thread sleeps until a receive queue has frames.
#pragma once

#include <atomic>

#include "pmd/kernel/descriptor.h"

namespace uroce::pmd {

/// Edge-triggered: the sources are never read, so they can be of any kind and stay the driver's.
class RxWakeup {
 public:
  /// Throws Error.
  RxWakeup();

  /// Adds a descriptor that signals frames. It drops out by itself when it is closed.
  void watch(int source);
  /// Adds a descriptor that its owner reads until it is empty, such as a tap's. Throws Error.
  void watch_level(int other);
  [[nodiscard]] bool has_source() const { return has_source_; }

  [[nodiscard]] int descriptor() const { return epoll_.get(); }
  /// Makes the descriptor readable. Any thread may call it.
  void signal() const;
  /// Makes the descriptor unreadable, and returns whether it was readable.
  [[nodiscard]] bool clear() const;

 private:
  Descriptor epoll_;
  Descriptor event_;
  std::atomic<bool> has_source_ = false;
};

/// An epoll set. Throws Error.
Descriptor make_epoll();
/// Returns whether `member` is in the set now.
bool add_to_epoll(const Descriptor& epoll, int member, uint32_t events);

}  // namespace uroce::pmd
