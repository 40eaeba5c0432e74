// How many packets may be on their way to one peer. Rising round trips shrink it, and so does loss
// that comes with them; loss alone never does.
#pragma once

#include <cstdint>

#include "roce/base/time.h"

namespace uroce::roce::recovery {

/// It rises faster than it falls, as a timer that runs out early makes a queue longer still.
constexpr Duration smoothed_round_trip(Duration smoothed, Duration sample) {
  if (smoothed == Duration{}) return sample;
  return smoothed + (sample - smoothed) / (sample > smoothed ? 2 : 4);
}

class DelayWindow {
 public:
  explicit DelayWindow(bool through_nic = false);

  /// Never 0: a window of less than a packet is kept by pausing between packets.
  [[nodiscard]] uint32_t packets() const { return packets_; }
  [[nodiscard]] Duration pause() const;

  /// Many senders share a queue that has overflowed.
  [[nodiscard]] bool crowded() const { return crowded_; }
  /// Each loss wastes all that is in flight, so there should be no more than fills the path.
  [[nodiscard]] bool lean() const { return lean_rounds_ > 0; }
  /// 0 until measured.
  [[nodiscard]] Duration round_trip() const { return smoothed_; }
  [[nodiscard]] Duration least_round_trip() const { return least_; }

  /// How much one round trip differs from the next.
  [[nodiscard]] Duration jitter() const { return jitter_; }

  /// It grows only while it is what holds the QPs back.
  void note_full() { was_full_ = true; }
  void note_delivered(uint32_t count) { delivered_since_loss_ += count; }

  /// The sample of a resent packet may be too short, as the answer may be to its first copy.
  void measure(Duration round_trip, bool was_resent, Time now);

  struct Loss {
    /// Everything behind the lost packet has to be sent again.
    bool resends_all;
    /// It was sent after the last loss was noted.
    bool is_news;
    /// Only a timer says so.
    bool is_silence;
  };
  void note_loss(Loss loss, Time now);

 private:
  /// A burst. Only a crowded path, or a NIC's delay, takes the window lower.
  static constexpr float kRoomy = 32;
  /// Software ports need several bursts in flight, and have long delays with no congestion at all.
  static constexpr float kDeep = 4 * kRoomy;

  [[nodiscard]] Duration queueing() const { return latest_ - least_; }
  [[nodiscard]] Duration target() const;
  void resize(float size);

  float size_;
  uint32_t packets_;
  float packets_between_losses_ = kRoomy;
  uint64_t delivered_since_loss_ = 0;
  uint8_t lean_rounds_ = 0;
  bool through_nic_;
  bool crowded_ = false;
  bool doubling_ = true;
  bool was_full_ = false;
  Duration latest_{};
  Duration smoothed_{};
  Duration jitter_{};
  Duration least_{};
  Duration least_of_period_ = Duration::max();
  Time period_ends_{};
  Time adjusted_at_{};
  Time cut_at_{};
};

}  // namespace uroce::roce::recovery
