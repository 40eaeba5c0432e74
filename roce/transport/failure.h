// The ways into the error states, and the flush that follows.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

void enter_error(Context& context, Qp& qp, Cause cause);

/// Fails the request at the head of the send queue. UC and UD go on receiving, in SQE.
void fail_requester(Context& context, Qp& qp, Cause cause);

/// Reports on the receive in use if there is one, and otherwise by an event.
void fail_responder(Context& context, Qp& qp, Cause cause);

/// Completes what is queued on a QP in SQE or ERR.
void flush_queues(Context& context, Qp& qp);

}  // namespace uroce::roce
