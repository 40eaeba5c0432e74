#include "roce/recovery/loss_detection.h"

#include "roce/base/random.h"
#include "roce/recovery/agreement.h"
#include "roce/recovery/port_sharing.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

constexpr uint8_t kLongestBackOff = 32;
/// On a lossy path, waiting for a delayed ACK would slow the repair of a lost tail.
constexpr uint16_t kRunsThatAskAfterLoss = 1024;

/// How much of a wait in a process that forwards our window counts as that process's own work. A
/// longer wait is one for a busy core, and a window that covered it would reach the network in
/// bursts.
Duration longest_forwarding(uint32_t window) {
  constexpr Duration kPerPacket = 2us;
  constexpr Duration kToWakeUp = 32us;
  return std::max(window * kPerPacket, kToWakeUp);
}

/// Whether the QP does better than textbook go-back-N.
bool repairs(const Qp& qp) { return qp.recovery.peer != nullptr && qp.recovery.peer->repairs; }

/// Whether a timeout means loss rather than a slow peer, which must not be buried in copies.
bool timeout_means_loss(const Peer& peer) {
  return peer.controller.is_lossy() && 4 * peer.rtt.variation() < peer.rtt.smoothed();
}

void set_probe_timer(Context& context, Qp& qp, Duration wait) {
  qp.recovery.probe_at = context.now() + wait;
  context.timers().wake_by(qp, qp.recovery.probe_at);
}

/// The peer has answered, and `packets` are newly known to be delivered.
void note_delivered(Qp& qp, uint32_t packets) {
  QpState& state = qp.recovery;
  state.peer->controller.on_delivered(packets);
  state.peer->is_unresponsive = state.tail_is_suspect = false;
  state.probes = 0;
  state.probe_at = kNever;
}

void take_sample(Context& context, Qp& qp, Time sent_at, HostDelay host_delay,
                 bool is_of_probe = false) {
  Peer& peer = *qp.recovery.peer;
  const Duration least = peer.controller.min_rtt();
  Duration elapsed = std::max(context.now() - sent_at, 1ns);
  // If the thread lost its core after the poll step had read the clock, the answer came later than
  // it seems. The minimum RTT would then be shorter than the path, and the path taken for a queue.
  // A smaller error does the controller no harm, and is not worth the clock's cost on a short path.
  if (elapsed + kLeastReportedDelay < peer.controller.period_min_rtt()) [[unlikely]] {
    elapsed = std::max(context.read_clock() - sent_at, elapsed);
  }
  qp.recovery.has_round_trip = true;
  peer.rtt.add(elapsed);
  // The peer's figure is an upper bound, so it must not lower the minimum RTT.
  const Duration above_least = least == 0ns ? 0ns : std::max(elapsed - least, 0ns);
  const bool is_single = peer.controller.window() == 1;
  Duration own_delay = context.recovery().busy_gap;
  if (const Duration forwarding = context.forwarding_delay(); forwarding > own_delay) [[unlikely]] {
    own_delay =
        std::max(own_delay, std::min(forwarding, longest_forwarding(peer.controller.window())));
  }
  Duration other_delay = host_delay.of_request + own_delay;
  // On a sprayed path, the spread of the samples is that of the paths. While holes are open, it is
  // that of the bursts which fill them. Otherwise it may be an incast's queue, which must count.
  if (peer.controller.is_sprayed() || (qp.recovery.scoreboard.has_holes() && !is_single))
      [[unlikely]] {
    other_delay += peer.rtt.spread();
  }
  const auto interval = peer.controller.interval();
  peer.controller.on_sample(
      {sent_at, elapsed - std::min(host_delay.of_part, above_least), other_delay, is_of_probe},
      context.now());
  // A new interval that applied only after the next packet would make an incast oscillate.
  if (is_single) [[unlikely]] {
    peer.next_send += std::chrono::duration_cast<Duration>(peer.controller.interval() - interval);
  }
}

