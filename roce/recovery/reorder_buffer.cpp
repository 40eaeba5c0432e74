#include "roce/recovery/reorder_buffer.h"

#include "roce/wire/sack.h"

namespace uroce::roce::recovery {
namespace {

/// Room for the transport headers. The payload then starts on a cache line, and is copied faster.
constexpr size_t kHeaderRoom = 64;
constexpr size_t kSmallestPayload = 256;
/// Each size has this much to spare, so that the overlap of a response does not double it.
constexpr size_t kOverlapRoom = wire::kLongestOverlap + 1;
/// How much an engine keeps for the next loss while it holds nothing.
constexpr size_t kMostSpareBytes = size_t{32} << 20;
constexpr std::align_val_t kAlignment{alignof(HeldPacket)};

size_t size_class_of(size_t payload_size) {
  return std::bit_width((std::max(payload_size, kOverlapRoom) - kOverlapRoom) / kSmallestPayload);
}

}  // namespace

size_t HoldPool::cost_of(size_t payload_size) {
  return sizeof(HeldPacket) + kHeaderRoom + (kSmallestPayload << size_class_of(payload_size)) +
         kOverlapRoom;
}

bool HoldPool::charge(size_t bytes, size_t limit) {
  if (used_ + bytes > limit) return false;
  used_ += bytes;
  return true;
}

HeldPacket* HoldPool::copy(const wire::Packet& packet, size_t limit) {
  const size_t cost = cost_of(packet.size());
  if (packet.size() > wire::kMaxPathMtu + wire::kLongestOverlap || !charge(cost, limit))
    return nullptr;
  void* memory = nullptr;
  if (HeldPacket*& spare = spares_[size_class_of(packet.size())]; spare != nullptr) {
    memory = std::exchange(spare, spare->next_free);
    spare_ -= cost;
  } else {
    // Spares of other sizes must not take the total past the limit.
    if (used_ + spare_ > limit) free_spares();
    memory = operator new(cost, kAlignment, std::nothrow);
  }
  if (memory == nullptr) {
    refund(cost);
    return nullptr;
  }
  uint8_t* payload = static_cast<uint8_t*>(memory) + sizeof(HeldPacket) + kHeaderRoom;
  uint8_t* transport = payload - packet.info().size;
  std::memcpy(transport, packet.transport, packet.info().size);
  std::memcpy(payload, packet.payload.data(), packet.size());
  ++packets_;
  auto* held = new (memory) HeldPacket{packet};
  held->packet.ip = nullptr;
  held->packet.transport = transport;
  held->packet.payload = {payload, packet.size()};
  return held;
}

void HoldPool::give_back(HeldPacket* held) {
  const size_t cost = cost_of(held->packet.size());
  held->next_free = std::exchange(spares_[size_class_of(held->packet.size())], held);
  --packets_;
  used_ -= cost;
  spare_ += cost;
  if (used_ == 0 && spare_ > kMostSpareBytes) free_spares();
}

void HoldPool::free_spares() {
  for (HeldPacket*& spare : spares_) {
    while (spare != nullptr) operator delete(std::exchange(spare, spare->next_free), kAlignment);
  }
  spare_ = 0;
}

bool ReorderBuffer::hold(const wire::Packet& packet, Psn missing, Limits limits) {
  const Psn psn = packet.bth.psn();
  if (!make_room({psn, 1}, missing, limits)) return false;
  HeldPacket*& slot = slots_[psn];
  if (slot != nullptr) return true;
  slot = pool_.copy(packet, limits.bytes);
  if (slot == nullptr) {
    if (empty()) free_slots();
    return false;
  }
  ++size_;
  return true;
}

bool ReorderBuffer::mark_done(PsnRange psns, Psn missing, Limits limits) {
  if (!make_room(psns, missing, limits)) return false;
  for (uint32_t i = 0; i < psns.count; ++i) {
    HeldPacket* before = std::exchange(slots_[psns.first + i], &done_);
    if (before == nullptr) {
      ++size_;
    } else if (before != &done_) {
      pool_.give_back(before);
    }
  }
  return true;
}

void ReorderBuffer::drop_packets() {
  for (uint32_t i = 0; i < slots_.capacity(); ++i) {
    HeldPacket*& slot = slots_[first_ + i];
    if (slot == nullptr || slot == &done_) continue;
    pool_.give_back(std::exchange(slot, nullptr));
    --size_;
  }
  if (empty()) free_slots();
}

bool ReorderBuffer::make_room(PsnRange psns, Psn missing, Limits limits) {
  slide_to(missing);
  const uint32_t span = psns.first.since(missing) + psns.count;
  if (span > limits.reach) return false;
  if (span <= slots_.capacity()) return true;
  const size_t more = (decltype(slots_)::capacity_for(span) - slots_.capacity()) * sizeof(void*);
  if (!pool_.charge(more, limits.bytes)) return false;
  if (slots_.reserve(missing, span)) return true;
  pool_.refund(more);
  return false;
}

void ReorderBuffer::slide_to(Psn missing) {
  for (; first_ != missing && !empty(); first_ += 1) {
    HeldPacket* passed = std::exchange(slots_[first_], nullptr);
    if (passed == nullptr) continue;
    if (--size_ == 0) free_slots();
    if (passed != &done_) pool_.give_back(passed);
  }
  first_ = missing;
}

void ReorderBuffer::free_slots() {
  pool_.refund(slots_.capacity() * sizeof(void*));
  slots_ = {};
}

}  // namespace uroce::roce::recovery
