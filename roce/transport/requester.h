// Turns a QP's send queue into request packets, for every transport.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

/// Sends up to `quota` packets, for which the batch has room. The QP gets another turn if only the
/// quota stopped it.
void send_requests(Context& context, Qp& qp, uint32_t quota);

/// Raises SQ_DRAINED if the QP is in SQD, has just finished what it had begun, and was asked to.
inline void notify_if_drained(Context& context, Qp& qp) {
  if (!qp.attributes.notify_drained || qp.state != IBV_QPS_SQD || qp.is_draining()) return;
  qp.attributes.notify_drained = false;
  context.events().qp_event(qp, IBV_EVENT_SQ_DRAINED);
}

/// Starts the ACK timeout, unless it is running or the QP has none.
inline void start_ack_timeout(Context& context, Qp& qp) {
  if (qp.requester.deadline != kNever || qp.attributes.timeout == 0) return;
  qp.requester.deadline = context.now() + wire::timeout_of(qp.attributes.timeout);
  context.timers().wake_by(qp, qp.requester.deadline);
}

}  // namespace uroce::roce