void measure(Context& context, Qp& qp, const Transmission& answered, HostDelay host_delay) {
  Peer& peer = *qp.recovery.peer;
  const Duration elapsed = context.now() - answered.sent_at;
  if (qp.recovery.probe_end && answered.sent_at <= peer.went_back_at) [[unlikely]] {
    // The answer may be to the probe (Karn). But a round trip that has grown must be learnt.
    return peer.rtt.add(std::min(elapsed, peer.rtt.overdue_after() * 3 / 2));
  }
  if (answered.kind != Transmission::Kind::original) [[unlikely]] {
    // An answer that comes sooner than the minimum RTT is most likely to an earlier copy. But a
    // window far below one packet may send only copies for a long time, and its minimum RTT may
    // have been measured behind a queue. So it believes a sample that the one before bears out.
    const Duration least = peer.controller.min_rtt();
    const bool is_sparse = peer.controller.interval() > 2 * peer.rtt.smoothed() &&
                           answered.sent_at > peer.controller.cut_at();
    if (least == 0ns || (elapsed < least && !is_sparse)) return;
    if (elapsed < std::min(least, peer.rtt.latest() * 7 / 8)) return peer.rtt.add(elapsed);
  }
  take_sample(context, qp, answered.sent_at, host_delay);
}

void note_loss(const Context& context, Qp& qp, Scoreboard::Loss loss, bool goes_back) {
  qp.recovery.runs_that_must_ask = std::max(qp.recovery.runs_that_must_ask, kRunsThatAskAfterLoss);
  qp.recovery.peer->controller.on_loss(loss.packets, loss.sent_at, goes_back, context.now());
}

void note_spurious_loss(const Context& context, Peer& peer, uint32_t packets) {
  peer.rtt.on_spurious_loss(context.now());
  peer.controller.on_spurious_loss(packets);
}

void note_duplicates(const Context& context, Peer& peer, uint32_t packets) {
  // Going back, or a probe with data, makes duplicates that say nothing of reordering.
  if (context.now() - peer.went_back_at < 2 * peer.rtt.overdue_after()) return;
  note_spurious_loss(context, peer, packets);
}

/// The oldest request is lost, and the peer has discarded what came behind it.
void note_loss_of_oldest(Context& context, Qp& qp, bool timed_out) {
  const Scoreboard& scoreboard = qp.recovery.scoreboard;
  const Controller& controller = qp.recovery.peer->controller;
  // How many of the others were lost too does not show. A timeout suggests all, unless the path is
  // so lossy that one lost packet and its lost NAK explain it.
  const bool lost_all = timed_out && (!controller.is_lossy() || controller.min_rtt() == 0ns);
  const Transmission* oldest = scoreboard.oldest_pending();
  note_loss(
      context, qp,
      {lost_all ? scoreboard.in_flight() : 1, oldest != nullptr ? oldest->sent_at : context.now()},
      true);
}

[[gnu::noinline]] void detect_losses(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  RoundTripEstimator& rtt = state.peer->rtt;
  if (state.scoreboard.take_reordered(context.recovery().transmissions)) {
    state.peer->controller.on_reordering(context.now());
  }
  const Duration window = rtt.reorder_window();
  // A READ request or two may be lost by chance. More at once is a full queue.
  uint32_t chance_losses = 3;
  while (auto loss =
             state.scoreboard.take_loss(context.recovery().transmissions, context.now() - window)) {
    if (loss->may_be_request && loss->packets > 1 && chance_losses != 0) {
      --chance_losses;
      loss->packets = 1;
    }
    note_loss(context, qp, *loss, false);
    rtt.on_loss(context.now());
    state.probe_at = kNever;
    context.scheduler().give_turn(qp);
  }
  if (state.scoreboard.has_overtaken()) {
    context.timers().wake_by(qp, state.scoreboard.next_overtaken_at() + window);
  }
}

// A slow peer may only have come to the probe's first copy, so the rest gets a little more time.
[[gnu::noinline]] void judge_probe(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  const int32_t past_probe = qp.requester.unacknowledged - *state.probe_end;
  if (past_probe < 0) return;
  state.probe_end.reset();
  if (past_probe > 0 || state.scoreboard.in_flight() == 0) return;
  state.tail_is_suspect = true;
  const Transmission* oldest = state.scoreboard.oldest_pending();
  const Duration waited = oldest != nullptr ? context.now() - oldest->sent_at : 0ns;
  const RoundTripEstimator& rtt = state.peer->rtt;
  set_probe_timer(context, qp, std::max(rtt.overdue_after() - rtt.smoothed(), waited / 8));
}

/// Whether the lost packet can be sent again alone.
bool can_fill_hole(const Qp& qp, const SendRequest& request, Psn psn) {
  const QpState& state = qp.recovery;
  if (request.cause != Cause::none) return false;
  if (request.opcode == IBV_WR_RDMA_READ && has_short_read(qp)) return false;
  if (state.is_selective) return true;
  return request.kind().needs_response && state.loss && state.loss->executed &&
         *state.loss->executed - psn > 0;
}

