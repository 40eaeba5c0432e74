// Applies the two congestion controls to a QP: the delay window that it shares with the other QPs
// to its peer, and DCQCN where switches mark packets.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce::recovery {

/// How many PSNs the QP may have open in this turn.
uint32_t window_of(Context& context, Qp& qp);

/// The QP has more to send than window_of() allowed.
void wait_for_peer_window(Context& context, Qp& qp);

/// Brings the QP's share of its peer's window up to date, and passes on any room that is left.
void settle(Context& context, Qp& qp);

/// The QP's path has been aimed at an address, whose window it now shares.
void attach(Context& context, Qp& qp) noexcept;

/// Gives the QP's share back, and parts it from its peer.
void detach(Context& context, Qp& qp);

/// Whether the QP goes on at its earlier rate, past its share of the window, while a hole is
/// filled.
inline bool is_cruising(const Qp& qp) {
  using enum RetransmitState::Phase;
  if (!qp.recovery.loss || qp.recovery.peer == nullptr || qp.recovery.peer->window.crowded())
    return false;
  const RetransmitState& repair = qp.recovery.loss->repair;
  return (repair.phase == resending_run && repair.trust > 0) || repair.phase == asking_again;
}

inline bool is_paced_by_peer(const Qp& qp) {
  return qp.recovery.peer != nullptr && (qp.recovery.peer->window.crowded() || is_cruising(qp));
}

/// When the QP's next new packet may go, and what sending `psns` of them does to that.
Time next_admission(const Qp& qp);
void charge_admission(Context& context, Qp& qp, uint32_t psns);

/// A packet to the QP carries the mark of a congested switch.
void on_congestion_mark(Context& context, Qp& qp);
void send_cnp(Context& context, Qp& qp);
inline void send_pending_cnp(Context& context, Qp& qp) {
  if (qp.recovery.loss && qp.recovery.loss->cnp_due) send_cnp(context, qp);
}

/// A QP whose pacer has a limit has sent `bytes`.
void charge_pacer(Context& context, Qp& qp, uint64_t bytes);

void on_cnp(Context& context, Qp& qp);

}  // namespace uroce::roce::recovery
