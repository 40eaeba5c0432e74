// Sends a reliable responder's packets in PSN order: first its responses to READs and atomics, and
// only then an ACK or NAK.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

/// Sends up to `quota` response packets, for which the batch has room, and then a pending ACK or
/// NAK. The QP gets another turn if more is left.
void send_responses(Context& context, Qp& qp, uint32_t quota);

/// For a QP from the scheduler's list of ACKs: sends its CNP, and then its ACK or NAK, or one
/// packet of the responses that must go first. The batch has room for one packet.
void send_ack(Context& context, Qp& qp);

void make_ack_early(Context& context, Qp& qp);

/// To be called before the QP queues a response, or fails. If completions wait for its pending ACK,
/// this makes sure that the ACK goes first. A response could stand for it, but may have to wait.
inline void protect_pending_ack(Context& context, Qp& qp) {
  const ResponderState& state = qp.responder;
  if (state.ack_pending && !state.has_responses_to_send() &&
      context.completions().has_unpublished()) [[unlikely]] {
    make_ack_early(context, qp);
  }
}

}  // namespace uroce::roce
