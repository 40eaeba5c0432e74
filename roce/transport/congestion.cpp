#include "roce/transport/congestion.h"

namespace uroce::roce {
namespace {

using namespace std::chrono_literals;

uint32_t share_of(const Qp& qp) {
  const uint32_t others = qp.peer->in_flight - qp.requester.charged;
  const uint32_t window = qp.peer->window.packets();
  return window - std::min(window, others);
}

uint32_t packets_in_flight(const Engine& engine, const Qp& qp) {
  const RequesterState& state = qp.requester;
  if (qp.state != IBV_QPS_RTS && qp.state != IBV_QPS_SQD) return 0;
  // A QP whose own peer QP is gone must not hold up the others.
  if (qp.trouble && qp.trouble->repair.silences > 0) return 0;
  const uint32_t open = (state.in_run ? state.end_psn : state.next_psn).since(state.unacknowledged);
  if (is_cruising(qp)) return std::min({open, state.charged, qp.peer->window.packets()});
  // Nothing that we do slows a long READ down, so it would only shut the others out.
  return open > engine.options().window ? 0 : open;
}

void pass_on_room(Engine& engine, Peer& peer) {
  if (peer.waiting.empty() || peer.in_flight >= peer.window.packets()) return;
  Qp& next = peer.waiting.front();
  peer.waiting.pop_front();
  next.requester.has_place = true;
  engine.scheduler().give_turn(next);
}

}  // namespace

uint32_t admit(Engine& engine, Qp& qp) {
  const uint32_t own_window = engine.options().window;
  if (qp.peer == nullptr || is_cruising(qp)) return own_window;
  if (!qp.requester.has_place && !qp.peer->waiting.empty()) return 0;
  return std::min(own_window, share_of(qp));
}

void wait_for_peer_window(Engine& engine, Qp& qp) {
  Peer& peer = *qp.peer;
  peer.window.note_full();
  // One that has filled its share by itself is woken by its own ACKs or its timer.
  const uint32_t open = qp.requester.next_psn.since(qp.requester.unacknowledged);
  if (open > 0 && (open >= peer.window.packets() || qp.requester.charged < open)) return;
  if (!qp.window_hook.is_linked()) peer.waiting.push_back(qp);
  settle(engine, qp);
}

void settle(Engine& engine, Qp& qp) {
  Peer* peer = qp.peer;
  if (peer == nullptr) return;
  const uint32_t charge = packets_in_flight(engine, qp);
  peer->in_flight += charge - std::exchange(qp.requester.charged, charge);
  pass_on_room(engine, *peer);
}

void join_peer(Engine& engine, Qp& qp) noexcept {
  leave_peer(engine, qp);
  const EngineOptions& options = engine.options();
  if (!qp.is_reliable() || !options.repairs || !options.controls_congestion) return;
  qp.peer = engine.peers().join(qp.path.vector().destination, engine.status().is_nic);
}

void leave_peer(Engine& engine, Qp& qp) {
  Peer* peer = std::exchange(qp.peer, nullptr);
  if (peer == nullptr) return;
  qp.window_hook.unlink();
  qp.requester.has_place = false;
  peer->in_flight -= std::exchange(qp.requester.charged, 0);
  pass_on_room(engine, *peer);
  engine.peers().leave(*peer);
}

Time next_admission(const Qp& qp) {
  if (is_cruising(qp) && !qp.requester.in_run) return qp.trouble->repair.next_send;
  return qp.peer->resume_at;
}

void charge_admission(Engine& engine, Qp& qp, uint32_t psns) {
  const DelayWindow& window = qp.peer->window;
  if (window.crowded()) {
    qp.peer->resume_at = engine.now() + window.pause();
  } else if (is_cruising(qp)) {
    qp.peer->window.note_full();
    Time& next = qp.trouble->repair.next_send;
    const Duration round_trip = window.round_trip();
    next = std::max(next, engine.now() - round_trip / 4) +
           psns * round_trip / std::max(share_of(qp), 1U);
  }
}

void note_congestion_mark(Engine& engine, Qp& qp) {
  constexpr Duration kLeastBetweenCnps = 4us;
  engine.count(Counter::np_ecn_marked_roce_packets);
  Trouble* trouble = engine.options().controls_congestion ? engine.trouble_of(qp) : nullptr;
  if (trouble == nullptr || engine.now() < trouble->next_cnp) return;
  trouble->next_cnp = engine.now() + kLeastBetweenCnps;
  trouble->cnp_due = true;
  engine.scheduler().answer_soon(qp);
}

void send_cnp(Engine& engine, Qp& qp) {
  constexpr uint32_t kBecn = 1U << 30;
  constexpr uint8_t kDscp48 = 48 << 2;
  constexpr uint8_t kPriority = 6;
  constexpr std::array<uint8_t, 16> kBody{};
  qp.trouble->cnp_due = false;
  if (!engine.resolve(qp)) return;
  Path urgent = qp.path;
  urgent.reclass(kDscp48, kPriority);
  wire::Bth bth = engine.bth(qp, wire::kCnpOpcode, Psn{});
  bth.flags = 0;
  bth.congestion_and_qp = kBecn | value_of(qp.attributes.peer);
  const Draft draft = engine.outbox().draft(urgent, bth, kBody.size());
  draft.seal(kBody);
  engine.post(urgent, draft);
  engine.count(qp, Counter::np_cnp_sent);
}

void receive_cnp(Engine& engine, Qp& qp) {
  // A UD QP's packets are never ECN-capable, and anyone could send it a CNP.
  const bool heeds = engine.options().controls_congestion && qp.type != IBV_QPT_UD;
  Trouble* trouble = heeds ? engine.trouble_of(qp) : nullptr;
  if (trouble == nullptr) return engine.count(qp, Counter::rp_cnp_ignored);
  engine.count(qp, Counter::rp_cnp_handled);
  trouble->dcqcn.notified(engine.now(), engine.status().megabits_per_second,
                          Duration(qp.requester.round_trip_ns));
  qp.follow_dcqcn();
}

}  // namespace uroce::roce
