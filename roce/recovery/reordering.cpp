#include "roce/recovery/reordering.h"
#include "roce/recovery/port_sharing.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

/// After this, the packets of a peer that has died go back to the other QPs.
constexpr Duration kLongestHold = 1s;

// The rest are for a standard peer. It resends everything, so holding much for it gains little.
constexpr uint32_t kStandardReach = 1024;
constexpr size_t kMostStandardPackets = 8192;
/// Fewer packets than this behind a hole may be mere reordering, as in TCP.
constexpr uint32_t kLossThreshold = 3;
/// How long such a hole is taken for reordering, at first and at most.
constexpr Duration kFirstReorderWindow = 8us;
constexpr Duration kLongestReorderWindow = 200us;
constexpr uint8_t kAskingResendsOfSelectivePeer = 2;

ReorderBuffer::Limits limits_of(Context& context, const Qp& qp) {
  const size_t memory = context.options().window_memory;
  if (qp.recovery.is_selective) return {reach_of(context, qp), memory};
  return {kStandardReach,
          context.recovery().hold_pool.packets() < kMostStandardPackets ? memory : 0};
}

/// Null if the QP is to hold nothing.
LossState* holder_of(Context& context, Qp& qp) {
  // After an RNR NAK the requester sends everything again in any case.
  const bool holds = !qp.responder.nak_outstanding || qp.recovery.nak_was_for_gap;
  return holds && context.options().repairs ? loss_state(context, qp) : nullptr;
}

void note_held(Context& context, Qp& qp) {
  qp.recovery.loss->last_held_at = context.now();
  context.timers().wake_by(qp, context.now() + kLongestHold);
}

// The parts that have been answered stay marked, because the requester will not send them again.
void drop_held(LossState& loss) {
  loss.requests.drop_packets();
  loss.arrivals.clear();
}

/// A READ takes a PSN for each response.
PsnRange psns_to_report(const Qp& qp, const wire::Packet& request) {
  const bool is_read = request.info().operation == wire::Operation::read;
  const uint32_t length = is_read ? uint32_t{request.reth().length} : 0;
  const uint32_t longest = wire::Sack::kLongestRange * qp.attributes.path_mtu;
  return {request.bth.psn(), qp.attributes.packets_for(std::min(length, longest))};
}

void count_duplicate(QpState& state) {
  ++state.duplicates;
  state.has_new_duplicates = true;
}

void send_nak(Context& context, Qp& qp) {
  if (qp.recovery.loss && context.options().repairs) {
    GapState& gap = qp.recovery.loss->gap;
    gap.nak_at = kNever;
    gap.resent_up_to.reset();
    // Each real loss shrinks the reorder window.
    gap.reorder_window = gap.reorder_window > 1us ? gap.reorder_window * 3 / 4 : Duration{};
    // Soft-RoCE heeds a second NAK only after an ACK.
    gap.ack_before_nak = true;
  }
  qp.responder.nak_outstanding = qp.recovery.nak_was_for_gap = true;
  context.count(qp, Counter::out_of_sequence);
  context.schedule_ack(qp, wire::kNakSequence);
}

void consider_nak(Context& context, Qp& qp) {
  GapState& gap = qp.recovery.loss->gap;
  gap.opened_at = std::min(gap.opened_at, context.now());
  const bool has_reordered = gap.reorder_window != Duration{};
  if (!has_reordered && qp.recovery.loss->requests.size() >= kLossThreshold) {
    return send_nak(context, qp);
  }
  gap.nak_at = gap.opened_at + (has_reordered ? gap.reorder_window : kFirstReorderWindow);
  context.timers().wake_by(qp, gap.nak_at);
}

// A go-back-N requester must not be acknowledged ahead of its resends: an ACK for the end of a
// message that it has only half resent can stall Soft-RoCE.
void follow_resends(Context& context, Qp& qp, const wire::Packet& packet) {
  GapState& gap = qp.recovery.loss->gap;
  if (!packet.info().last()) {
    gap.asking_resends = packet.bth.ack_request() ? std::min(gap.asking_resends + 1, 255) : 0;
  }
  const Psn psn = packet.bth.psn();
  const bool has_caught_up = psn + 1 == qp.responder.expected;
  if (gap.late_psn == psn && !has_caught_up) {
    // It has come twice, so it was never lost.
    gap.reorder_window =
        std::clamp(gap.lateness * 3 / 2, gap.reorder_window, kLongestReorderWindow);
    gap.late_psn.reset();
  }
  if (!gap.resent_up_to) return;
  const bool goes_back = gap.asking_resends < kAskingResendsOfSelectivePeer;
  if (goes_back && !has_caught_up) {
    if (psn - *gap.resent_up_to > 0) gap.resent_up_to = psn;
    return;
  }
  gap.resent_up_to.reset();
  if (!goes_back && !qp.recovery.loss->requests.empty()) consider_nak(context, qp);
}

}  // namespace

