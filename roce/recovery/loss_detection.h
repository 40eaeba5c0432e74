// What a requester makes of ACKs, NAKs, reports, responses and timeouts: which packets are lost,
// and whether to resend just those or to go back.
#pragma once

#include "roce/recovery/admission.h"

namespace uroce::roce::recovery {

/// The oldest unacknowledged PSN has moved on.
void on_progress(Context& context, Qp& qp);
/// Whether the next response, in mid-message, may be placed without a call to recovery. It has
/// heard of progress in this poll step already, and catches up with the next call.
inline bool may_skip_progress(Context& context, const Qp& qp) {
  const QpState& state = qp.recovery;
  return context.recovery().latest_progress == std::pair(context.now(), qp.number) &&
         !state.scoreboard.has_holes() && qp.requester.next_psn - qp.requester.unacknowledged > 1;
}

/// How much of a round trip was a wait in the peer's host, at most.
struct HostDelay {
  /// From a report. The window must cover this wait, as it does the path.
  Duration of_request{};
  /// From a response. The window must not cover this one. The responder paces by the window over
  /// the round trip, so a longer wait would slow it, and lengthen the wait again.
  Duration of_part{};
};
inline HostDelay host_delay_in(const Qp& qp, const wire::Packet& response) {
  const bool has_delay = (response.bth.ack_request_and_psn & wire::kHostDelayInAeth) != 0 &&
                         qp.recovery.is_selective && response.info().has(wire::Header::aeth);
  return {.of_part = std::chrono::microseconds(has_delay ? response.aeth().msn() : 0)};
}
/// The completer has dealt with an ACK, a NAK or a response.
void on_feedback_end(Context& context, Qp& qp, HostDelay host_delay);

// These two return whether a packet is now known to have been delivered.
bool on_report(Context& context, Qp& qp, const wire::Sack& report);
/// A response has come before an earlier one.
bool on_response_ahead(Context& context, Qp& qp, const wire::Packet& packet);

/// A response has come for a PSN that is not open.
void on_duplicate_response(Context& context, Qp& qp);
/// The peer has executed all before `reached`, and a response before that is missing. False if the
/// completer must spend a retry and go back.
bool on_response_missing(Context& context, Qp& qp, Psn reached);
/// A sequence NAK has come. False if the completer must spend a retry and go back.
bool on_request_missing(Context& context, Qp& qp);

/// A retry has been spent on an ACK timeout. False if the completer must go back. A uroce peer that
/// answers no probe has most likely paused, so its first timeout resends nothing.
bool on_ack_timeout(Context& context, Qp& qp);

enum class GoBack : uint8_t {
  /// Packets of the earlier try are still on their way, and will show the same loss again.
  after_gap,
  /// Nothing of the earlier try is on its way any more.
  afresh,
};
/// Makes the requester send everything that is unacknowledged again.
void go_back(Context& context, Qp& qp, GoBack why);

/// An ACK has shown that the peer expects the oldest unacknowledged PSN. If it had reported that
/// packet as held, it has let go of it. A response shows no such thing: the ACK follows it.
inline void on_ack(Context& context, Qp& qp) {
  if (qp.recovery.scoreboard.has_arrived(qp.requester.unacknowledged)) [[unlikely]] {
    go_back(context, qp, GoBack::after_gap);
  }
}

inline bool has_resends(const Qp& qp) {
  return qp.recovery.scoreboard.has_losses() || qp.recovery.resends_oldest;
}
struct Resend {
  /// Empty if there is nothing more to resend.
  PsnRange psns;
  /// The place in the send queue of the request that the first PSN belongs to.
  uint32_t request = 0;
  /// False for a probe, which asks for all that is left of a READ.
  bool fills_hole = false;
};
/// What to send before any new packet. It may go back instead.
Resend next_resend(Context& context, Qp& qp);

/// A response has been placed, so `completer` may now take what was held behind it.
template <class Completer>
void release_held_responses(Qp& qp, Completer& completer) {
  LossState* loss = qp.recovery.loss.get();
  if (loss == nullptr) return;
  const auto place = [&](const wire::Packet* held) { completer.receive_response(*held); };
  while (loss->executed && qp.state != IBV_QPS_ERR) {
    const Psn missing = qp.requester.unacknowledged;
    if (loss->responses.take(missing, place)) continue;
    if (*loss->executed - missing <= 0) return loss->executed.reset();
    completer.acknowledge_before(*loss->executed);
    if (qp.requester.unacknowledged == missing) return;
  }
}

// The rest is for this folder.

void arm_probe(Context& context, Qp& qp);
void on_oldest_resent(Context& context, Qp& qp, PsnRange psns);
void on_loss_timer(Context& context, Qp& qp);

}  // namespace uroce::roce::recovery
