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

}  // namespace uroce::roce
