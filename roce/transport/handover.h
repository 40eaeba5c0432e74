// RSS hashes a source port that the peer chose, so a frame may land on any engine. These rings
// carry it to the engine of its QP.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "roce/wire/ids.h"
#include "roce/wire/link.h"

namespace uroce::roce {

/// From one engine to one other. It holds copies, so it ties up none of a port's buffers.
class HandoverRing {
 public:
  /// False if there is no room.
  bool push(const wire::RxFrame& frame);

  /// Frees what the last call gave, and fills the front of `burst`.
  std::span<const wire::RxFrame> take(std::span<wire::RxFrame> burst);

  [[nodiscard]] bool empty() const { return taken_ == tail_.load(std::memory_order_acquire); }

 private:
  static constexpr uint32_t kSize = 4U << 20;
  static constexpr uint32_t kLine = 64;

  /// A frame that starts near the end runs on past it, and so is always in one piece.
  using Storage = std::array<uint8_t, kSize + wire::kMaxFrameSize + kLine>;

  static uint32_t room_for(const wire::RxFrame& frame) {
    return (static_cast<uint32_t>(sizeof frame) + frame.size + kLine - 1) / kLine * kLine;
  }

  std::unique_ptr<Storage> storage_ = std::make_unique_for_overwrite<Storage>();
  alignas(kLine) std::atomic<uint32_t> tail_ = 0;
  alignas(kLine) std::atomic<uint32_t> head_ = 0;
  uint32_t taken_ = 0;
};

class Handover {
 public:
  static constexpr size_t kMaxEngines = 32;

  explicit Handover(size_t engines)
      : engines_(engines), rings_(engines > 1 ? engines * engines : 0) {}

  [[nodiscard]] size_t engines() const { return engines_; }
  HandoverRing& ring(size_t from, size_t to) { return rings_[to * engines_ + from]; }

 private:
  size_t engines_;
  std::vector<HandoverRing> rings_;
};

}  // namespace uroce::roce
