// Frames in and out of a started port's queue pair.
#pragma once

#include <vector>

#include "pmd/ethdev/mbuf_ring.h"
#include "pmd/ethdev/plan.h"
#include "pmd/host/counters.h"

namespace uroce::pmd {

class MbufLink final : public wire::Link {
 public:
  /// After taking nothing for this long, a port has its frames discarded in place of holding up
  /// the engine, whose timers can then fail the QPs.
  static constexpr Duration kPatience = std::chrono::seconds(1);

  struct Ends {
    uint16_t queue;
    rte_mempool* pool;
    /// If set, each takes the place of the port's queue.
    MbufRing* inlet;
    MbufRing* outlet;
  };

  MbufLink(const Plan& plan, const Ends& ends, Counters& counters);
  MbufLink(const MbufLink&) = delete;
  MbufLink& operator=(const MbufLink&) = delete;
  ~MbufLink() override;

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

  /// While the port is down, all that is sent is discarded.
  void set_up(bool up);

 private:
  using Mbufs = std::array<rte_mbuf*, wire::kBurstSize>;

  size_t take();
  size_t gather_chains(size_t count);
  void free_received();
  void restock();
  size_t send(rte_mbuf** mbufs, size_t count) const;
  void keep_or_discard(std::span<rte_mbuf*> unsent, bool progress, Time now);
  void discard(std::span<rte_mbuf*> mbufs);
  void retry(Time now);

  const uint16_t port_id_;
  const uint16_t queue_;
  const bool guarded_;
  bool up_ = false;
  /// The port has outlasted our patience.
  bool stalled_ = false;
  rte_mempool* const pool_;
  MbufRing* const inlet_;
  MbufRing* const outlet_;
  Counters& counters_;

  size_t received_count_ = 0;
  /// Set if the received mbufs can all go straight back to this pool.
  rte_mempool* received_pool_ = nullptr;
  /// The stock's first slots are empty after a send, until the pool has refilled them.
  size_t missing_ = wire::kBurstSize;
  size_t backlog_count_ = 0;
  /// Since when there has been a backlog or an empty pool, and no progress.
  Time blocked_since_ = kNever;

  Mbufs received_{};
  std::array<wire::RxFrame, wire::kBurstSize> rx_frames_;
  Mbufs stock_{};
  std::array<wire::TxFrame, wire::kBurstSize> tx_frames_;
  Mbufs backlog_{};

  const size_t frame_size_;
  /// A frame's worth for each chained mbuf of a burst, and one for `sink_`.
  std::vector<uint8_t> scratch_;
  /// Takes the frames of a stalled port that has all our mbufs.
  wire::TxFrame sink_;
};

}  // namespace uroce::pmd
