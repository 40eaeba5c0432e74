// A simulated Ethernet switch in virtual time. One seed gives one run.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>

#include "roce/base/random.h"
#include "test/support/station.h"

namespace uroce::test {

/// Chances from 0 to 1. A frame that a station sends to itself never meets the first four.
struct Faults {
  double loss = 0;
  double duplication = 0;
  double reordering = 0;
  /// One bit flips, anywhere in the frame.
  double corruption = 0;
  /// A reserve() gives fewer buffers than it could, or none.
  double back_pressure = 0;
  /// The longest that a reordered frame or a duplicate is late.
  Duration lateness = std::chrono::microseconds(20);
};

enum class Fate : uint8_t { pass, drop, hold };

class Fabric {
 public:
  /// Sees each frame as it is sent, before any fault, and may change it. It must call no verb.
  using Filter = std::function<Fate(Station& sender, Frame& frame)>;

  explicit Fabric(uint64_t seed) : random_(seed) {}

  Station& add_station(const StationConfig& config = {});
  [[nodiscard]] Station* owner_of(const IpAddress& address);

  void set_faults(const Faults& faults) { faults_ = faults; }
  /// An empty filter passes everything.
  void set_filter(Filter filter) { filter_ = std::move(filter); }
  /// Sends on, in order, the frames that the filter has held.
  void release_held();

  [[nodiscard]] Time now() const { return now_.load(std::memory_order_relaxed); }
  /// When the next frame reaches the switch.
  [[nodiscard]] Time next_event() const;
  void advance_to(Time time);

 private:
  friend class Station;

  struct Sent {
    Station* sender;
    Frame frame;
  };

  size_t buffers_granted(size_t room);
  void send(Station& sender, Frame frame, Time now);
  void route(Station& sender, Frame frame, Time now);
  void impair(Sent sent, Time arrival);
  void switch_frame(Sent sent, Time at);

  /// Not zero, so that no code can take time zero for "unset" and pass.
  std::atomic<Time> now_{Time(std::chrono::seconds(1))};
  Random random_;
  Faults faults_;
  Filter filter_;
  std::deque<Station> stations_;
  std::multimap<Time, Sent> inbound_;
  std::vector<Sent> held_;
};

}  // namespace uroce::test