/// Gives `use` each request that has some of these PSNs, which are unacknowledged, and its share.
template <class Use>
void for_each_request(const Qp& qp, PsnRange psns, Use use) {
  for (uint32_t index = psns.count == 0 ? 0 : request_with(qp, psns.first); psns.count != 0;
       ++index) {
    const SendRequest& request = qp.sends.at(index);
    const PsnRange share = psns.before(request.first_psn + request.packets);
    use(request, share);
    psns = psns.from(share.end());
  }
}

/// The first unacknowledged PSN that the peer is not known to have executed.
Psn first_unexecuted(const Qp& qp) {
  const LossState* loss = qp.recovery.loss.get();
  const Psn open = qp.requester.unacknowledged;
  return loss != nullptr && loss->executed && *loss->executed - open > 0 ? *loss->executed : open;
}

void drop_held_responses(QpState& state) {
  if (!state.loss) return;
  state.loss->responses.clear();
  state.loss->executed.reset();
}

void on_probe_timeout(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  if (!state.is_selective) {
    // The peer may acknowledge only on request, as Soft-RoCE does.
    if (!qp.requester.awaits_ack()) state.runs_that_must_ask = UINT16_MAX;
    state.probed_before = qp.requester.end_psn;
    if (state.tail_is_suspect || (state.probes == 0 && timeout_means_loss(*state.peer))) {
      note_loss_of_oldest(context, qp, true);
      state.probes = 1;
      // If the timeout was too short, the ACKs of the first copies will give no round trip.
      state.peer->rtt.back_off();
      return go_back(context, qp, GoBack::after_gap);
    }
  }
  context.count(qp, Counter::tail_probes);
  if (state.probes != 0) state.peer->controller.on_probe_unanswered();
  state.probes = std::min<uint8_t>(state.probes + 1, kLongestBackOff);
  state.peer->is_unresponsive = true;
  if (state.is_selective) {
    schedule_control(context, qp, kProbe);
    return arm_probe(context, qp);
  }
  if (qp.sends.front().opcode == IBV_WR_RDMA_READ && has_short_read(qp)) {
    return go_back(context, qp, GoBack::after_gap);
  }
  state.resends_oldest = true;
  context.scheduler().give_turn(qp);
}

Duration probe_timeout(const Qp& qp) {
  const QpState& state = qp.recovery;
  const Peer& peer = *state.peer;
  Duration wait = std::max(peer.rtt.overdue_after(), peer.controller.longest_rtt() * 9 / 8);
  // Where nothing has been lost lately, a late answer is most likely only late.
  if (!peer.controller.is_lossy()) wait = 2 * wait + 10us;
  if (state.probes != 0) [[unlikely]] {
    wait = wait * (1U << state.probes / 2) * (2 + state.probes % 2) / 3;
    // Senders that overflowed a queue together must not come back together.
    wait += wait * Random(value_of(qp.number) + state.probes).below(256) / 256;
  }
  return state.probe_allows_ack_delay ? wait + 4 * kAckDelay : wait;
}

}  // namespace

void arm_probe(Context& context, Qp& qp) {
  if (!context.options().repairs) return;
  qp.recovery.probe_allows_ack_delay = !qp.requester.awaits_ack();
  set_probe_timer(context, qp, probe_timeout(qp));
}

void on_oldest_resent(Context& context, Qp& qp, PsnRange psns) {
  qp.recovery.resends_oldest = false;
  qp.recovery.probe_end = psns.end();
  qp.recovery.peer->went_back_at = context.now();
  if (qp.recovery.agreement.offers_left != 0) consider_offer(context, qp, 0);
  arm_probe(context, qp);
}

void on_loss_timer(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  if (state.scoreboard.has_overtaken()) {
    detect_losses(context, qp);
    // The losses may have shut the window, so no resend can be counted on to set the timer.
    if (state.probe_at == kNever && state.scoreboard.in_flight() != 0) arm_probe(context, qp);
  }
  // The peer delays its ACK from the latest packet on, and sending that did not restart the timer.
  if (state.probe_at <= context.now() && state.probe_allows_ack_delay) {
    state.probe_at = std::max(state.probe_at, state.scoreboard.last_sent_at() + probe_timeout(qp));
  }
  if (state.probe_at > context.now()) {
    context.timers().wake_by(qp, state.probe_at);
  } else {
    state.probe_at = kNever;
    if (qp.requester.next_psn != qp.requester.unacknowledged) on_probe_timeout(context, qp);
  }
  update_charge(context, qp);
}

