// Picks our frames out of the bursts that the application has received. One thread at a time calls
// it, which need not be the engine's owner.
#pragma once

#include "pmd/ethdev/mbuf_ring.h"
#include "pmd/ethdev/tsc_clock.h"
#include "pmd/host/own_network.h"

namespace uroce::pmd {

class alignas(RTE_CACHE_LINE_SIZE) RxFilter {
 public:
  RxFilter(OwnNetwork& network, MbufRing& rx_ring);

  /// Moves the mbufs that are not ours to the front, in order, and returns how many they are.
  size_t filter(std::span<rte_mbuf*> mbufs);

  /// Any thread may ask.
  [[nodiscard]] uint64_t overflows() const { return overflows_.load(std::memory_order_relaxed); }

 private:
  using NetworkLock = std::unique_lock<OwnNetwork>;

  size_t filter_candidates(std::span<rte_mbuf*> mbufs);
  bool is_ours(const rte_mbuf& mbuf, NetworkLock& lock);
  std::optional<Frame> read(const rte_mbuf& mbuf, size_t most);
  bool has_address(const IpAddress& address);
  void keep(std::span<rte_mbuf*> mbufs);

  OwnNetwork& network_;
  MbufRing& rx_ring_;
  const TscClock clock_;
  const MacAddress mac_;
  /// A copy of the network's, so that RoCE frames take no lock.
  std::vector<IpAddress> addresses_;
  uint32_t epoch_ = 0;
  std::vector<uint8_t> scratch_;
  std::atomic<uint64_t> overflows_ = 0;
};

}  // namespace uroce::pmd
