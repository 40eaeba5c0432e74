// A responder that holds the requests which come behind a missing one, in place of dropping them.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce::recovery {

/// Null if there is no memory for it, and the QP must do without.
inline LossState* loss_state(Context& context, Qp& qp) {
  std::unique_ptr<LossState>& loss = qp.recovery.loss;
  if (!loss) loss.reset(new (std::nothrow) LossState(context.recovery().hold_pool));
  return loss.get();
}

/// A request has come before the expected one. It is held or dropped, and the gap may get a NAK.
void on_request_ahead(Context& context, Qp& qp, const wire::Packet& packet);
void on_duplicate_request(Context& context, Qp& qp, const wire::Packet& packet);
/// The expected request has been answered with a NAK that is not for a gap.
inline void on_request_refused(Qp& qp) { qp.recovery.gap_reported = false; }

using ExecuteRequest = void (*)(Context& context, Qp& qp, const wire::Packet& packet);
void release_held_requests(Context& context, Qp& qp, const wire::Packet& packet, bool was_naked,
                           ExecuteRequest execute);

/// The responder has taken the expected request, so `execute` may get those held behind it.
inline void after_request_in_sequence(Context& context, Qp& qp, const wire::Packet& packet,
                                      bool was_naked, ExecuteRequest execute) {
  if (qp.recovery.loss && (was_naked || qp.recovery.loss->gap.is_open())) [[unlikely]] {
    release_held_requests(context, qp, packet, was_naked, execute);
  }
}

/// Whether the pending sequence NAK needs an ACK before it. It says so once.
inline bool takes_ack_before_nak(Qp& qp) {
  return qp.recovery.loss && std::exchange(qp.recovery.loss->gap.ack_before_nak, false);
}

inline Psn psn_to_acknowledge(const Qp& qp) {
  const LossState* loss = qp.recovery.loss.get();
  return loss != nullptr && loss->gap.resent_up_to ? *loss->gap.resent_up_to
                                                   : qp.responder.expected.previous();
}

/// Reports a hole that has outlasted any reordering, and gives up one that is never filled.
void wake_for_gap(Context& context, Qp& qp);

}  // namespace uroce::roce::recovery
