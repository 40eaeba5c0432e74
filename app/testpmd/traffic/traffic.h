// Sources and sinks of traffic. They know verbs and nothing of ports, peers or printing, so any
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
  /// From posting a batch to its completion, or a request to its reply. Ping-pong halves it.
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

  /// Whether a source has completed the last message that it will start.
  [[nodiscard]] virtual bool finished() const { return false; }

  /// Tells a sink how many messages its source completed. Throws Error if they did not come.
  virtual void verify_count(uint64_t /*messages*/) {}

  [[nodiscard]] const Totals& totals() const { return totals_; }

 protected:
  Totals totals_;
};

// The QpSet must outlive each of these.

/// Keeps each QP full of requests.
std::unique_ptr<Traffic> make_sender(const QpSet& qp_set);
/// The sink of messages that consume receives.
std::unique_ptr<Traffic> make_receiver(const QpSet& qp_set);
/// The sink of operations that give the responder no completion.
std::unique_ptr<Traffic> make_passive_target(const QpSet& qp_set);
/// The initiator is the source of the requests, and the target answers them.
std::unique_ptr<Traffic> make_request_reply(const QpSet& qp_set, Role role);

}  // namespace uroce::testpmd
