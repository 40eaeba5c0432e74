// The buffers of one transmit burst. A frame whose receiver is known beforehand gets its place in
// the ring to that receiver at once, and is normally built there. The others are built here, and
// copied when their receivers are known.
#pragma once

#include "pmd/rings/bulk_copy.h"
#include "pmd/shared/member.h"

namespace uroce::shared {

class TxBuffers {
 public:
  TxBuffers() {
    for (size_t index = 0; index < frames_.size(); ++index) use_own_buffer(index);
  }

  [[nodiscard]] std::span<wire::TxFrame> frames() { return frames_; }

  /// Gives frame `index` a place in `ring`, if that is not null and has room. Frames must arrive in
  /// order, so once one has no place, the rest of the burst has none.
  void place(size_t index, rings::TxRing* ring, size_t frame_size) {
    cancel_from(index);
    if (index != placed_count_ || ring == nullptr || !ring->can_reserve(frame_size)) return;
    uint8_t* place = ring->writer().reserve(frame_size);
    placed_[placed_count_++] = {ring, place, frame_size};
    const bool is_large = frame_size >= rings::BulkCopyChoice::kSmallestStreamed;
    if (is_large && first_large_at_ == Clock::time_point()) first_large_at_ = Clock::now();
    if (!is_large || !choice_.streams()) {
      frames_[index].data = place;
    } else {
      // The frame's first and last cache lines get ordinary stores, even in a non-temporal copy.
      __builtin_prefetch(place, 1);
      __builtin_prefetch(place + frame_size - 1, 1);
    }
  }

  /// Gives back the places of the frames from `index` on. A ring may go only when it has none.
  void cancel_from(size_t index) {
    while (placed_count_ > index) {
      const Placement& last = placed_[--placed_count_];
      last.ring->writer().unreserve(last.size);
      use_own_buffer(placed_count_);
    }
  }

  /// Of the first `count` frames, publishes those that have a place, and returns the others.
  std::span<const wire::TxFrame> publish(size_t count, Member& member) {
    cancel_from(count);
    const size_t placed = std::exchange(placed_count_, 0);
    if (first_large_at_ != Clock::time_point()) finish_large_frames(placed);
    for (size_t index = 0; index < placed; ++index) {
      const Placement& frame = placed_[index];
      member.add_to_burst(*frame.ring);
      frame.ring->writer().publish(frame.size);
      use_own_buffer(index);
    }
    return std::span(frames_).subspan(placed, count - placed);
  }

 private:
  using Cells = std::array<FrameRing::Cell, wire::kBurstSize>;
  using Clock = std::chrono::steady_clock;

  struct Placement {
    rings::TxRing* ring;
    uint8_t* place;
    size_t size;
  };

  void use_own_buffer(size_t index) { frames_[index].data = (*cells_)[index].frame.data(); }

  void finish_large_frames(size_t placed) {
    size_t bytes = 0;
    for (size_t index = 0; index < placed; ++index) {
      const auto [ring, place, size] = placed_[index];
      if (frames_[index].data != place) rings::stream_frame(place, frames_[index].data, size);
      if (size >= rings::BulkCopyChoice::kSmallestStreamed) bytes += size;
    }
    if (choice_.streams()) rings::finish_streaming();
    choice_.note_burst(bytes, Clock::now() - std::exchange(first_large_at_, {}));
  }

  size_t placed_count_ = 0;
  /// Zero if this burst has no large frame.
  Clock::time_point first_large_at_;
  rings::BulkCopyChoice choice_;
  std::array<wire::TxFrame, wire::kBurstSize> frames_;
  std::array<Placement, wire::kBurstSize> placed_{};
  /// Aligned as in a ring.
  std::unique_ptr<Cells> cells_ = std::make_unique_for_overwrite<Cells>();
};

}  // namespace uroce::shared
