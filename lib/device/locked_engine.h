// An engine, with the lock that says who owns it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lib/device/progress.h"
#include "lib/device/ticket_lock.h"
#include "pmd/numa.h"
#include "roce/transport/engine.h"

namespace uroce::lib {

struct alignas(pmd::kPageSize) LockedEngine : roce::Engine {
  LockedEngine(const roce::EngineParts& parts, const roce::EngineOptions& settings, bool needs_lock)
      : Engine(parts, settings), lock(needs_lock) {}

  TicketLock lock;
  uint32_t posts_since_poll = 0;
  /// On a socket: the lengths of the latest two runs of several posts with no poll between them.
  uint32_t run_length = 0;
  uint32_t last_run_length = 0;
  uint32_t qps = 0;
};

/// A device's engines. Control verbs lock them all, which is why the tables that engines share
/// need no locks of their own.
struct LockedEngines : std::vector<std::unique_ptr<LockedEngine>> {
  void lock() {
    for (const auto& engine : *this) engine->lock.lock();
  }
  void unlock() {
    for (const auto& engine : *this) {
      // A control verb may have left work behind.
      if (progress != nullptr) progress->wake_by(engine->next_deadline());
      engine->lock.unlock();
    }
  }

  Progress* progress = nullptr;
};

using DeviceLock = std::unique_lock<LockedEngines>;

}  // namespace uroce::lib
