#include "roce/recovery/recovery.h"

namespace uroce::roce::recovery {
namespace {

void leave_peer(Context& context, Qp& qp) {
  Peer* peer = std::exchange(qp.recovery.peer, nullptr);
  if (peer == nullptr) return;
  qp.recovery.window_hook.unlink();
  peer->in_flight -= std::exchange(qp.recovery.charged, 0);
  wake_next_waiter(context, *peer);
  if (--peer->qps != 0) return;
  const IpAddress address = peer->address;
  context.recovery().peers.erase(address);
  const std::lock_guard held(context.resources().fair_share);
  context.resources().fair_share.leave(address);
}

/// Throws std::bad_alloc, and then leaves nothing behind.
Peer& peer_at(Context& context, const IpAddress& address) {
  std::map<IpAddress, Peer>& peers = context.recovery().peers;
  if (const auto known = peers.find(address); known != peers.end()) return known->second;
  std::map<IpAddress, Peer> fresh;
  Peer& peer = fresh[address];
  peer.address = address;
  const std::lock_guard held(context.resources().fair_share);
  peer.arrivals = &context.resources().fair_share.join(address);
  peers.merge(fresh);
  return peer;
}

}  // namespace

void attach(Context& context, Qp& qp) noexcept {
  if (!qp.is_reliable()) return;
  const EngineOptions& options = context.options();
  if (!options.repairs) qp.recovery.agreement.offers_left = 0;
  try {
    Peer& peer = peer_at(context, qp.path.vector().destination);
    peer.repairs = options.repairs;
    peer.is_controlled = options.repairs && options.controls_congestion;
    ++peer.qps;
    leave_peer(context, qp);
    qp.recovery.peer = &peer;
    // After a migration, these are times on another pacer's clock.
    for (auto* part = qp.responder.queued_responses.front(); part != nullptr; part = part->next) {
      part->departure = {};
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // A new QP then uses plain go-back-N. One that migrates keeps the state of its old path.
  }
  set_window_limit(context, qp);
}

void on_first_psn(Context& context, Qp& qp) {
  qp.recovery.ordered_end = qp.requester.unacknowledged;
  qp.recovery.scoreboard.reset(context.recovery().transmissions, qp.requester.unacknowledged);
}

void on_error(Context& context, Qp& qp) {
  QpState& state = qp.recovery;
  EngineState& engine = context.recovery();
  state.window_hook.unlink();
  state.probe_at = kNever;
  state.controls_due = 0;
  state.resends_oldest = false;
  state.scoreboard.reset(engine.transmissions, qp.requester.unacknowledged);
  state.part_ends.clear(engine.part_ends);
  qp.responder.queued_responses.clear(engine.responses);
  if (state.loss) {
    state.loss->requests.clear();
    state.loss->responses.clear();
  }
  if (state.peer != nullptr) update_charge(context, qp);
}

void detach(Context& context, Qp& qp) {
  on_error(context, qp);
  leave_peer(context, qp);
}

void on_timer(Context& context, Qp& qp) {
  if (qp.recovery.loss) on_gap_timer(context, qp);
  if (qp.recovery.peer != nullptr && qp.is_sending()) on_loss_timer(context, qp);
}

void send_controls(Context& context, Qp& qp) {
  uint8_t& due = qp.recovery.controls_due;
  // Each of these is asked for again if it is lost.
  if (!context.resolve(qp)) due = 0;
  while (due != 0 && context.batch().room() != 0) {
    const auto control = static_cast<Control>(1U << std::countr_zero(due));
    due -= control;
    if (control == kCnp) {
      send_cnp(context, qp);
    } else if (control == kProbe) {
      send_probe(context, qp);
    } else if (control == kShare) {
      send_share(context, qp);
    } else {
      send_agreement(context, qp, control);
    }
  }
  if (due != 0) context.scheduler().schedule_ack(qp);
}

Status status_of(const Qp& qp) {
  const QpState& state = qp.recovery;
  if (state.peer == nullptr) return {};
  const char* unagreed = state.peer->repairs ? "standard" : "textbook";
  return {state.is_selective ? "selective" : unagreed,
          std::min(state.window_limit, window_of(*state.peer)),
          state.has_round_trip ? state.peer->rtt.smoothed() : Duration{}};
}

}  // namespace uroce::roce::recovery
