// What a requester may send now: its own window, and the window and pacing of its peer.
#pragma once

#include "roce/recovery/common.h"

namespace uroce::roce::recovery {

/// What the next run of a requester may be.
struct Allowance {
  /// The run ends once it has taken this many PSNs. If that is 0, `obstacle` says why.
  uint32_t psns = 0;
  /// The run's last packet asks for an ACK if more packets than this have gone without asking.
  uint32_t most_unasked = 0;
  Wait obstacle = Wait::nothing;
};

Allowance admit(Context& context, Qp& qp);

/// What the next request packet of a READ of several packets asks for.
struct ReadPart {
  /// If it is 0, `obstacle` says why.
  uint32_t psns = 0;
  /// For the BTH's reserved bits.
  uint32_t flags = 0;
  /// The time that the pacing gives its responses, if it has the flag kReadPart.
  Duration spacing{};
  Wait obstacle = Wait::nothing;
};

/// The part starts at next_psn, and the caller must send it. `wanted` is what the allowance leaves,
/// or the size of the hole if `fills_hole`.
ReadPart plan_read_part(Context& context, Qp& qp, const SendRequest& read, uint32_t wanted,
                        bool fills_hole);

/// A run of a reliable QP.
struct Run {
  PsnRange psns;
  Transmission::Kind kind;
  bool is_read_part;
};
void on_sent(Context& context, Qp& qp, const Run& run);
/// Whether the pacing and the peer's window still allow the rest of the QP's open run.
bool may_extend_run(const Context& context, const Qp& qp);
/// The open run has sent more packets, none of which asks for an ACK.
void on_run_extended(Context& context, Qp& qp, PsnRange psns);
void on_turn_end(Context& context, Qp& qp, Wait reason, bool has_sent);

// The rest is for this folder.

void set_window_limit(Context& context, Qp& qp);

inline uint32_t window_of(const Peer& peer) {
  if (!peer.is_controlled) return UINT32_MAX;
  // While the peer does not answer, each QP that tries in turn must not add a whole window.
  return peer.is_unresponsive ? peer.controller.quantum() : peer.controller.window();
}

/// Gives the first QP that waits for the peer's window a turn, if there is room for it.
void wake_next_waiter(Context& context, Peer& peer);

/// Brings the QP's share of its peer's window up to date.
inline void update_charge(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  // Packets that wait for a delayed ACK have long left the network. And a QP whose own peer QP is
  // gone must not hold up the others.
  const bool counts = qp.requester.awaits_ack() && state.probes == 0;
  const uint32_t charge = counts ? state.scoreboard.in_flight() : 0;
  state.peer->in_flight += charge - std::exchange(state.charged, charge);
  if (!state.peer->waiting.empty()) wake_next_waiter(context, *state.peer);
}

}  // namespace uroce::roce::recovery