void on_gap_timer(Context& context, Qp& qp) {
  LossState& loss = *qp.recovery.loss;
  if (loss.gap.nak_at <= context.now()) send_nak(context, qp);
  if (loss.requests.empty()) return;
  const Time expiry = loss.last_held_at + kLongestHold;
  if (expiry <= context.now()) return drop_held(loss);
  context.timers().wake_by(qp, std::min(loss.gap.nak_at, expiry));
}

bool on_part_ahead(Context& context, Qp& qp, PsnRange psns, bool& is_duplicate) {
  LossState* loss = qp.recovery.is_selective ? holder_of(context, qp) : nullptr;
  if (loss == nullptr) return false;
  is_duplicate = loss->requests.has(psns.first);
  const bool is_first_hole = loss->requests.empty();
  if (!loss->requests.mark_done(psns, qp.responder.expected, limits_of(context, qp))) return false;
  if (is_first_hole) context.count(qp, Counter::out_of_sequence);
  note_held(context, qp);
  return true;
}

void on_request_ahead(Context& context, Qp& qp, const wire::Packet& packet) {
  bool is_held = false;
  if (LossState* loss = holder_of(context, qp); loss != nullptr) {
    const bool is_first_hole = loss->requests.empty();
    if (qp.recovery.is_selective && loss->requests.has(packet.bth.psn()))
      count_duplicate(qp.recovery);
    is_held = loss->requests.hold(packet, qp.responder.expected, limits_of(context, qp));
    on_packet_behind_hole(context, is_held);
    // The log is kept for a standard peer too, as that may yet agree.
    const bool starts_range = is_held && !loss->arrivals.add(psns_to_report(qp, packet));
    if (is_held) note_held(context, qp);
    // If it could not be held, a later report or probe shows it as lost.
    if (qp.recovery.is_selective) {
      if (is_first_hole) context.count(qp, Counter::out_of_sequence);
      if ((starts_range || (is_held && packet.bth.ack_request())) && !qp.responder.ack_pending) {
        context.schedule_ack(qp, wire::kAck);
      }
      return;
    }
  }
  if (qp.responder.nak_outstanding) {
    if (!is_held) context.count(Counter::rx_after_gap);
    return;
  }
  is_held ? consider_nak(context, qp) : send_nak(context, qp);
}

void on_duplicate_request(Context& context, Qp& qp, const wire::Packet& packet) {
  if (!qp.recovery.is_selective) {
    if (qp.recovery.loss) follow_resends(context, qp, packet);
  } else if (packet.info().has_payload) {
    // A READ that comes twice may well have lost its response.
    count_duplicate(qp.recovery);
  }
}

[[gnu::noinline]] void release_held_requests(Context& context, Qp& qp, const wire::Packet& packet,
                                             bool was_naked, ExecuteRequest execute) {
  LossState& loss = *qp.recovery.loss;
  GapState& gap = loss.gap;
  ResponderState& responder = qp.responder;
  gap.nak_at = kNever;
  gap.resent_up_to.reset();
  const Time opened_at = std::exchange(gap.opened_at, kNever);
  if (loss.requests.empty() && !was_naked) return;
  bool has_long_message = packet.info().position != wire::Position::only;
  const auto run = [&](const wire::Packet* held) {
    if (held == nullptr) {
      responder.expected += 1;
      return;
    }
    has_long_message = has_long_message || held->info().position != wire::Position::only;
    execute(context, qp, *held);
  };
  const Psn after_hole = responder.expected;
  while (!responder.nak_outstanding && loss.requests.take(responder.expected, run)) continue;
  if (responder.nak_outstanding) return drop_held(loss);
  if (loss.requests.empty()) loss.arrivals.clear();
  if (qp.recovery.is_selective) return;

  if (was_naked) follow_resends(context, qp, packet);
  if (was_naked && opened_at != kNever && !packet.bth.ack_request()) {
    gap.late_psn = packet.bth.psn();
    gap.lateness = context.now() - opened_at;
  }
  // If the hole goes on, so may the resends: only a later packet will show that this one is lost.
  if (responder.expected == after_hole) return;
  if (was_naked && has_long_message && gap.asking_resends < kAskingResendsOfSelectivePeer) {
    gap.resent_up_to = after_hole.previous();
  } else if (!loss.requests.empty()) {
    consider_nak(context, qp);
  }
}

}  // namespace uroce::roce::recovery
