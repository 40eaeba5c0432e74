// Packets that came ahead of a missing one. They are copies, so they never starve a port's pool.
#pragma once

#include <utility>

#include "roce/recovery/psn_ring.h"
#include "roce/wire/packet.h"

namespace uroce::roce::recovery {

/// Its bytes follow it in the same allocation.
struct alignas(64) HeldPacket {
  /// It has no IP header: the addresses were checked when it came.
  wire::Packet packet;
  HeldPacket* next_free = nullptr;
};

/// The memory of an engine's reorder buffers. It is taken only as loss demands.
class HoldPool {
 public:
  HoldPool() = default;
  HoldPool(const HoldPool&) = delete;
  HoldPool& operator=(const HoldPool&) = delete;
  ~HoldPool() { free_spares(); }

  /// What a held packet with this payload counts for.
  static size_t cost_of(size_t payload_size);

  [[nodiscard]] size_t packets() const { return packets_; }

  /// Counts `bytes` as in use, unless that would pass `limit`.
  bool charge(size_t bytes, size_t limit);
  void refund(size_t bytes) { used_ -= bytes; }

  /// Null if it would pass `limit`, or there is no memory.
  HeldPacket* copy(const wire::Packet& packet, size_t limit);
  void give_back(HeldPacket* held);

 private:
  void free_spares();

  size_t packets_ = 0;
  size_t used_ = 0;
  size_t spare_ = 0;
  /// For payloads of up to 256, 512, 1024, 2048 and 4096 bytes.
  std::array<HeldPacket*, 5> spares_{};
};

/// Those of one QP in one direction. Each call names `missing`, the PSN that the QP needs next.
class ReorderBuffer {
 public:
  struct Limits {
    /// How far past the missing PSN a packet may be.
    uint32_t reach;
    /// Of the whole pool.
    size_t bytes;
  };

  explicit ReorderBuffer(HoldPool& pool) : pool_(pool) {}
  ReorderBuffer(const ReorderBuffer&) = delete;
  ReorderBuffer& operator=(const ReorderBuffer&) = delete;
  ~ReorderBuffer() { clear(); }

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] bool has(Psn psn) const { return slots_.get(first_, psn) != nullptr; }
  [[nodiscard]] bool is_done(Psn psn) const { return slots_.get(first_, psn) == &done_; }

  /// False if that would pass a limit, or there is no memory.
  bool hold(const wire::Packet& packet, Psn missing, Limits limits);
  /// The same for PSNs that need nothing more done when their turn comes.
  bool mark_done(PsnRange psns, Psn missing, Limits limits);

  /// Gives `use` the packet with PSN `missing`, or null if that PSN is marked as done, and then
  /// frees it. False if it has neither.
  template <class Use>
  bool take(Psn missing, Use use) {
    slide_to(missing);
    if (!has(missing)) return false;
    HeldPacket* held = std::exchange(slots_[missing], nullptr);
    if (--size_ == 0) free_slots();
    use(held == &done_ ? nullptr : &held->packet);
    if (held != &done_) pool_.give_back(held);
    return true;
  }

  /// The marks stay.
  void drop_packets();
  void clear() { slide_to(first_ + slots_.capacity()); }

 private:
  /// Drops what the sequence has passed.
  void slide_to(Psn missing);
  bool make_room(PsnRange psns, Psn missing, Limits limits);
  void free_slots();

  /// Only its address is used.
  static inline HeldPacket done_;

  HoldPool& pool_;
  Psn first_;
  uint32_t size_ = 0;
  /// Has memory only while the buffer is not empty.
  PsnRing<HeldPacket*> slots_;
};

}  // namespace uroce::roce::recovery
