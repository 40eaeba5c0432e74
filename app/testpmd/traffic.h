// Generators and sinks of traffic. They know verbs and nothing of ports, peers or printing, so any
// loop on any lcore can drive them.
#pragma once

#include <memory>

#include "app/testpmd/histogram.h"
#include "app/testpmd/lanes.h"

namespace uroce::testpmd {

struct Totals {
  uint64_t messages = 0;
  /// Bytes that were compared with what they should be.
  uint64_t checked_bytes = 0;
  /// From posting a batch to its completion, or half of a ping-pong's round trip.
  Histogram latency;
};

class Traffic {
 public:
  virtual ~Traffic() = default;

  /// Polls the device once, and returns whether anything happened. The lanes must be connected.
  /// Throws Error if a request or a check fails.
  virtual bool step() = 0;

  /// Brings the totals up to date where completions do not. It costs a call for each QP.
  virtual void survey() {}

  /// Starts no more messages.
  virtual void stop() {}

  /// Whether an initiator has completed the last message that it will start.
  [[nodiscard]] virtual bool finished() const { return false; }

  /// Tells a target how many messages the initiator completed. Throws Error if they did not come.
  virtual void settle(uint64_t /*messages*/) {}

  [[nodiscard]] const Totals& totals() const { return totals_; }

 protected:
  Totals totals_;
};

/// Keeps each lane full of requests.
std::unique_ptr<Traffic> make_sender(const Lanes& lanes);
/// The target of messages that consume receives.
std::unique_ptr<Traffic> make_receiver(const Lanes& lanes);
/// The target of operations that it never hears of.
std::unique_ptr<Traffic> make_bystander(const Lanes& lanes);
std::unique_ptr<Traffic> make_ping_pong(const Lanes& lanes, Role role);

/// Whichever of them the plan calls for. The lanes must outlive it.
inline std::unique_ptr<Traffic> make_traffic(const Lanes& lanes, Role role) {
  if (lanes.plan().ping_pong) return make_ping_pong(lanes, role);
  if (role == Role::kInitiator) return make_sender(lanes);
  return lanes.plan().notifies() ? make_receiver(lanes) : make_bystander(lanes);
}

}  // namespace uroce::testpmd
