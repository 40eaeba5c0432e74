// A model of one bulk TCP flow with CUBIC (RFC 9438) and perfect SACK, to compete with.
#pragma once

#include <deque>

#include "test/support/station.h"

namespace uroce::test {

/// Its segments only take room in the switch's queue towards a station. Nothing else loses them.
class CubicFlow {
 public:
  CubicFlow(Station& bottleneck, uint32_t segment_size, Duration round_trip, Time now);

  [[nodiscard]] Time next_event() const { return in_flight_.front().answered_at; }
  /// Takes the ACKs that are due, and fills the window.
  void run(Time now);
  /// For how long the segments that were delivered have used the bottleneck.
  [[nodiscard]] Duration link_time() const;

 private:
  struct Segment {
    Time sent_at;
    Time answered_at;
    bool is_lost;
  };

  void grow(Time now);
  void cut(Time now);

  Station& bottleneck_;
  size_t frame_size_;
  Duration round_trip_;
  std::deque<Segment> in_flight_;
  int64_t delivered_ = 0;
  double window_ = 10;
  /// W_max and W_est of the RFC. The first is 0 in slow start.
  double last_peak_ = 0;
  double reno_window_ = 0;
  /// The window that the cubic curve starts from.
  double window_after_cut_ = 0;
  Time cut_at_{};
};

}  // namespace uroce::test
