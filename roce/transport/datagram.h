// What is particular to UD.
#pragma once

#include "roce/transport/engine.h"

namespace uroce::roce {

/// Points the QP's path at the target of its next request.
void aim_datagram(Engine& engine, Qp& qp, const DatagramTarget& target);

wire::Deth deth_for(const Qp& qp, const DatagramTarget& target);

void receive_datagram(Engine& engine, Qp& qp, const wire::Packet& packet);

}  // namespace uroce::roce
