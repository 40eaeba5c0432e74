// An engine, with the lock that says who owns it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lib/device/post_batching.h"
#include "lib/device/progress.h"
#include "lib/device/ticket_lock.h"
#include "pmd/numa.h"
#include "roce/transport/engine.h"

namespace uroce::lib {

struct alignas(pmd::kPageSize) LockedEngine : roce::Engine {
  LockedEngine(const roce::EngineParts& parts, const roce::EngineOptions& settings, bool needs_lock)
      : Engine(parts, settings), lock(needs_lock) {}

  TicketLock lock;
  PostBatching posts;
  uint32_t qps = 0;
};

/// A device's engines. Control verbs lock them all, which is why the tables that engines share
/// need no locks of their own.
struct LockedEngines : std::vector<std::unique_ptr<LockedEngine>> {
  void lock() {
    if (!front()->lock.try_lock()) {
      const std::lock_guard only_waiter(waiters_);
      front()->lock.lock();
    }
    for (auto engine = begin() + 1; engine != end(); ++engine) (*engine)->lock.lock();
  }
  void unlock() {
    for (const auto& engine : *this) {
      // A control verb may have left work behind.
      if (progress != nullptr) progress->wake_by(engine->next_deadline());
      engine->lock.unlock();
    }
  }

  /// Unlocks in the child of a fork(), which has none of the threads that were waiting.
  void reset() {
    for (const auto& engine : *this) engine->lock.reset();
    std::construct_at(&waiters_);
  }

  Progress* progress = nullptr;

 private:
  /// Only one control verb at a time waits with a ticket, and the others sleep here. An engine
  /// stands still until the thread with the next ticket runs, so with more threads than cores a
  /// line of tickets would cost a round of the scheduler for each.
  std::mutex waiters_;
};

using DeviceLock = std::unique_lock<LockedEngines>;

}  // namespace uroce::lib
