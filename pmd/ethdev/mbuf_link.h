// Frames in and out of a started port's queue pair.
#pragma once

#include <vector>

#include "pmd/ethdev/mbuf_ring.h"
#include "pmd/ethdev/plan.h"
#include "pmd/host/counters.h"

namespace uroce::pmd {

class MbufLink final : public wire::Link {
 public:
  /// If the port takes nothing for this long, frames are discarded. Otherwise back-pressure would
  /// keep the QPs from ever running out of retries.
  static constexpr Duration kStallTimeout = std::chrono::seconds(1);

  struct Endpoints {
    uint16_t queue;
    rte_mempool* pool;
    /// If set, each takes the place of the port's queue.
    MbufRing* rx_ring;
    MbufRing* tx_ring;
  };

  MbufLink(const Plan& plan, const Endpoints& ends, Counters& counters);
  MbufLink(const MbufLink&) = delete;
  MbufLink& operator=(const MbufLink&) = delete;
  ~MbufLink() override;

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

  /// While the port is down, all that is sent is discarded.
  void set_up(bool up);
  /// Whether receive() has frames to send again, or mbufs to fetch.
  [[nodiscard]] bool is_blocked() const { return backlog_count_ != 0 || missing_ >= kPoolBatch; }

 private:
  /// The mbufs of lone frames go to and from the pool this many at a time, so that such a frame
  /// does not pay for a call of its own.
  static constexpr size_t kPoolBatch = 16;

  using Mbufs = std::array<rte_mbuf*, wire::kBurstSize>;

  size_t take(rte_mbuf** mbufs);
  /// Describes a burst that has a chained mbuf, a stripped VLAN tag, or an mbuf that cannot go
  /// straight back to the pool.
  std::span<const wire::RxFrame> describe_any(std::span<rte_mbuf* const> mbufs);
  void free_received();
  void refill();
  size_t send(rte_mbuf** mbufs, size_t count) const;
  void keep_or_discard(std::span<rte_mbuf*> unsent, bool progress, Time now);
  void discard(std::span<rte_mbuf*> mbufs);
  void retry(Time now);

  const uint16_t port_id_;
  const uint16_t queue_;
  bool up_ = false;
  /// The port has taken nothing for kStallTimeout.
  bool stalled_ = false;
  bool has_backlog_ = false;
  rte_mempool* const pool_;
  MbufRing* const rx_ring_;
  MbufRing* const tx_ring_;
  Counters& counters_;

  /// How many mbufs of earlier bursts and of the last one have yet to be freed.
  size_t received_count_ = 0;
  /// Set if the received mbufs can all go straight back to this pool.
  rte_mempool* received_pool_ = nullptr;
  /// How many slots at the front of `tx_mbufs_` have been sent, and not yet refilled.
  size_t missing_ = wire::kBurstSize;
  size_t backlog_count_ = 0;
  /// Since when there has been a backlog or an empty pool, and no progress.
  Time blocked_since_ = kNever;

  std::array<rte_mbuf*, kPoolBatch + wire::kBurstSize> received_{};
  std::array<wire::RxFrame, wire::kBurstSize> rx_frames_;
  Mbufs tx_mbufs_{};
  std::array<wire::TxFrame, wire::kBurstSize> tx_frames_;
  Mbufs backlog_{};

  const size_t frame_size_;
  /// A frame's worth for each chained mbuf of a burst, and one for `sink_`.
  std::vector<uint8_t> scratch_;
  /// The buffer for frames that are discarded while a stalled port holds all our mbufs.
  wire::TxFrame sink_;
};

}  // namespace uroce::pmd
