// The other half of a reliable requester: it hears ACKs, NAKs, replies and silence, completes
// requests in order, and goes back when something was lost.
#pragma once

#include "roce/transport/engine.h"
#include "roce/wire/precedent.h"

namespace uroce::roce {

class Completer {
 public:
  Completer(Engine& engine, Qp& qp) : engine_(engine), qp_(qp), state_(qp.requester) {}

  void receive(const wire::Packet& packet);

  /// The straight path: places the Middle responses that come next, and returns how many.
  size_t place_run(std::span<const wire::Follower> followers);

  /// The QP's wake-up time has come, which may be before its deadline.
  void wake();

  /// Sends everything that is unacknowledged again.
  void go_back();

 private:
  void receive_ack(Psn psn, uint8_t syndrome);
  void receive_nak(Psn psn, uint8_t syndrome);
  void receive_rnr_nak(Psn psn, uint8_t timer_code);
  void receive_reply(const wire::Packet& packet);
  Cause place_reply(const SendRequest& request, const wire::Packet& packet);

  void move_on();
  bool acknowledge_before(Psn end);
  void note_progress(Psn from);
  void take_credits(uint8_t syndrome);
  void measure_round_trip();
  void cut_timing_short();
  void take_up_held();
  void reply_was_lost(Psn reached, bool lacks_it = false);
  void request_was_lost();
  bool can_repair() { return engine_.options().repairs && engine_.trouble_of(qp_) != nullptr; }
  void retry(Cause if_exhausted);
  [[nodiscard]] Cause cause_of_silence() const;

  Engine& engine_;
  Qp& qp_;
  RequesterState& state_;
};

}  // namespace uroce::roce
