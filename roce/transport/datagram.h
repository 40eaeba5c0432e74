// What is particular to UD.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

inline bool has_datagram_path(const Qp& qp, const DatagramTarget& target) {
  return qp.path.vector() == target.vector && qp.attributes.peer == target.qp;
}

/// Points the QP's path at the target of its next request.
void set_datagram_path(Context& context, Qp& qp, const DatagramTarget& target);

wire::Deth deth_for(const Qp& qp, const DatagramTarget& target);

// These three are for datagrams whose next hop is still being looked for.

/// False if the neighbour queue is full and the neighbour may yet answer, so that the QP had better
/// wait than lose the datagram.
bool may_queue_datagram(Context& context, Qp& qp);
/// Copies the packet into the neighbour queue, or drops and counts it. may_queue_datagram() has
/// allowed it, and `payload` is null if the packet holds it already.
Cause queue_datagram(Context& context, Qp& qp, TxPacket packet, const uint8_t* payload);
/// Sends the queued datagrams whose neighbour has answered, and drops those whose search failed.
void send_resolved_datagrams(Context& context);

void receive_datagram(Context& context, Qp& qp, const wire::Packet& packet);

}  // namespace uroce::roce
