#include "pmd/ethdev/mbuf_link.h"

#include <algorithm>
#include <utility>

#include "pmd/host/adapter.h"
#include "roce/base/branch.h"

namespace uroce::pmd {

namespace {

using wire::kBurstSize;

constexpr uint64_t kIndirect = RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL;

/// Whether the mbuf is of `pool`, has one segment and one owner, and has none of `flags`.
bool is_plain(const rte_mbuf* mbuf, const rte_mempool* pool, uint64_t flags) {
  // One word holds both counts. Only an owner may raise a reference count, so a 1 stays.
  static_assert(offsetof(rte_mbuf, nb_segs) == offsetof(rte_mbuf, refcnt) + sizeof(uint16_t));
  const auto* counts = reinterpret_cast<const uint8_t*>(mbuf) + offsetof(rte_mbuf, refcnt);
  return usually(mbuf->pool == pool) && usually((mbuf->ol_flags & flags) == 0) &&
         usually(load<uint32_t>(counts) == 0x10001);
}

// Not every port pads a short frame, and old data must not show in the padding.
uint32_t pad(const wire::TxFrame& frame) {
  // Every buffer has room for 60 more bytes, and the compiler inlines a memset of constant size.
  std::memset(frame.data + frame.size, 0, kMinFrameSize);
  return kMinFrameSize;
}

}  // namespace

MbufLink::MbufLink(const Plan& plan, const Endpoints& ends, Counters& counters)
    : port_id_(plan.port_id),
      queue_(ends.queue),
      pool_(ends.pool),
      rx_ring_(ends.rx_ring),
      tx_ring_(ends.tx_ring),
      counters_(counters),
      frame_size_(frame_size_for(plan.mtu)),
      scratch_((kBurstSize + 1) * frame_size_),
      sink_{&scratch_[kBurstSize * frame_size_]} {
  report_backlog_by(has_backlog_);
  refill();
}

MbufLink::~MbufLink() {
  free_received();
  free_mbufs(std::span(backlog_).first(backlog_count_));
  free_mbufs(std::span(tx_mbufs_).subspan(missing_));
}

void MbufLink::set_up(bool up) {
  if (std::exchange(up_, up) == up) return;
  discard({backlog_.data(), std::exchange(backlog_count_, 0)});
  has_backlog_ = stalled_ = false;
  blocked_since_ = kNever;
}

inline size_t MbufLink::take(rte_mbuf** mbufs) {
  return seldom(rx_ring_ != nullptr) ? rx_ring_->take(mbufs, kBurstSize)
                                     : rte_eth_rx_burst(port_id_, queue_, mbufs, kBurstSize);
}

std::span<const wire::RxFrame> MbufLink::receive(Time now) {
  if (received_count_ >= kPoolBatch) free_received();
  if (is_blocked()) [[unlikely]] {
    retry(now);
  }
  rte_mbuf** const first = &received_[received_count_];
  const std::span mbufs(first, take(first));
  if (mbufs.empty()) {
    if (received_count_ != 0) free_received();
    return {};
  }
  note_taken(mbufs);
  if (received_count_ == 0) received_pool_ = mbufs[0]->pool;
  received_count_ += mbufs.size();

  const rte_mempool* const pool = received_pool_;
  for (wire::RxFrame* frame = rx_frames_.data(); const rte_mbuf* mbuf : mbufs) {
    if (!is_plain(mbuf, pool, kIndirect | RTE_MBUF_F_RX_VLAN_STRIPPED)) return describe_any(mbufs);
    const uint8_t* data = data_of(mbuf);
    __builtin_prefetch(data);
    // An assignment would write the bit-fields through a second pointer.
    store(reinterpret_cast<uint8_t*>(frame++), wire::RxFrame{data, mbuf->data_len});
  }
  return {rx_frames_.data(), mbufs.size()};
}

[[gnu::noinline]] std::span<const wire::RxFrame> MbufLink::describe_any(
    std::span<rte_mbuf* const> mbufs) {
  size_t kept = 0;
  for (const rte_mbuf* mbuf : mbufs) {
    if (!is_plain(mbuf, received_pool_, kIndirect)) received_pool_ = nullptr;
    const uint32_t size = mbuf->nb_segs > 1 ? mbuf->pkt_len : mbuf->data_len;
    if (mbuf->nb_segs > 1 && size > frame_size_) continue;
    const void* data = mbuf->nb_segs > 1
                           ? rte_pktmbuf_read(mbuf, 0, size, &scratch_[kept * frame_size_])
                           : data_of(mbuf);
    if (data == nullptr) continue;
    __builtin_prefetch(data);
    const bool is_stripped = (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0;
    rx_frames_[kept++] = {static_cast<const uint8_t*>(data), size,
                          is_stripped ? mbuf->vlan_tci : 0U, is_stripped};
  }
  counters_.rx_oversize += mbufs.size() - kept;
  return {rx_frames_.data(), kept};
}

[[gnu::noinline]] void MbufLink::free_received() {
  const size_t count = std::exchange(received_count_, 0);
  note_given({received_.data(), count});
  if (received_pool_ != nullptr) {
    rte_mempool_put_bulk(std::exchange(received_pool_, nullptr),
                         reinterpret_cast<void**>(received_.data()), count);
  } else {
    rte_pktmbuf_free_bulk(received_.data(), count);
  }
}

std::span<wire::TxFrame> MbufLink::reserve() {
  if (backlog_count_ != 0) [[unlikely]] {
    return {};
  }
  if (missing_ == kBurstSize && (stalled_ || !up_)) [[unlikely]] {
    return {&sink_, 1};
  }
  return std::span(tx_frames_).subspan(missing_);
}

void MbufLink::transmit(size_t count, Time now) {
  if (missing_ == kBurstSize) [[unlikely]] {
    counters_.tx_discards += count;
    return;
  }
  rte_mbuf** mbufs = &tx_mbufs_[missing_];
  for (const wire::TxFrame* frame = &tx_frames_[missing_];
       rte_mbuf * mbuf : std::span(mbufs, count)) {
    uint32_t size = frame->size;
    if (size < kMinFrameSize) [[unlikely]] {
      size = pad(*frame);
    }
    mbuf->pkt_len = size;
    mbuf->data_len = size;
    ++frame;
  }
  const size_t sent = send(mbufs, count);
  if (seldom(sent < count) || seldom(blocked_since_ != kNever)) {
    keep_or_discard({mbufs + sent, count - sent}, sent > 0, now);
  }
  missing_ += count;
  if (count > 1 || missing_ >= kPoolBatch) refill();
}

inline size_t MbufLink::send(rte_mbuf** mbufs, size_t count) const {
  if (seldom(!up_)) return 0;
  note_given({mbufs, count});
  return seldom(tx_ring_ != nullptr) ? tx_ring_->give(mbufs, count)
                                     : rte_eth_tx_burst(port_id_, queue_, mbufs, count);
}

[[gnu::noinline]] void MbufLink::refill() {
  if (missing_ == 0 ||
      rte_mempool_get_bulk(pool_, reinterpret_cast<void**>(tx_mbufs_.data()), missing_) != 0) {
    return;
  }
  note_taken({tx_mbufs_.data(), missing_});
  const std::span fresh(tx_mbufs_.data(), std::exchange(missing_, 0));
  // As in DPDK's vector drivers, one mbuf is reset, and the others get a copy of its fields.
  constexpr size_t kFirst = offsetof(rte_mbuf, data_off);
  using Fields = std::array<uint8_t, offsetof(rte_mbuf, buf_len) - kFirst>;
  rte_pktmbuf_reset(fresh[0]);
  const auto fields = load<Fields>(reinterpret_cast<uint8_t*>(fresh[0]) + kFirst);
  const size_t headroom = fresh[0]->data_off;
  for (wire::TxFrame* frame = tx_frames_.data(); rte_mbuf * mbuf : fresh) {
    frame++->data = static_cast<uint8_t*>(mbuf->buf_addr) + headroom;
    store(reinterpret_cast<uint8_t*>(mbuf) + kFirst, fields);
    mbuf->tx_offload = 0;
  }
}

[[gnu::noinline]] void MbufLink::keep_or_discard(std::span<rte_mbuf*> unsent, bool progress,
                                                 Time now) {
  if (progress) blocked_since_ = kNever;
  if (!unsent.empty()) blocked_since_ = std::min(blocked_since_, now);
  stalled_ = blocked_since_ <= now - kStallTimeout;
  if (stalled_ || !up_) {
    discard(unsent);
    backlog_count_ = 0;
  } else {
    std::memmove(static_cast<void*>(backlog_.data()), static_cast<void*>(unsent.data()),
                 unsent.size_bytes());
    backlog_count_ = unsent.size();
  }
  has_backlog_ = backlog_count_ != 0;
}

void MbufLink::discard(std::span<rte_mbuf*> mbufs) {
  counters_.tx_discards += mbufs.size();
  free_mbufs(mbufs);
}

[[gnu::noinline]] void MbufLink::retry(Time now) {
  if (backlog_count_ != 0) {
    const size_t sent = send(backlog_.data(), backlog_count_);
    keep_or_discard(std::span(backlog_).first(backlog_count_).subspan(sent), sent > 0, now);
  }
  refill();
  if (missing_ != kBurstSize) return;
  // Drivers free sent mbufs only on request. Some, such as vmxnet3's, do it only in a burst.
  if (up_ && tx_ring_ == nullptr && rte_eth_tx_done_cleanup(port_id_, queue_, 0) == -ENOTSUP) {
    // memif reads the pool of the first mbuf, even in an empty burst.
    rte_mbuf unsent{};
    unsent.pool = pool_;
    rte_mbuf* first = &unsent;
    rte_eth_tx_burst(port_id_, queue_, &first, 0);
  }
  blocked_since_ = std::min(blocked_since_, now);
  stalled_ = blocked_since_ <= now - kStallTimeout;
}

}  // namespace uroce::pmd
