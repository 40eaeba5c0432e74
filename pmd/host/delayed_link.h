// A stage that delays every received frame by the same time, as a long cable would.
//
// Delaying on arrival, not on departure, loses nothing when the sender exits.
#pragma once

#include <deque>
#include <vector>

#include "pmd/host/counters.h"
#include "roce/wire/link.h"

namespace uroce::pmd {

class DelayedLink final : public wire::Link {
 public:
  /// While it holds this many frames, later ones wait in the port.
  static constexpr size_t kMostFrames = 16384;

  DelayedLink(wire::Link& lower, Duration delay, Counters& counters)
      : lower_(lower), delay_(delay), counters_(counters) {}

  /// When the next frame is due.
  [[nodiscard]] Time deadline() const { return held_.size() > lent_ ? held_[lent_].due : kNever; }

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override { return lower_.reserve(); }
  void transmit(size_t count, Time now) override { lower_.transmit(count, now); }

 private:
  struct Held {
    Time due;
    wire::RxFrame frame;
    std::vector<uint8_t> bytes;
  };

  void hold(const wire::RxFrame& frame, Time due) noexcept;

  wire::Link& lower_;
  Duration delay_;
  Counters& counters_;
  std::deque<Held> held_;
  /// How many frames at the front the engine is reading.
  size_t lent_ = 0;
  std::array<wire::RxFrame, wire::kBurstSize> burst_;
};

}  // namespace uroce::pmd
