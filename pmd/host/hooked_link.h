// A stage that shows every frame to the program, which may take it, and add frames of its own.
#pragma once

#include <functional>

#include "pmd/host/counters.h"
#include "pmd/host/frame_queue.h"

namespace uroce::pmd {

enum class Direction : uint8_t { received, sent };

class HookedLink final : public wire::Link {
 public:
  /// Returns whether to pass the frame on. Frames that the hook injects go ahead of it.
  using Hook = std::function<bool(HookedLink&, Direction, Bytes)>;

  HookedLink(wire::Link& lower, size_t frame_size, Counters& counters);

  /// An empty hook passes every frame.
  void set(Hook hook) { hook_ = std::move(hook); }
  /// Returns false if too many frames are waiting. Throws Error if the frame does not fit.
  bool inject(Direction direction, Bytes frame);
  /// It has no hook and holds no frame, so it can be bypassed.
  [[nodiscard]] bool idle() const { return !hook_ && !holds_frames(); }
  [[nodiscard]] bool holds_frames() const { return !incoming_.empty() || !outgoing_.empty(); }

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

 private:
  void take_in(const wire::RxFrame& frame);
  Bytes with_tag(const wire::RxFrame& frame);

  wire::Link& lower_;
  size_t frame_size_;
  Counters& counters_;
  Hook hook_;
  std::span<wire::TxFrame> reserved_;
  FrameQueue incoming_;
  FrameQueue outgoing_;
  /// How many frames at the front of `incoming_` the engine is reading.
  size_t lent_ = 0;
  std::array<wire::RxFrame, wire::kBurstSize> burst_;
  std::vector<uint8_t> tagged_;
};

}  // namespace uroce::pmd
