// ECN marks and CNPs. A standard peer's CNPs drive DCQCN, and a uroce peer's the controller.
#pragma once

#include "roce/recovery/common.h"

namespace uroce::roce::recovery {

/// A packet to the QP carries the mark of a congested switch.
void on_congestion_mark(Context& context, Qp& qp, const wire::Packet& packet);
void on_cnp(Context& context, Qp& qp);
/// A QP whose pacer has a limit has sent `bytes`.
void charge_pacer(Context& context, Qp& qp, uint64_t bytes);

// The rest is for this folder.

void send_cnp(Context& context, Qp& qp);

}  // namespace uroce::roce::recovery
