// Applies the two congestion controls to a QP: the delay window that it shares with the other QPs
// to its peer, and DCQCN where switches mark packets.
#pragma once

#include "roce/transport/engine.h"

namespace uroce::roce {

/// How many PSNs the QP may have open in this turn.
uint32_t admit(Engine& engine, Qp& qp);

/// The QP has more to send than admit() allowed.
void wait_for_peer_window(Engine& engine, Qp& qp);

/// Brings the QP's share of its peer's window up to date, and passes on any room that is left.
void settle(Engine& engine, Qp& qp);

/// The QP's path has been aimed at an address, whose window it now shares.
void join_peer(Engine& engine, Qp& qp) noexcept;

/// Gives the QP's share back, and parts it from its peer.
void leave_peer(Engine& engine, Qp& qp);

/// Whether the QP goes on at its earlier rate, past its share of the window, while a hole is
/// filled.
inline bool is_cruising(const Qp& qp) {
  using enum RepairState::Phase;
  if (!qp.trouble || qp.peer == nullptr || qp.peer->window.crowded()) return false;
  const RepairState& repair = qp.trouble->repair;
  return (repair.phase == resending_run && repair.trust > 0) || repair.phase == asking_again;
}

inline bool is_paced_by_peer(const Qp& qp) {
  return qp.peer != nullptr && (qp.peer->window.crowded() || is_cruising(qp));
}

/// When the QP's next new packet may go, and what sending `psns` of them does to that.
Time next_admission(const Qp& qp);
void charge_admission(Engine& engine, Qp& qp, uint32_t psns);

/// A packet to the QP carries the mark of a congested switch.
void note_congestion_mark(Engine& engine, Qp& qp);
void send_cnp(Engine& engine, Qp& qp);
void receive_cnp(Engine& engine, Qp& qp);

}  // namespace uroce::roce
