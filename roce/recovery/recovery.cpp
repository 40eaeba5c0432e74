#include "roce/recovery/recovery.h"

namespace uroce::roce::recovery {
namespace {

constexpr uint32_t kAckInterval = 16;
/// With a shorter ACK timeout (33 ms), kAckInterval delayed ACKs in a row could outlast it.
constexpr uint8_t kShortestTimeoutForDelayedAcks = 13;

/// During a repair only the first resend is answered without a wait for some hole.
bool is_worth_timing(const Qp& qp, Psn psn, bool is_resend) {
  using enum RetransmitState::Phase;
  if (!qp.recovery.loss || qp.recovery.loss->repair.phase == none) return !is_resend;
  const RetransmitState& repair = qp.recovery.loss->repair;
  if (repair.phase == going_back && !is_resend) return true;
  return repair.phase != probing && repair.silences == 0 && psn == qp.requester.unacknowledged;
}

uint32_t ack_interval(const Context& context, const Qp& qp, uint32_t window) {
  const QpState& state = qp.recovery;
  if (qp.pacer.limits() || (context.options().repairs && state.round_trip_ns == 0)) return 1;
  if (state.peer == nullptr) return kAckInterval;
  if (state.peer->window.lean()) return 1;
  return window >= 4 * kAckInterval ? kAckInterval : kAckInterval / 4;
}

[[gnu::noinline]] void measure_round_trip(Context& context, QpState& state) {
  const Duration elapsed = context.now() - std::exchange(state.timed_at, kNever);
  const int64_t smoothed = state.round_trip_ns;
  int64_t sample = std::clamp<int64_t>(elapsed.count(), 1, UINT32_MAX);
  // The answer may be to an earlier copy, and then it seems to come very soon.
  const bool crowded = state.peer != nullptr && state.peer->window.crowded();
  if (state.times_resend &&
      sample < (crowded ? state.peer->window.least_round_trip().count() : smoothed * 3 / 4)) {
    return;
  }
  if (state.timing_is_unsure) {
    if (smoothed != 0) sample = std::min(sample, 2 * smoothed);
  } else if (state.peer != nullptr) {
    state.peer->window.measure(elapsed, state.times_resend, context.now());
  }
  state.round_trip_ns =
      static_cast<uint32_t>(smoothed_round_trip(Duration(smoothed), Duration(sample)).count());
}

// The timed packet is at or behind the hole, so the queue has grown at least this long.
void cut_timing_short(Context& context, QpState& state) {
  if (state.timed_at == kNever || state.timing_is_unsure || state.times_resend) return;
  if (context.now() - state.timed_at > 2 * Duration(state.round_trip_ns)) {
    state.times_resend = true;
    measure_round_trip(context, state);
  }
}

}  // namespace

void on_error(Context& context, Qp& qp) {
  qp.recovery.window_hook.unlink();
  qp.recovery.probe_at = kNever;
  settle(context, qp);
  if (!qp.recovery.loss) return;
  qp.recovery.loss->repair.replies.clear();
  qp.recovery.loss->gap.requests.clear();
}

void on_timer(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  if (state.loss) wake_for_gap(context, qp);
  if (state.probe_at > context.now()) return context.timers().wake_by(qp, state.probe_at);
  state.probe_at = kNever;
  if (!qp.requester.awaits_ack()) state.expect_no_delayed_acks();
  if (is_selective(context, qp)) Retransmitter(context, qp).time_out();
}

Allowance admit(Context& context, Qp& qp) {
  if (!qp.is_reliable()) return {.psns = wire::kBurstSize};
  const RequesterState& requester = qp.requester;
  const QpState& state = qp.recovery;
  const EngineOptions& options = context.options();
  const uint32_t window = window_of(context, qp);
  const uint32_t open = requester.next_psn.since(requester.unacknowledged);
  if (open >= window && !state.in_run) {
    return {.obstacle = open >= options.window ? Wait::window : Wait::congestion};
  }
  const bool is_paced = is_paced_by_peer(qp);
  if (is_paced && next_admission(qp) > context.now()) {
    context.timers().wake_by(qp, next_admission(qp));
    return {.obstacle = Wait::rate_limit};
  }
  if (state.in_run) {
    return {.psns = 1, .read_psns = state.loss->repair.run_end.since(requester.next_psn)};
  }

  const uint32_t interval = ack_interval(context, qp, window);
  Allowance allowance{.psns = std::min(window - open, interval),
                      .asks_after_each_message = !options.repairs};
  if (requester.next_psn != requester.end_psn) {
    // Asking on every resend tells a responder like ours that it may acknowledge all that it holds.
    allowance.psns =
        options.repairs ? 1 : std::min(allowance.psns, requester.end_psn.since(requester.next_psn));
  } else if (is_paced) {
    allowance.psns = 1;
  } else if (state.runs_that_must_ask == 0 &&
             uint8_t(qp.attributes.timeout - 1) >= kShortestTimeoutForDelayedAcks - 1) {
    allowance.most_unasked = std::min(interval - 1, (window - open) / 2);
  }
  return allowance;
}

void on_sent(Context& context, Qp& qp, Psn first, bool is_resend) {
  const RequesterState& requester = qp.requester;
  QpState& state = qp.recovery;
  const uint32_t psns = requester.next_psn.since(first);
  if (is_resend) {
    const bool is_read = qp.sends.at(requester.next - 1).kind().needs_response &&
                         first.since(qp.sends.at(requester.next - 1).first_psn) <
                             qp.sends.at(requester.next - 1).packets;
    context.count(qp, Counter::retransmitted_packets, is_read ? 1 : psns);
  }
  if (state.runs_that_must_ask != 0) --state.runs_that_must_ask;
  const bool asked = is_resend || requester.ack_request_end == requester.next_psn;
  if (asked && state.timed_at == kNever && is_worth_timing(qp, first, is_resend)) {
    state.timed_at = context.now();
    state.timed_psn = psns > kAckInterval || qp.requester.reads_in_flight != 0
                          ? first
                          : requester.next_psn.previous();
    state.timing_is_unsure = false;
    state.times_resend = is_resend;
  }
  if (is_paced_by_peer(qp)) charge_admission(context, qp, psns);
  if (state.probe_at == kNever || state.probe_allows_ack_delay) arm_probe(context, qp);
  // A READ that a run ran into has probably arrived, and would be answered twice.
  if (state.in_run && (requester.next_psn == state.loss->repair.run_end ||
                       qp.sends.at(requester.next).kind().needs_response)) {
    state.loss->repair.run_end = requester.next_psn;
    end_run(qp);
  }
}

void on_turn_end(Context& context, Qp& qp, Wait reason, bool has_sent) {
  if (qp.recovery.peer == nullptr) return;
  // The QP keeps its place only while something else than the window stops it from using it.
  if (has_sent || (reason != Wait::port && reason != Wait::rate_limit)) {
    qp.recovery.has_place = false;
  }
  settle(context, qp);
  if (reason == Wait::congestion) wait_for_peer_window(context, qp);
}

void on_progress(Context& context, Qp& qp, Psn from) {
  RequesterState& requester = qp.requester;
  QpState& state = qp.recovery;
  const uint32_t gained = requester.unacknowledged.since(from);
  if (requester.next_psn.since(from) < gained + (state.in_run ? 1 : 0)) {
    // The requester had gone back, and need not have.
    requester.next_psn = requester.unacknowledged;
    requester.next = qp.sends.head();
    if (state.in_run) end_run(qp);
  }
  if (state.timed_at != kNever && state.timed_psn.since(from) < gained) {
    measure_round_trip(context, state);
  }
  if (state.peer != nullptr) state.peer->window.note_delivered(gained);
  state.ignores_gaps = false;
  state.probe_at = kNever;
  if (state.loss) Retransmitter(context, qp).note_progress();
  if (state.probe_at == kNever && requester.next_psn != requester.unacknowledged) {
    arm_probe(context, qp);
  }
}

void on_response_ahead(Context& context, Qp& qp, const wire::Packet& packet) {
  if (!qp.recovery.ignores_gaps && is_selective(context, qp)) {
    Retransmitter(context, qp).hold_reply(packet);
  }
}

bool on_response_missing(Context& context, Qp& qp, Psn reached, bool peer_lacks_reached) {
  if (qp.recovery.ignores_gaps) {
    context.count(qp, Counter::rx_unexpected_response);
    return true;
  }
  if (!is_selective(context, qp)) return false;
  Retransmitter retransmitter(context, qp);
  retransmitter.note_reached(reached, peer_lacks_reached);
  retransmitter.reply_is_missing();
  return true;
}

bool on_request_missing(Context& context, Qp& qp) {
  if (!is_selective(context, qp)) return false;
  qp.recovery.expect_no_delayed_acks();
  Retransmitter retransmitter(context, qp);
  if (retransmitter.expects_nak()) return true;
  if (!retransmitter.has_probed()) {
    RequesterState& requester = qp.requester;
    if (requester.retries_spent >= qp.attributes.retry_count) return false;
    ++requester.retries_spent;
    requester.deadline = kNever;
  }
  cut_timing_short(context, qp.recovery);
  retransmitter.request_is_missing();
  return true;
}

void on_go_back(Qp& qp, GoBack why) {
  QpState& state = qp.recovery;
  state.timed_at = state.probe_at = kNever;
  state.ignores_gaps = why == GoBack::after_gap;
  state.in_run = false;
  if (!state.loss) return;
  state.loss->repair.phase = RetransmitState::Phase::none;
  state.loss->repair.replies.clear();
  state.loss->repair.reached.reset();
}

}  // namespace uroce::roce::recovery
