#include "roce/recovery/admission.h"

#include "roce/recovery/agreement.h"
#include "roce/recovery/loss_detection.h"

namespace uroce::roce::recovery {
namespace {

/// The window where no controller finds a better one.
constexpr uint32_t kFixedWindow = 256;
constexpr uint32_t kAckInterval = 16;
/// With a shorter ACK timeout (33 ms), kAckInterval delayed ACKs in a row could outlast it.
constexpr uint8_t kShortestTimeoutForDelayedAcks = 13;
/// A sender that has fallen behind its pacing may catch up by this much at once.
constexpr uint32_t kMostCatchUpBytes = 64 * 1024;

/// How much of the peer's window is free. The QP's own packets count even if they are not charged.
uint32_t room_for(const Qp& qp) {
  const QpState& state = qp.recovery;
  const uint32_t own = qp.requester.awaits_ack() ? state.scoreboard.in_flight() : 0;
  const uint32_t used = state.peer->in_flight - state.charged + own;
  const uint32_t window = window_of(*state.peer);
  return window - std::min(window, used);
}

/// How many PSNs the controller allows now. It waits for room for a quantum, or else the runs would
/// shrink to single packets that each ask for an ACK.
uint32_t controlled_allowance(const Context& context, const Qp& qp) {
  const Peer& peer = *qp.recovery.peer;
  if (peer.next_send > context.now() || (!peer.waiting.empty() && &peer.waiting.front() != &qp)) {
    return 0;
  }
  const uint32_t quantum = peer.controller.quantum();
  const uint32_t room = room_for(qp);
  if (room < quantum) return 0;
  // A quantum bounds the bytes of a burst, so twice as many short packets may share an ACK.
  const bool is_short = qp.sends.at(qp.requester.next).length <= qp.attributes.path_mtu / 2;
  return is_short && quantum > 1 ? std::min(2 * quantum, room) : quantum;
}

/// How many packets like the QP's next one fit in the port's receive buffer. The peer's buffer is
/// unknown, and is taken to be as large. More in flight would overflow it whenever the peer pauses.
[[gnu::noinline]] uint32_t packets_that_fit(const Qp& qp, uint32_t buffer) {
  // The kernel's overhead for a packet that travels alone.
  constexpr uint32_t kLeastCost = 512;
  const uint64_t length = qp.sends.at(qp.requester.next).length;
  const uint64_t packets =
      buffer / std::clamp<uint64_t>(length, kLeastCost,
                                    std::max<uint32_t>(qp.attributes.path_mtu, kLeastCost));
  // On a longer path than this, most of the window is on the wire.
  constexpr Duration kShortPath = std::chrono::microseconds(200);
  const Peer* peer = qp.recovery.peer;
  const Duration path =
      std::max(peer != nullptr ? peer->controller.min_rtt() : kShortPath, kShortPath);
  return std::clamp<uint64_t>(packets * path / kShortPath, 1, UINT32_MAX);
}

Duration time_for(const Peer& peer, uint32_t packets) {
  return std::chrono::duration_cast<Duration>(peer.controller.interval() * packets);
}

void advance_pacing(Peer& peer, uint32_t packets, Time now) {
  peer.next_send = std::max(peer.next_send, now - peer.catch_up) + time_for(peer, packets);
}

void charge_pacing(Context& context, Qp& qp, const Run& run) {
  Peer& peer = *qp.recovery.peer;
  const uint32_t size =
      run.is_read_part ? qp.attributes.path_mtu : context.batch().last_frame_size();
  peer.catch_up = time_for(peer, std::min(peer.controller.window() - 1, kMostCatchUpBytes / size));
  // A standard peer may have to be asked for more than the window. Charged in full, that READ would
  // stop a window below one packet for longer than the ACK timeout.
  advance_pacing(peer, std::min(run.psns.count, peer.controller.window()), context.now());
}

/// The time that the pacing gives this many packets.
Duration spacing_of(const Peer& peer, uint32_t packets) {
  return peer.is_controlled ? time_for(peer, packets) : Duration{};
}

/// The end of the part that was first sent with `psn` in it.
Psn end_of_sent_part(const Qp& qp, const SendRequest& read, Psn psn) {
  const Psn end = read.first_psn + read.packets;
  for (const auto* part = qp.recovery.part_ends.front(); part != nullptr; part = part->next) {
    if (*part - psn > 0) return part->since(psn) < end.since(psn) ? Psn(*part) : end;
  }
  return end;
}

/// Whether the packets of a READ end within aligned words, which the responder must keep whole.
bool splits_words(const SendRequest& read) { return read.remote.address % sizeof(uint64_t) != 0; }

/// A standard responder takes each part for a READ of its own, which uses one of its resources.
ReadPart plan_standard_part(Context& context, Qp& qp, const SendRequest& read, uint32_t rest) {
  RequesterState& requester = qp.requester;
  const uint32_t depth = std::max<uint32_t>(qp.attributes.max_reads_out, 1);
  if (requester.reads_in_flight > depth) return {.obstacle = Wait::read_depth};
  // If that short READ had to be repeated, the responder would read the shared words anew.
  if (splits_words(read) && may_yet_agree(qp) && has_short_read(qp))
    return {.obstacle = Wait::fence};
  if (qp.recovery.peer == nullptr || !qp.recovery.peer->is_controlled) return {rest};
  // Separate READs would each read the word that they share.
  if (splits_words(read)) return {rest};

  // Half of the resources are to be enough for the window.
  const uint32_t window = std::min(window_of(*qp.recovery.peer), qp.recovery.window_limit);
  const uint32_t size =
      std::min(std::max(qp.recovery.peer->controller.quantum(), 2 * window / depth), window);
  const uint32_t room = room_for(qp);
  if (rest <= std::min<uint32_t>(room, std::max<uint32_t>(size, wire::kBurstSize))) return {rest};
  if (room < size) return {.obstacle = Wait::congestion};
  if (rest <= size ||
      !qp.recovery.part_ends.push(context.recovery().part_ends, requester.next_psn + size)) {
    return {rest};
  }
  ++requester.reads_in_flight;
  return {size};
}

}  // namespace

void set_window_limit(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  qp.requester.close_run();
  state.window_limit = context.options().window;
  if (state.window_limit == 0) {
    const bool is_controlled = state.peer != nullptr && state.peer->is_controlled;
    state.window_limit = is_controlled ? reach_of(context, qp) : kFixedWindow;
  }
  if (state.is_selective) {
    state.window_limit = std::min<uint32_t>(state.window_limit, state.agreement.peer_reach);
  }
}

Allowance admit(Context& context, Qp& qp) {
  if (!qp.is_reliable()) return {.psns = wire::kBurstSize};
  const RequesterState& requester = qp.requester;
  const QpState& state = qp.recovery;
  if (state.resends_oldest) [[unlikely]] {
    return {.psns = 1};
  }
  const uint32_t open = requester.next_psn.since(requester.unacknowledged);
  uint32_t limit = state.window_limit;
  if (const uint32_t buffer = context.status().receive_buffer; buffer != 0) [[unlikely]] {
    limit = std::min(limit, packets_that_fit(qp, buffer));
  }
  // A hole lies in what has been sent, so it is filled even if the limit has shrunk since.
  if (open >= limit && state.peer != nullptr && state.scoreboard.end() - requester.next_psn > 0) {
    limit = open + 1;
  }
  if (open >= limit) return {.obstacle = Wait::window};

  uint32_t psns = qp.is_paced ? 1 : kAckInterval;
  if (state.peer != nullptr && state.peer->is_controlled) {
    psns = std::min(psns, controlled_allowance(context, qp));
    if (psns == 0) return {.obstacle = Wait::congestion};
  }
  const uint32_t room = limit - open;
  Allowance allowance{.psns = std::min(psns, room)};
  if (requester.next_psn != requester.end_psn) {
    allowance.psns = std::min(allowance.psns, requester.end_psn.since(requester.next_psn));
  } else if (state.peer != nullptr && state.runs_that_must_ask == 0 &&
             uint8_t(qp.attributes.timeout - 1) >= kShortestTimeoutForDelayedAcks - 1) {
    allowance.most_unasked = std::min(psns - 1, room / 2);
  }
  return allowance;
}

ReadPart plan_read_part(Context& context, Qp& qp, const SendRequest& read, uint32_t wanted,
                        bool fills_hole) {
  const RequesterState& requester = qp.requester;
  QpState& state = qp.recovery;
  const Psn psn = requester.next_psn;
  const uint32_t rest = read.packets - psn.since(read.first_psn);
  if (state.is_selective) {
    const uint32_t size = std::min({rest, wanted, wire::kMostPacketsInPart});
    const bool is_unordered = state.ordered_end - requester.unacknowledged <= 0;
    if (is_unordered) state.ordered_end = requester.unacknowledged;
    return {size,
            wire::kReadPart | (is_unordered ? wire::kReadUnordered : 0) |
                (size < rest ? wire::kReadContinues : 0),
            spacing_of(*state.peer, size)};
  }
  if (psn == requester.end_psn) {
    const ReadPart part = plan_standard_part(context, qp, read, rest);
    state.ordered_end = psn + part.psns;
    return part;
  }
  // A duplicate must lie within one READ of the responder's. It may be shorter only if the
  // responder is known to have executed that READ.
  const uint32_t rest_of_part = end_of_sent_part(qp, read, psn).since(psn);
  return {fills_hole ? std::min(rest_of_part, wanted) : rest_of_part};
}

void on_sent(Context& context, Qp& qp, const Run& run) {
  using enum Transmission::Kind;
  const RequesterState& requester = qp.requester;
  QpState& state = qp.recovery;
  if (run.kind != original) {
    context.count(qp, Counter::retransmitted_packets, run.is_read_part ? 1 : run.psns.count);
  } else if (!run.is_read_part) {
    state.ordered_end = run.psns.end();
  }
  if (state.peer == nullptr) return;
  if (state.resends_oldest) [[unlikely]] {
    return on_oldest_resent(context, qp, run.psns);
  }
  if (state.runs_that_must_ask != 0) --state.runs_that_must_ask;

  TransmissionPool& pool = context.recovery().transmissions;
  Transmission sent{run.psns, context.now(), run.kind, true, requester.reads_in_flight != 0};
  if (const int32_t unasked = run.psns.end() - requester.ack_request_end; unasked > 0) {
    if (static_cast<uint32_t>(unasked) < run.psns.count) {
      sent.psns.count -= unasked;
      state.scoreboard.add(pool, sent);
      sent.psns = {requester.ack_request_end, static_cast<uint32_t>(unasked)};
    }
    sent.is_timed = false;
  }
  state.scoreboard.add(pool, sent);

  if (state.peer->is_controlled && !context.batch().is_empty()) charge_pacing(context, qp, run);
  if (state.probe_at == kNever || (state.probe_allows_ack_delay && requester.awaits_ack())) {
    arm_probe(context, qp);
  }
  if (state.agreement.offers_left != 0) [[unlikely]] {
    consider_offer(context, qp, run.psns.count);
  }
}

bool may_extend_run(const Context& context, const Qp& qp) {
  // Since the run began, other QPs to the same peer may have filled the window, or made it shrink.
  const Peer& peer = *qp.recovery.peer;
  return peer.next_send <= context.now() &&
         peer.in_flight + qp.requester.unasked_left <= window_of(peer);
}

void on_run_extended(Context& context, Qp& qp, PsnRange psns) {
  QpState& state = qp.recovery;
  state.ordered_end = psns.end();
  state.scoreboard.add(
      context.recovery().transmissions,
      {.psns = psns, .sent_at = context.now(), .has_reads = qp.requester.reads_in_flight != 0});
  if (state.peer->is_controlled) advance_pacing(*state.peer, psns.count, context.now());
  if (state.agreement.offers_left != 0) [[unlikely]] {
    consider_offer(context, qp, psns.count);
  }
  if (qp.requester.awaits_ack()) update_charge(context, qp);
}

void on_turn_end(Context& context, Qp& qp, Wait reason, bool has_sent) {
  QpState& state = qp.recovery;
  if (state.peer == nullptr) return;
  Peer& peer = *state.peer;
  // The first in line keeps its place until it has sent, or waits for something of its own.
  if (has_sent || (reason != Wait::congestion && reason != Wait::port)) state.window_hook.unlink();
  if (reason == Wait::congestion) {
    if (!peer.is_unresponsive) peer.controller.on_limited();
    // A QP that has had no answer would only hold up the line. An answer gives it a turn.
    if (state.probes != 0 && state.scoreboard.in_flight() != 0 &&
        room_for(qp) < peer.controller.quantum()) {
      state.window_hook.unlink();
    } else if (!state.window_hook.is_linked()) {
      peer.waiting.push_back(qp);
    }
  }
  if (has_sent || !state.window_hook.is_linked()) return update_charge(context, qp);
  // Nothing has changed, so another turn now would end the same way.
  if (&peer.waiting.front() == &qp && peer.next_send > context.now()) {
    context.timers().wake_by(qp, peer.next_send);
  }
}

[[gnu::noinline]] void wake_next_waiter(Context& context, Peer& peer) {
  if (peer.waiting.empty()) return;
  if (peer.in_flight + peer.controller.quantum() > window_of(peer)) return;
  Qp& next = peer.waiting.front();
  if (peer.next_send > context.now()) return context.timers().wake_by(next, peer.next_send);
  if (next.turn_hook.is_linked()) return;
  context.scheduler().give_turn(next);
  if (context.resources().qps.outgrows_cache()) {
    prefetch_senders(std::next(peer.waiting.begin()), peer.waiting.end());
  }
}

}  // namespace uroce::roce::recovery