void on_progress(Context& context, Qp& qp) {
  RequesterState& requester = qp.requester;
  QpState& state = qp.recovery;
  const Psn open = requester.unacknowledged;
  if (requester.next_psn - open < 0) [[unlikely]] {
    // The requester had gone back, and need not have.
    requester.next_psn = open;
    requester.next = qp.sends.head();
  }
  while (!state.part_ends.empty() && *state.part_ends.front() - open <= 0) [[unlikely]] {
    state.part_ends.pop(context.recovery().part_ends);
    --requester.reads_in_flight;
  }
  if (state.probed_before && *state.probed_before - open <= 0) state.probed_before.reset();
  state.ignores_gaps = state.resends_oldest = false;
  context.recovery().latest_progress = {context.now(), qp.number};
  if (state.peer != nullptr) note_delivered(qp, state.scoreboard.acknowledge_before(open));
}

void on_feedback_end(Context& context, Qp& qp, HostDelay host_delay) {
  QpState& state = qp.recovery;
  if (state.peer == nullptr) return;
  Scoreboard& scoreboard = state.scoreboard;
  if (scoreboard.first() != qp.requester.unacknowledged) on_progress(context, qp);
  // A window of one packet gets no later ACK soon, and measure() checks its samples.
  const auto min_age = [&controller = state.peer->controller] {
    return controller.window() == 1 ? 0ns : controller.min_rtt() / 2;
  };
  if (const auto answered =
          scoreboard.take_answered(context.recovery().transmissions, context.now(), min_age)) {
    measure(context, qp, *answered, host_delay);
  }
  if (const uint32_t late = scoreboard.take_late_arrivals(); late != 0) [[unlikely]] {
    note_spurious_loss(context, *state.peer, late);
  }
  if (state.probe_end) judge_probe(context, qp);
  if (scoreboard.has_overtaken()) detect_losses(context, qp);
  // A packet that was reported as held still needs its ACK or response.
  if (state.probe_at == kNever &&
      (scoreboard.in_flight() != 0 || scoreboard.has_arrived(scoreboard.first()))) {
    arm_probe(context, qp);
  }
  update_charge(context, qp);
}

bool on_report(Context& context, Qp& qp, const wire::Sack& report) {
  QpState& state = qp.recovery;
  if (state.peer == nullptr) return false;
  if (const auto fresh = static_cast<int16_t>(report.duplicates - state.peer_duplicates);
      fresh > 0) {
    state.peer_duplicates = report.duplicates;
    note_duplicates(context, *state.peer, fresh);
  }
  uint32_t delivered = 0;
  uint32_t held = 0;
  // Only its response shows that a READ or an atomic is done.
  const auto mark = [&](const SendRequest& request, PsnRange psns) {
    if (request.kind().needs_response) {
      held += state.scoreboard.mark_held(psns);
    } else {
      delivered += state.scoreboard.mark_delivered(psns);
    }
  };
  for (const PsnRange& range : report.ranges) {
    if (qp.requester.reads_in_flight == 0) {
      delivered += state.scoreboard.mark_delivered(range);
    } else {
      for_each_request(qp, range.from(first_unexecuted(qp)), mark);
    }
  }
  const bool echoes = report.timestamp != Time{};
  if (echoes) {
    state.scoreboard.overtake_by_probe(report.timestamp, context.now());
    take_sample(context, qp, report.timestamp, {.of_request = report.host_delay},
                /*is_of_probe=*/true);
  }
  if (delivered + held != 0 || echoes) note_delivered(qp, delivered);
  return delivered + held != 0;
}

bool on_response_ahead(Context& context, Qp& qp, const wire::Packet& packet) {
  QpState& state = qp.recovery;
  const Psn psn = packet.bth.psn();
  if (state.ignores_gaps || psn - state.scoreboard.end() >= 0 || !repairs(qp)) return false;
  LossState* loss = loss_state(context, qp);
  if (loss == nullptr) return false;
  const bool is_new = !loss->responses.has(psn);
  if (!is_new) on_duplicate_response(context, qp);
  const bool is_held =
      loss->responses.hold(packet, qp.requester.unacknowledged,
                           {reach_of(context, qp), context.options().window_memory});
  on_packet_behind_hole(context, is_held);
  if (is_held) note_delivered(qp, state.scoreboard.mark_delivered({psn, 1}));
  return is_held && is_new;
}

