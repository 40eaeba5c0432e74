// What the parts of recovery share.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce::recovery {

/// A shorter wait in the host does not matter to the controller, and is not worth a report.
inline constexpr Duration kLeastReportedDelay = std::chrono::microseconds(2);

/// Null if there is no memory for it, and the QP must do without.
inline LossState* loss_state(Context& context, Qp& qp) {
  std::unique_ptr<LossState>& loss = qp.recovery.loss;
  if (!loss) loss.reset(new (std::nothrow) LossState(context.recovery().hold_pool));
  return loss.get();
}

inline void schedule_control(Context& context, Qp& qp, Control control) {
  qp.recovery.controls_due |= control;
  context.scheduler().schedule_ack(qp);
}

/// How many of the QP's packets fit in the memory for holding them.
inline uint32_t reach_of(const Context& context, const Qp& qp) {
  const size_t cost = HoldPool::cost_of(qp.attributes.path_mtu) + 2 * sizeof(void*);
  return std::clamp<size_t>(context.options().window_memory / cost, 1, Psn::kHalfSpace / 4);
}

/// A READ that is asked for again reads the memory later than the READs behind it did. Programs
/// rely on that order only around a READ of one packet, which may be of a lock or a version.
inline bool has_short_read(const Qp& qp) {
  uint32_t left = qp.requester.reads_in_flight;
  for (uint32_t index = qp.sends.head(); index != qp.requester.begun && left != 0; ++index) {
    const SendRequest& request = qp.sends.at(index);
    if (request.opcode == IBV_WR_RDMA_READ && request.packets == 1) return true;
    if (request.kind().needs_response) --left;
  }
  return false;
}

/// The place in the send queue of the request that `psn`, which is unacknowledged, belongs to.
inline uint32_t request_with(const Qp& qp, Psn psn) {
  const Psn base = qp.sends.front().first_psn;
  uint32_t first = qp.sends.head();
  for (uint32_t count = qp.requester.begun - first; count > 1;) {
    const uint32_t half = count / 2;
    if (qp.sends.at(first + half).first_psn.since(base) <= psn.since(base)) first += half;
    count -= half;
  }
  return first;
}

}  // namespace uroce::roce::recovery
