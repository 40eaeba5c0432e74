// A requester paces its READ responses by pacing the parts that ask for them. But the parts that
// pile up while the responder does not poll would be answered in one burst, which overflows a
// shallow queue. So each part says how soon the next may follow, and the responder keeps to that.
#pragma once

#include "roce/base/time.h"

namespace uroce::roce::recovery {

/// A part's place in the schedule of a ResponsePacer.
struct Departure {
  /// The earliest that the part can have reached the host.
  Time arrived_at{};
  /// On the pacer's clock.
  Time due{};
};

/// Schedules the parts from one address in the order in which they come, whatever their QPs. Its
/// clock stands still while the engine pauses, so that a pause delays the whole schedule.
class ResponsePacer {
 public:
  /// The part asks for `bytes`, and the next one is due `spacing` after it. The last two are
  /// those of EngineState.
  Departure schedule(uint32_t bytes, Duration spacing, Time now, Duration poll_gap,
                     Duration lone_wait);
  /// If that time is yet to come, the caller must ask again then.
  Time leaves_at(const Departure& departure, Time now);
  /// How long a pause and the pacing have held the part up. A wait for the port does not count,
  /// because that is a queue like any other on the path.
  [[nodiscard]] Duration host_delay(const Departure& departure) const {
    return departure.due + paused_for_ - departure.arrived_at;
  }

 private:
  void stop_clock_for_pause(Time now);

  Time next_due_{};
  /// How far the schedule may lag behind the clock, and so how much may leave at once.
  Duration slack_{};
  /// The earliest departure that somebody waits for.
  Time awaited_ = kNever;
  Duration paused_for_{};
  Time suspended_until_{};
  /// The engine paused past the last departure that it waited for.
  bool was_late_ = false;
};

}  // namespace uroce::roce::recovery
