// A stage that puts seeded faults on the frames sent through it.
#pragma once

#include <vector>

#include "pmd/host/hooked_link.h"
#include "roce/base/random.h"

namespace uroce::pmd {

/// Each rate is a probability per frame.
struct Impairment {
  uint64_t seed = 0;
  double loss = 0;
  double duplication = 0;
  double reordering = 0;
  double corruption = 0;

  [[nodiscard]] bool any() const { return loss + duplication + reordering + corruption > 0; }
};

class ImpairedLink final : public wire::Link {
 public:
  /// A frame that is held back goes out after this long, if too few others come to overtake it.
  static constexpr Duration kLongestHold = std::chrono::microseconds(100);

  /// Where corruption may strike.
  enum class Damage : uint8_t { ip_packet, udp_payload };

  ImpairedLink(wire::Link& lower, size_t frame_size, Counters& counters,
               Damage damage = Damage::ip_packet);

  /// Throws Error if a rate is no probability.
  void set(const Impairment& impairment);
  /// It has no faults to make and holds no frame, so it can be bypassed.
  [[nodiscard]] bool idle() const { return !rates_.any() && !holds_frames() && lower_.idle(); }
  [[nodiscard]] bool holds_frames() const {
    return !queue_.empty() || !held_.empty() || lower_.holds_frames();
  }
  /// Sends what it holds at once, as far as the port takes it.
  void send_held(Time now);
  /// The stage below, which sees the frames as they go to the port.
  HookedLink& hooked() { return lower_; }

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

 private:
  enum class Fate : uint8_t { passed, lost, duplicated, held };

  Fate draw_fate(MutableBytes frame);
  void enqueue(Bytes frame, Fate fate, Time now);
  void release_held();

  HookedLink lower_;
  Counters& counters_;
  Damage damage_;
  Impairment rates_;
  Random random_{0};
  std::span<wire::TxFrame> reserved_;
  FrameQueue queue_;
  std::vector<uint8_t> held_;
  uint32_t overtakers_left_ = 0;
  Time release_time_;
};

}  // namespace uroce::pmd
