#include "roce/recovery/reordering.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

/// How long a hole with few packets behind it is taken for reordering.
constexpr Duration kReorderWait = 8us;
constexpr Duration kLongestPatience = 200us;
/// After this, the packets of a peer that has died go back to the other QPs.
constexpr Duration kLongestHold = 1s;
constexpr uint8_t kEagerResendsOfSelectivePeer = 2;

void report_gap(Context& context, Qp& qp) {
  if (qp.recovery.loss && context.options().repairs) {
    GapState& gap = qp.recovery.loss->gap;
    gap.report_at = kNever;
    gap.resent_up_to.reset();
    gap.patience = gap.patience > 1us ? gap.patience * 3 / 4 : Duration{};
    // Soft-RoCE heeds a second NAK only after an ACK.
    gap.ack_before_nak = true;
  }
  qp.responder.nak_outstanding = qp.recovery.gap_reported = true;
  context.count(qp, Counter::out_of_sequence);
  context.schedule_ack(qp, wire::kNakSequence);
}

void consider_gap(Context& context, Qp& qp) {
  GapState& gap = qp.recovery.loss->gap;
  gap.opened_at = std::min(gap.opened_at, context.now());
  if (gap.patience == Duration{} && gap.requests.size() >= HeldPackets::kLossThreshold) {
    return report_gap(context, qp);
  }
  gap.report_at = gap.opened_at + (gap.patience != Duration{} ? gap.patience : kReorderWait);
  context.timers().wake_by(qp, gap.report_at);
}

}  // namespace

void wake_for_gap(Context& context, Qp& qp) {
  GapState& gap = qp.recovery.loss->gap;
  if (gap.report_at <= context.now()) report_gap(context, qp);
  if (gap.requests.empty()) return;
  const Time expiry = gap.last_held_at + kLongestHold;
  if (expiry <= context.now()) return gap.requests.clear();
  context.timers().wake_by(qp, std::min(gap.report_at, expiry));
}

void on_request_ahead(Context& context, Qp& qp, const wire::Packet& packet) {
  // After an RNR NAK the requester sends everything again in any case.
  const bool holds =
      context.options().repairs && (!qp.responder.nak_outstanding || qp.recovery.gap_reported);
  LossState* loss = holds ? loss_state(context, qp) : nullptr;
  const bool held = loss != nullptr && loss->gap.requests.hold(packet, qp.responder.expected);
  if (held) {
    loss->gap.last_held_at = context.now();
    context.timers().wake_by(qp, context.now() + kLongestHold);
  }
  if (holds) context.count(held ? Counter::rx_held : Counter::rx_hold_overflow);
  if (qp.responder.nak_outstanding) {
    if (!held) context.count(Counter::rx_after_gap);
    return;
  }
  held ? consider_gap(context, qp) : report_gap(context, qp);
}

// A go-back-N requester must not be acknowledged ahead of its resends: an ACK for the end of a
// message that it has only half resent can stall Soft-RoCE.
void on_duplicate_request(Context& context, Qp& qp, const wire::Packet& packet) {
  if (!qp.recovery.loss) return;
  GapState& gap = qp.recovery.loss->gap;
  if (!packet.info->last()) {
    gap.eager_resends = packet.bth.ack_request() ? std::min(gap.eager_resends + 1, 255) : 0;
  }
  const Psn psn = packet.bth.psn();
  if (gap.latecomer == psn && psn + 1 != qp.responder.expected) {
    // It has come twice, so it was never lost.
    gap.patience = std::clamp(gap.lateness * 3 / 2, gap.patience, kLongestPatience);
    gap.latecomer.reset();
  }
  if (!gap.resent_up_to) return;
  if (gap.eager_resends < kEagerResendsOfSelectivePeer && psn + 1 != qp.responder.expected) {
    if (psn - *gap.resent_up_to > 0) gap.resent_up_to = psn;
    return;
  }
  gap.resent_up_to.reset();
  if (gap.eager_resends >= kEagerResendsOfSelectivePeer && !gap.requests.empty())
    consider_gap(context, qp);
}

[[gnu::noinline]] void release_held_requests(Context& context, Qp& qp, const wire::Packet& packet,
                                             bool was_naked, ExecuteRequest execute) {
  GapState& gap = qp.recovery.loss->gap;
  gap.report_at = kNever;
  gap.resent_up_to.reset();
  const Time opened_at = std::exchange(gap.opened_at, kNever);
  if (gap.requests.empty() && !was_naked) return;
  bool has_long_message = !packet.info->first() || !packet.info->last();
  const auto run = [&](const wire::Packet& held) {
    has_long_message = has_long_message || held.info->position != wire::Position::only;
    execute(context, qp, held);
  };
  const Psn after_hole = qp.responder.expected;
  while (!qp.responder.nak_outstanding && gap.requests.take(qp.responder.expected, run)) {
  }
  if (qp.responder.nak_outstanding) return gap.requests.clear();

  if (was_naked) on_duplicate_request(context, qp, packet);
  if (was_naked && opened_at != kNever && !packet.bth.ack_request()) {
    gap.latecomer = packet.bth.psn();
    gap.lateness = context.now() - opened_at;
  }
  const bool goes_back =
      was_naked && has_long_message && gap.eager_resends < kEagerResendsOfSelectivePeer;
  // If the hole goes on, so may the resends: only a later packet will show that this one is lost.
  if (qp.responder.expected == after_hole) return;
  if (goes_back) {
    gap.resent_up_to = after_hole.previous();
  } else if (gap.requests.distance_to_first(qp.responder.expected) != HeldPackets::kReach) {
    consider_gap(context, qp);
  }
}

}  // namespace uroce::roce::recovery
