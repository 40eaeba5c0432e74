// Packets that came ahead of a missing one. They are copies, so they never starve a port's pool.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "roce/wire/link.h"
#include "roce/wire/packet.h"

namespace uroce::roce::recovery {

struct HeldPacket {
  /// Its addresses were checked when it came; it points into `bytes`.
  wire::Packet packet;
  HeldPacket* next_free = nullptr;
  alignas(64) std::array<uint8_t, wire::kMaxFrameSize> bytes;
};

/// An engine's buffers. It grows only under loss, and up to its cap.
class HoldPool {
 public:
  static constexpr size_t kMaxPackets = 8192;

  using Slots = std::array<HeldPacket*, 1024>;

  HoldPool() { all_.reserve(kMaxPackets); }

  /// Null if none is left.
  HeldPacket* take();
  void give_back(HeldPacket* held) { held->next_free = std::exchange(free_, held); }

  /// Empty ones; null if there is no memory.
  std::unique_ptr<Slots> take_slots();
  void give_back(std::unique_ptr<Slots> slots) { spare_slots_ = std::move(slots); }

 private:
  std::unique_ptr<Slots> spare_slots_;
  std::vector<std::unique_ptr<HeldPacket>> all_;
  HeldPacket* free_ = nullptr;
};

/// Those of one QP in one direction.
class HeldPackets {
 public:
  /// How far past the missing PSN a packet may be.
  static constexpr uint32_t kReach = std::tuple_size_v<HoldPool::Slots>;
  /// Fewer than this many behind a hole may be mere reordering.
  static constexpr uint32_t kLossThreshold = 3;

  explicit HeldPackets(HoldPool& pool) : pool_(pool) {}
  HeldPackets(const HeldPackets&) = delete;
  HeldPackets& operator=(const HeldPackets&) = delete;
  ~HeldPackets() { clear(); }

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  /// False if it is out of reach, or there is no buffer.
  bool hold(const wire::Packet& packet, Psn missing);

  /// Gives `use` the packet with this PSN, if there is one, and then frees it.
  template <class Use>
  bool take(Psn psn, Use use) {
    if (empty()) return false;
    HeldPacket*& slot = slot_of(psn);
    if (slot == nullptr || slot->packet.bth.psn() != psn) return false;
    HeldPacket* held = release(slot);
    use(held->packet);
    pool_.give_back(held);
    return true;
  }

  /// How far past `missing` the first one is; kReach if there is none. It drops any that the
  /// sequence has passed.
  uint32_t distance_to_first(Psn missing);

  template <class Unwanted>
  void drop_if(Unwanted unwanted) {
    for (uint32_t index = 0; index < kReach && !empty(); ++index) {
      HeldPacket*& slot = slot_of(Psn(index));
      if (slot != nullptr && unwanted(slot->packet)) drop(slot);
    }
  }
  void clear() {
    drop_if([](const wire::Packet&) { return true; });
  }

 private:
  HeldPacket*& slot_of(Psn psn) { return (*slots_)[psn.value() % kReach]; }
  HeldPacket* release(HeldPacket*& slot);
  void drop(HeldPacket*& slot) { pool_.give_back(release(slot)); }

  HoldPool& pool_;
  uint32_t size_ = 0;
  /// Null while it is empty.
  std::unique_ptr<HoldPool::Slots> slots_;
};

}  // namespace uroce::roce::recovery
