#include "roce/recovery/congestion.h"

#include "roce/recovery/reordering.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

uint32_t share_of(const Qp& qp) {
  const uint32_t others = qp.recovery.peer->in_flight - qp.recovery.charged;
  const uint32_t window = qp.recovery.peer->window.packets();
  return window - std::min(window, others);
}

uint32_t packets_in_flight(const Context& context, const Qp& qp) {
  const RequesterState& state = qp.requester;
  // Packets that wait for a delayed ACK have long left the network.
  if (!qp.is_sending() || !state.awaits_ack()) return 0;
  // A QP whose own peer QP is gone must not hold up the others.
  if (qp.recovery.loss && qp.recovery.loss->repair.silences > 0) return 0;
  const uint32_t open =
      (qp.recovery.in_run ? state.end_psn : state.next_psn).since(state.unacknowledged);
  if (is_cruising(qp))
    return std::min({open, qp.recovery.charged, qp.recovery.peer->window.packets()});
  // Nothing that we do slows a long READ down, so it would only shut the others out.
  return open > context.options().window ? 0 : open;
}

void pass_on_room(Context& context, Peer& peer) {
  if (peer.waiting.empty() || peer.in_flight >= peer.window.packets()) return;
  Qp& next = peer.waiting.front();
  peer.waiting.pop_front();
  next.recovery.has_place = true;
  context.scheduler().give_turn(next);
}

}  // namespace

uint32_t window_of(Context& context, Qp& qp) {
  const uint32_t own_window = context.options().window;
  if (qp.recovery.peer == nullptr || is_cruising(qp)) return own_window;
  if (!qp.recovery.has_place && !qp.recovery.peer->waiting.empty()) return 0;
  return std::min(own_window, share_of(qp));
}

[[gnu::noinline]] void wait_for_peer_window(Context& context, Qp& qp) {
  Peer& peer = *qp.recovery.peer;
  peer.window.note_full();
  // One that has filled its share by itself is woken by its own ACKs or its timer.
  const uint32_t open = qp.requester.next_psn.since(qp.requester.unacknowledged);
  if (open > 0 && (open >= peer.window.packets() || qp.recovery.charged < open)) return;
  if (!qp.recovery.window_hook.is_linked()) peer.waiting.push_back(qp);
  settle(context, qp);
}

void settle(Context& context, Qp& qp) {
  Peer* peer = qp.recovery.peer;
  if (peer == nullptr) return;
  const uint32_t charge = packets_in_flight(context, qp);
  peer->in_flight += charge - std::exchange(qp.recovery.charged, charge);
  pass_on_room(context, *peer);
}

void attach(Context& context, Qp& qp) noexcept {
  detach(context, qp);
  const EngineOptions& options = context.options();
  if (!qp.is_reliable() || !options.repairs || !options.controls_congestion) return;
  qp.recovery.peer =
      context.recovery().peers.join(qp.path.vector().destination, context.status().is_nic);
}

void detach(Context& context, Qp& qp) {
  Peer* peer = std::exchange(qp.recovery.peer, nullptr);
  if (peer == nullptr) return;
  qp.recovery.window_hook.unlink();
  qp.recovery.has_place = false;
  peer->in_flight -= std::exchange(qp.recovery.charged, 0);
  pass_on_room(context, *peer);
  context.recovery().peers.leave(*peer);
}

Time next_admission(const Qp& qp) {
  if (is_cruising(qp) && !qp.recovery.in_run) return qp.recovery.loss->repair.next_send;
  return qp.recovery.peer->resume_at;
}

[[gnu::noinline]] void charge_admission(Context& context, Qp& qp, uint32_t psns) {
  const DelayWindow& window = qp.recovery.peer->window;
  if (window.crowded()) {
    qp.recovery.peer->resume_at = context.now() + window.pause();
  } else if (is_cruising(qp)) {
    qp.recovery.peer->window.note_full();
    Time& next = qp.recovery.loss->repair.next_send;
    const Duration round_trip = window.round_trip();
    next = std::max(next, context.now() - round_trip / 4) +
           psns * round_trip / std::max(share_of(qp), 1U);
  }
}

[[gnu::noinline]] void on_congestion_mark(Context& context, Qp& qp) {
  constexpr Duration kLeastBetweenCnps = 4us;
  context.count(Counter::np_ecn_marked_roce_packets);
  LossState* loss = context.options().controls_congestion ? loss_state(context, qp) : nullptr;
  if (loss == nullptr || context.now() < loss->next_cnp) return;
  loss->next_cnp = context.now() + kLeastBetweenCnps;
  loss->cnp_due = true;
  context.scheduler().schedule_ack(qp);
}

[[gnu::noinline]] void send_cnp(Context& context, Qp& qp) {
  constexpr uint8_t kDscp48 = 48 << 2;
  constexpr uint8_t kPriority = 6;
  constexpr std::array<uint8_t, 16> kBody{};
  qp.recovery.loss->cnp_due = false;
  if (!context.resolve(qp)) return;
  Path urgent = qp.path;
  urgent.set_class(kDscp48, kPriority);
  const FlowBth bth(0, context.resources().pkeys[qp.attributes.pkey_index],
                    FlowBth::kBecn | value_of(qp.attributes.peer));
  const TxPacket packet = context.batch().start(urgent, bth, {wire::kCnpOpcode, 0, kBody.size()});
  store(packet.payload, kBody);
  Traffic of_no_qp;
  context.batch().add(urgent, packet, nullptr, of_no_qp);
  context.count(qp, Counter::np_cnp_sent);
}

[[gnu::noinline]] void on_cnp(Context& context, Qp& qp) {
  // A UD QP's packets are never ECN-capable, and anyone could send it a CNP.
  const bool heeds = context.options().controls_congestion && qp.type != IBV_QPT_UD;
  LossState* loss = heeds ? loss_state(context, qp) : nullptr;
  if (loss == nullptr) return context.count(qp, Counter::rp_cnp_ignored);
  context.count(qp, Counter::rp_cnp_handled);
  loss->dcqcn.notified(context.now(), context.status().megabits_per_second,
                       Duration(qp.recovery.round_trip_ns));
  qp.pacer.adjust(qp.lowest_rate());
}

[[gnu::noinline]] void charge_pacer(Context& context, Qp& qp, uint64_t bytes) {
  qp.pacer.charge(static_cast<uint32_t>(bytes), context.now());
  if (!qp.recovery.loss) return;
  qp.recovery.loss->dcqcn.sent(static_cast<uint32_t>(bytes), context.now());
  qp.pacer.adjust(qp.lowest_rate());
}

}  // namespace uroce::roce::recovery
