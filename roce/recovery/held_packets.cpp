#include "roce/recovery/held_packets.h"

namespace uroce::roce::recovery {

HeldPacket* HoldPool::take() {
  if (free_ != nullptr) return std::exchange(free_, free_->next_free);
  if (all_.size() == kMaxPackets) return nullptr;
  auto* fresh = new (std::nothrow) HeldPacket;
  return fresh == nullptr ? nullptr : all_.emplace_back(fresh).get();
}

std::unique_ptr<HoldPool::Slots> HoldPool::take_slots() {
  if (!spare_slots_) spare_slots_.reset(new (std::nothrow) Slots{});
  return std::move(spare_slots_);
}

HeldPacket* HeldPackets::release(HeldPacket*& slot) {
  HeldPacket* held = std::exchange(slot, nullptr);
  if (--size_ == 0) pool_.give_back(std::move(slots_));
  return held;
}

bool HeldPackets::hold(const wire::Packet& packet, Psn missing) {
  const Psn psn = packet.bth.psn();
  if (psn.since(missing) >= kReach || packet.size() > wire::kMaxPathMtu) return false;
  if (empty()) slots_ = pool_.take_slots();
  if (!slots_) return false;
  HeldPacket*& slot = slot_of(psn);
  if (slot != nullptr && slot->packet.bth.psn() == psn) return true;
  // Any other that is there is one that the sequence has passed.
  if (slot == nullptr) {
    slot = pool_.take();
    if (slot == nullptr) {
      if (empty()) pool_.give_back(std::move(slots_));
      return false;
    }
    ++size_;
  }

  // The payload starts on a cache line, which makes both of its copies faster.
  constexpr size_t kPayloadOffset = 64;
  uint8_t* transport = &slot->bytes[kPayloadOffset - packet.info->size];
  std::memcpy(transport, packet.transport, packet.info->size);
  std::memcpy(&slot->bytes[kPayloadOffset], packet.payload.data(), packet.size());
  slot->packet = packet;
  slot->packet.ip_header = {};
  slot->packet.transport = transport;
  slot->packet.payload = {&slot->bytes[kPayloadOffset], packet.size()};
  return true;
}

uint32_t HeldPackets::distance_to_first(Psn missing) {
  for (uint32_t distance = 0; distance < kReach && size_ != 0; ++distance) {
    HeldPacket*& slot = slot_of(missing + distance);
    if (slot == nullptr) continue;
    if (slot->packet.bth.psn() == missing + distance) return distance;
    drop(slot);
  }
  return kReach;
}

}  // namespace uroce::roce::recovery
