// A responder that holds what comes behind a missing request, in place of dropping it.
#include "roce/transport/responder.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

using namespace std::chrono_literals;

/// How long a hole with few packets behind it is taken for reordering.
constexpr Duration kReorderWait = 8us;
constexpr Duration kLongestPatience = 200us;
/// After this, the packets of a peer that has died go back to the other QPs.
constexpr Duration kLongestHold = 1s;
constexpr uint8_t kEagerResendsOfSelectivePeer = 2;

void report_gap(Engine& engine, Qp& qp) {
  if (qp.trouble && engine.options().repairs) {
    GapState& gap = qp.trouble->gap;
    gap.report_at = kNever;
    gap.resent_up_to.reset();
    gap.patience = gap.patience > 1us ? gap.patience * 3 / 4 : Duration{};
    // Soft-RoCE heeds a second NAK only after an ACK.
    gap.ack_before_nak = true;
  }
  qp.responder.quiet = qp.responder.gap_reported = true;
  engine.count(qp, Counter::out_of_sequence);
  owe(engine, qp, wire::kNakSequence);
}

}  // namespace

void owe(Engine& engine, Qp& qp, uint8_t syndrome) {
  if (syndrome == wire::kAck) engine.count(qp, Counter::acks_queued);
  qp.responder.answer_due = true;
  qp.responder.syndrome = syndrome;
  engine.scheduler().answer_soon(qp);
}

void wake_for_gap(Engine& engine, Qp& qp) {
  GapState& gap = qp.trouble->gap;
  if (gap.report_at <= engine.now()) report_gap(engine, qp);
  if (gap.requests.empty()) return;
  const Time expiry = gap.last_held_at + kLongestHold;
  if (expiry <= engine.now()) return gap.requests.clear();
  engine.scheduler().wake_by(qp, std::min(gap.report_at, expiry));
}

void Responder::receive_ahead() {
  // After an RNR NAK the requester sends everything again in any case.
  const bool holds = engine_.options().repairs && (!state_.quiet || state_.gap_reported);
  Trouble* trouble = holds ? engine_.trouble_of(qp_) : nullptr;
  const bool held = trouble != nullptr && trouble->gap.requests.hold(packet_, state_.expected);
  if (held) {
    trouble->gap.last_held_at = engine_.now();
    engine_.scheduler().wake_by(qp_, engine_.now() + kLongestHold);
  }
  if (holds) engine_.count(held ? Counter::rx_held : Counter::rx_hold_overflow);
  if (state_.quiet) {
    if (!held) engine_.count(Counter::rx_after_gap);
    return;
  }
  held ? consider_gap() : report_gap(engine_, qp_);
}

void Responder::consider_gap() {
  GapState& gap = qp_.trouble->gap;
  gap.opened_at = std::min(gap.opened_at, engine_.now());
  if (gap.patience == Duration{} && gap.requests.size() >= HeldPackets::kLossThreshold) {
    return report_gap(engine_, qp_);
  }
  gap.report_at = gap.opened_at + (gap.patience != Duration{} ? gap.patience : kReorderWait);
  engine_.scheduler().wake_by(qp_, gap.report_at);
}

// A go-back-N requester must not be acknowledged ahead of its resends: an ACK for the end of a
// message that it has only half resent can stall Soft-RoCE.
void Responder::note_resend() {
  GapState& gap = qp_.trouble->gap;
  if (!info_.last()) {
    gap.eager_resends = packet_.bth.ack_request() ? std::min(gap.eager_resends + 1, 255) : 0;
  }
  const Psn psn = packet_.bth.psn();
  if (gap.latecomer == psn && psn + 1 != state_.expected) {
    // It has come twice, so it was never lost.
    gap.patience = std::clamp(gap.lateness * 3 / 2, gap.patience, kLongestPatience);
    gap.latecomer.reset();
  }
  if (!gap.resent_up_to) return;
  if (gap.eager_resends < kEagerResendsOfSelectivePeer && psn + 1 != state_.expected) {
    if (psn - *gap.resent_up_to > 0) gap.resent_up_to = psn;
    return;
  }
  gap.resent_up_to.reset();
  if (gap.eager_resends >= kEagerResendsOfSelectivePeer && !gap.requests.empty()) consider_gap();
}

void Responder::take_up_held(bool was_reported) {
  GapState& gap = qp_.trouble->gap;
  gap.report_at = kNever;
  gap.resent_up_to.reset();
  const Time opened_at = std::exchange(gap.opened_at, kNever);
  if (gap.requests.empty() && !was_reported) return;
  bool has_long_message = !info_.first() || !info_.last();
  const auto run = [&](const wire::Packet& held) {
    has_long_message = has_long_message || held.info->position != wire::Position::only;
    Responder(engine_, qp_, held).receive_in_turn();
  };
  const Psn after_hole = state_.expected;
  while (!state_.quiet && gap.requests.take(state_.expected, run)) {
  }
  if (state_.quiet) return gap.requests.clear();

  if (was_reported) note_resend();
  if (was_reported && opened_at != kNever && !packet_.bth.ack_request()) {
    gap.latecomer = packet_.bth.psn();
    gap.lateness = engine_.now() - opened_at;
  }
  const bool goes_back =
      was_reported && has_long_message && gap.eager_resends < kEagerResendsOfSelectivePeer;
  // If the hole goes on, so may the resends: only a later packet will show that this one is lost.
  if (state_.expected == after_hole) return;
  if (goes_back) {
    gap.resent_up_to = after_hole.previous();
  } else if (gap.requests.distance_to_first(state_.expected) != HeldPackets::kReach) {
    consider_gap();
  }
}

}  // namespace uroce::roce
