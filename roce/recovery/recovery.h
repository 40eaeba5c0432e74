// The one boundary of loss recovery and congestion control. The transport tells it of sends, ACKs
// and gaps, and asks it what may be sent. doc/recovery.md has the rules.
#pragma once

#include "roce/recovery/congestion.h"
#include "roce/recovery/reordering.h"
#include "roce/recovery/retransmitter.h"

namespace uroce::roce::recovery {

// A QP's life. attach(), detach(), on_cnp(), on_congestion_mark() and charge_pacer() are in
// congestion.h.

/// The QP has entered ERR.
void on_error(Context& context, Qp& qp);
/// The timer wheel has woken the QP.
void on_timer(Context& context, Qp& qp);

// The requester.

/// What the next run of a requester may be.
struct Allowance {
  /// The run ends once it has taken this many PSNs. If that is 0, `obstacle` says why.
  uint32_t psns = 0;
  /// How many response packets one READ request may ask for.
  uint32_t read_psns = UINT32_MAX;
  /// The run's last packet asks for an ACK if more packets than this would be left without.
  uint32_t most_unasked = 0;
  bool asks_after_each_message = false;
  Wait obstacle = Wait::nothing;
};

Allowance admit(Context& context, Qp& qp);
/// A reliable QP has sent the PSNs from `first` up to its next_psn. This may move next_psn.
void on_sent(Context& context, Qp& qp, Psn first, bool is_resend);
void on_turn_end(Context& context, Qp& qp, Wait reason, bool has_sent);

// The completer.

/// The oldest unacknowledged PSN has moved on from `from`.
void on_progress(Context& context, Qp& qp, Psn from);
/// The completer has dealt with an ACK, a NAK or a response.
inline void on_feedback_end(Context& context, Qp& qp) { settle(context, qp); }

/// A response has come before an earlier one.
void on_response_ahead(Context& context, Qp& qp, const wire::Packet& packet);
/// The peer has executed all before `reached`, and a response before that is missing. False if the
/// completer must go back.
bool on_response_missing(Context& context, Qp& qp, Psn reached, bool peer_lacks_reached);
/// The peer lacks the oldest request. False if the completer must go back.
bool on_request_missing(Context& context, Qp& qp);
/// Whether the QP does better than go-back-N.
inline bool is_selective(Context& context, Qp& qp) {
  return context.options().repairs && loss_state(context, qp) != nullptr;
}

enum class GoBack : uint8_t {
  /// Packets of the earlier try are still on their way, and will show the same loss again.
  after_gap,
  /// Nothing of the earlier try is on its way any more.
  afresh,
};
void on_go_back(Qp& qp, GoBack why);

/// A response has been placed, so `completer` may now take what was held behind it.
template <class Completer>
void release_held_responses(Context& context, Qp& qp, Completer& completer) {
  if (!qp.recovery.loss) return;
  RetransmitState& repair = qp.recovery.loss->repair;
  const RequesterState& state = qp.requester;
  const auto place = [&](const wire::Packet& held) { completer.receive_response(held); };
  while (repair.reached && qp.state != IBV_QPS_ERR) {
    if (repair.replies.take(state.unacknowledged, place)) continue;
    const Psn before = state.unacknowledged;
    const Psn reached = *repair.reached;
    const bool lacks_reached = repair.lacks_reached;
    if (reached == before) {
      repair.reached.reset();
      if (repair.phase == RetransmitState::Phase::asking_again)
        repair.phase = RetransmitState::Phase::none;
      repair.replies.clear();
      if (lacks_reached && state.outstanding() != 0) completer.request_was_lost();
    } else if (!completer.acknowledge_before(reached) && state.unacknowledged == before) {
      return Retransmitter(context, qp).reply_is_missing();
    }
  }
}

// The responder's calls are in reordering.h.

}  // namespace uroce::roce::recovery
