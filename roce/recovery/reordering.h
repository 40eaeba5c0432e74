// A responder that holds the requests which come behind a missing one, in place of dropping them.
#pragma once

#include "roce/recovery/agreement.h"

namespace uroce::roce::recovery {

/// A request has come before the expected one. It is held or dropped, and the gap is reported.
void on_request_ahead(Context& context, Qp& qp, const wire::Packet& packet);
/// A part of a READ has come ahead, and is to be answered at once. False if it must be held.
bool on_part_ahead(Context& context, Qp& qp, PsnRange psns, bool& is_duplicate);
/// Whether that PSN, which the responder has not passed, was in a part that it answered ahead.
inline bool was_answered_ahead(const Qp& qp, Psn psn) {
  return qp.recovery.loss && qp.recovery.loss->requests.is_done(psn);
}
void on_duplicate_request(Context& context, Qp& qp, const wire::Packet& packet);
/// The expected request has been answered with a NAK that is not for a gap.
inline void on_request_refused(Qp& qp) {
  qp.recovery.nak_was_for_gap = false;
  forget_echo(qp);
}

using ExecuteRequest = void (*)(Context& context, Qp& qp, const wire::Packet& packet);
void release_held_requests(Context& context, Qp& qp, const wire::Packet& packet, bool was_naked,
                           ExecuteRequest execute);

/// Whether the responder holds no request, and follows no gap or resends.
inline bool is_in_order(const Qp& qp) {
  const LossState* loss = qp.recovery.loss.get();
  return loss == nullptr ||
         (loss->requests.empty() && !loss->gap.resent_up_to && loss->gap.opened_at == kNever);
}

/// The responder has taken the expected request, so `execute` may get those held behind it.
inline void after_request_in_sequence(Context& context, Qp& qp, const wire::Packet& packet,
                                      bool was_naked, ExecuteRequest execute) {
  if (qp.recovery.loss && (was_naked || !is_in_order(qp))) [[unlikely]] {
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

// The rest is for this folder.

/// Sends a NAK for a hole that has outlasted any reordering, and gives up one that is never filled.
void on_gap_timer(Context& context, Qp& qp);

}  // namespace uroce::roce::recovery
