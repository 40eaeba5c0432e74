// Mbufs on their way between an engine and the application, with one thread at each end.
#pragma once

#include <memory>

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {

class MbufRing {
 public:
  explicit MbufRing(uint32_t capacity) {
    const uint32_t slots = std::bit_ceil(capacity + 1);
    ring_.reset(static_cast<rte_ring*>(::operator new(rte_ring_get_memsize(slots), kAlignment)));
    rte_ring_init(ring_.get(), "uroce", capacity, RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
  }
  MbufRing(const MbufRing&) = delete;
  MbufRing& operator=(const MbufRing&) = delete;
  ~MbufRing() {
    for (rte_mbuf* mbuf = nullptr; take(&mbuf, 1) != 0;) free_mbufs({&mbuf, 1});
  }

  [[nodiscard]] bool empty() const { return rte_ring_empty(ring_.get()) != 0; }

  // Each returns how many it moved.
  size_t give(rte_mbuf** mbufs, size_t count) {
    return rte_ring_sp_enqueue_burst(ring_.get(), reinterpret_cast<void**>(mbufs), count, nullptr);
  }
  size_t take(rte_mbuf** mbufs, size_t count) {
    return rte_ring_sc_dequeue_burst(ring_.get(), reinterpret_cast<void**>(mbufs), count, nullptr);
  }

 private:
  static constexpr std::align_val_t kAlignment{alignof(rte_ring)};

  struct Free {
    void operator()(rte_ring* ring) const { ::operator delete(ring, kAlignment); }
  };

  std::unique_ptr<rte_ring, Free> ring_;
};

}  // namespace uroce::pmd
