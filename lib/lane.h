// An engine, with the lock that says who owns it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lib/locks.h"
#include "lib/progress.h"
#include "pmd/numa.h"
#include "roce/transport/engine.h"

namespace uroce::lib {

struct alignas(pmd::kPageSize) Lane : roce::Engine {
  Lane(const roce::EngineParts& parts, const roce::EngineOptions& settings, bool needs_lock)
      : Engine(parts, settings), lock(needs_lock) {}

  static Lane& of(const roce::Qp& qp) { return static_cast<Lane&>(*qp.engine); }

  FairLock lock;
  uint32_t posts_since_poll = 0;
  uint32_t qps = 0;
};

/// A device's engines. Control verbs lock them all, which is why the tables that engines share
/// need no locks of their own.
struct Lanes : std::vector<std::unique_ptr<Lane>> {
  void lock() {
    for (const auto& lane : *this) lane->lock.lock();
  }
  void unlock() {
    for (const auto& lane : *this) {
      // A control verb may have left work behind.
      if (progress != nullptr) progress->wake_by(lane->next_deadline());
      lane->lock.unlock();
    }
  }

  Progress* progress = nullptr;
};

using DeviceLock = std::unique_lock<Lanes>;

}  // namespace uroce::lib
