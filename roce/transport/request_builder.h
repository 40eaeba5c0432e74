// Gives work requests their PSNs, and builds their packets in the transmit batch. The requester
// decides when, and how many.
#pragma once

#include "roce/recovery/recovery.h"

namespace uroce::roce {

/// Adds packets from next_psn on, until they have taken `psns` or the send queue's `tail` is
/// reached. It stops early before a request that must wait, and returns the reason; and before one
/// that needs a run of its own or has got a cause of failure.
Wait add_request_packets(Context& context, Qp& qp, uint32_t tail, uint32_t psns);

/// Gives the request at `next` its PSNs, unless it has them, must wait or is faulty. A faulty one
/// gets its cause.
Wait begin_request(Context& context, Qp& qp, SendRequest& request);

/// Adds the packet of a READ, an atomic or a FLUSH. It takes a PSN for each response packet.
void add_read_or_atomic(Context& context, Qp& qp, const SendRequest& request,
                        const recovery::ReadPart& part);

/// Sets AckReq in the packet that was added last.
inline void ask_for_ack(Context& context, Qp& qp) {
  RequesterState& state = qp.requester;
  context.batch().set_ack_request();
  if (state.has_passed(state.ack_request_end)) state.ack_request_end = state.next_psn;
}

}  // namespace uroce::roce
