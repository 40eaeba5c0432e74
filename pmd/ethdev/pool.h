// A queue's mbuf pool, which also marks the port as taken.
#pragma once

#include "pmd/ethdev/plan.h"

namespace uroce::pmd {

/// A ring port hands its mbufs to whoever has the other end, who may free them after the port has
/// closed. A pool that may still be in use is therefore kept, and serves a later port.
class Pool {
 public:
  /// Throws Error if the queue has a pool already, or memory is short.
  Pool(const Plan& plan, size_t queue);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] rte_mempool* get() const { return pool_; }

 private:
  rte_mempool* pool_ = nullptr;
};

}  // namespace uroce::pmd