void on_duplicate_response(Context& context, Qp& qp) {
  if (qp.recovery.peer != nullptr) note_duplicates(context, *qp.recovery.peer, 1);
}

bool on_response_missing(Context& context, Qp& qp, Psn reached) {
  QpState& state = qp.recovery;
  if (state.ignores_gaps) {
    context.count(qp, Counter::rx_unexpected_response);
    return true;
  }
  LossState* loss = repairs(qp) ? loss_state(context, qp) : nullptr;
  if (loss == nullptr) return false;
  const Psn psn = first_unexecuted(qp);
  if (reached - psn <= 0) return true;
  loss->executed = reached;
  for_each_request(qp, {psn, reached.since(psn)}, [&](const SendRequest& request, PsnRange psns) {
    // The SENDs and WRITEs behind the missing response have arrived, though they cannot complete
    // yet.
    if (!request.kind().needs_response)
      return note_delivered(qp, state.scoreboard.mark_delivered(psns));
    state.scoreboard.overtake_held(context.recovery().transmissions, psns,
                                   context.now() - state.peer->rtt.smoothed(), context.now());
  });
  return true;
}

bool on_request_missing(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  if (!repairs(qp)) return false;
  // The peer's half of the agreement is missing, or it would have sent a report.
  if (state.is_selective) schedule_control(context, qp, kProbe);
  // A peer that holds packets sends a NAK for each hole, and going back has filled them all.
  const Transmission* oldest = state.scoreboard.oldest_pending();
  if (oldest == nullptr ? qp.requester.next_psn == qp.requester.unacknowledged
                        : oldest->kind == Transmission::Kind::repeat &&
                              context.now() - oldest->sent_at < state.peer->controller.min_rtt()) {
    return true;
  }
  // Going back leaves no packet whose round trip is certain, so the first must come from the NAK.
  if (oldest != nullptr && oldest->kind == Transmission::Kind::original && !state.probed_before &&
      state.peer->controller.min_rtt() == 0ns) {
    take_sample(context, qp, oldest->sent_at, {});
  }
  note_loss_of_oldest(context, qp, false);
  if (!state.probed_before) return false;
  go_back(context, qp, GoBack::after_gap);
  return true;
}

bool on_ack_timeout(Context& context, Qp& qp) {
  if (!qp.recovery.is_selective || qp.requester.retries_spent > 1) return false;
  schedule_control(context, qp, kProbe);
  return true;
}

void go_back(Context& context, Qp& qp, GoBack why) {
  QpState& state = qp.recovery;
  qp.requester.next = qp.sends.head();
  qp.requester.next_psn = qp.requester.unacknowledged;
  state.scoreboard.reset(context.recovery().transmissions, qp.requester.unacknowledged);
  state.probe_at = kNever;
  state.probe_end.reset();
  const bool keeps_responses = repairs(qp) && why == GoBack::after_gap && !has_short_read(qp);
  state.ignores_gaps = why == GoBack::after_gap && !keeps_responses;
  state.resends_oldest = state.tail_is_suspect = false;
  if (!keeps_responses) drop_held_responses(state);
  if (state.peer != nullptr) {
    state.peer->went_back_at = context.now();
    update_charge(context, qp);
  }
  context.scheduler().give_turn(qp);
}

Resend next_resend(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  if (state.resends_oldest) return {{qp.requester.unacknowledged, 1}, qp.sends.head()};
  PsnRange lost = state.scoreboard.next_lost(context.recovery().transmissions);
  // Once Soft-RoCE has repeated a part of a READ, it ignores requests for an earlier part. So a
  // standard peer is asked only for the lowest hole.
  if (!state.is_selective && lost.count != 0) {
    lost = state.scoreboard.lost_from(qp.requester.unacknowledged, wire::kBurstSize);
  }
  if (lost.count == 0) return {};
  const uint32_t index = request_with(qp, lost.first);
  const SendRequest& request = qp.sends.at(index);
  if (!can_fill_hole(qp, request, lost.first)) {
    context.count(qp, Counter::implied_nak_seq_err);
    go_back(context, qp, GoBack::after_gap);
    return {};
  }
  return {lost.before(request.first_psn + request.packets), index, true};
}

}  // namespace uroce::roce::recovery
