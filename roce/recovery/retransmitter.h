// Decides what a requester sends again, when it may do better than go back after a timeout. All
// that it sends is legal towards any responder; doc/recovery.md has the rules.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce::recovery {

class Retransmitter {
 public:
  /// The QP must have its LossState.
  Retransmitter(Context& context, Qp& qp)
      : context_(context), qp_(qp), state_(qp.requester), repair_(qp.recovery.loss->repair) {}

  /// Whether a NAK of the oldest open packet is about a copy that has been sent again since.
  [[nodiscard]] bool expects_nak() const;
  /// Whether our own probe may have drawn a NAK, which then costs no retry.
  [[nodiscard]] bool has_probed() const {
    return repair_.probed && repair_.phase != RetransmitState::Phase::none;
  }

  /// The peer lacks the oldest open request.
  void request_is_missing();

  /// The oldest open request's reply is missing, and the peer has executed all before `reached`.
  void note_reached(Psn reached, bool lacks_it);
  void hold_reply(const wire::Packet& packet);
  /// Asks for the missing reply, unless it may only be late or has been asked for.
  void reply_is_missing();

  void note_progress();
  void time_out();

 private:
  using Phase = RetransmitState::Phase;

  void resend_requests();
  void ask_again();
  void note_loss(bool resends_all);
  void drop_replies();
  void probe();
  void go_back();
  void start_run(Phase phase, uint32_t psns);
  void begin(Phase phase);
  [[nodiscard]] uint32_t run_length(bool is_trial) const;
  [[nodiscard]] uint32_t rest_of_oldest() const;
  void look_again_soon();

  Context& context_;
  Qp& qp_;
  RequesterState& state_;
  RetransmitState& repair_;
};

/// Starts the timer that ends a silence long before the ACK timeout would.
void arm_probe(Context& context, Qp& qp);

/// Moves the requester from the end of a run to the first packet that it has never sent.
void end_run(Qp& qp);

}  // namespace uroce::roce::recovery
