// Generators and sinks of traffic. They know verbs and nothing of ports, peers or printing, so any
// loop on any lcore can drive them.
#pragma once

#include <memory>

#include "app/testpmd/report/histogram.h"
#include "app/testpmd/traffic/qp_set.h"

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

  /// Polls the device once, and returns whether anything happened. The QPs must be connected.
  /// Throws Error if a request or a check fails.
  virtual bool step() = 0;

  /// Brings the totals up to date where completions do not. It costs a call for each QP.
  virtual void update_totals() {}

  /// Starts no more messages.
  virtual void stop() {}

  /// Whether an initiator has completed the last message that it will start.
  [[nodiscard]] virtual bool finished() const { return false; }

  /// Tells a target how many messages the initiator completed. Throws Error if they did not come.
  virtual void verify_count(uint64_t /*messages*/) {}

  [[nodiscard]] const Totals& totals() const { return totals_; }

 protected:
  Totals totals_;
};

/// Keeps each QP full of requests.
std::unique_ptr<Traffic> make_sender(const QpSet& qp_set);
/// The target of messages that consume receives.
std::unique_ptr<Traffic> make_receiver(const QpSet& qp_set);
/// The target of operations that it never hears of.
std::unique_ptr<Traffic> make_passive_target(const QpSet& qp_set);
std::unique_ptr<Traffic> make_ping_pong(const QpSet& qp_set, Role role);

/// Whichever of them the plan calls for. The QPs must outlive it.
inline std::unique_ptr<Traffic> make_traffic(const QpSet& qp_set, Role role) {
  if (qp_set.plan().ping_pong) return make_ping_pong(qp_set, role);
  if (role == Role::kInitiator) return make_sender(qp_set);
  return qp_set.plan().notifies() ? make_receiver(qp_set) : make_passive_target(qp_set);
}

}  // namespace uroce::testpmd
