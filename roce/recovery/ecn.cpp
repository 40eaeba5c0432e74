#include "roce/recovery/ecn.h"

namespace uroce::roce::recovery {

[[gnu::noinline]] void on_congestion_mark(Context& context, Qp& qp, const wire::Packet& packet) {
  constexpr Duration kLeastBetweenCnps = std::chrono::microseconds(4);
  context.count(Counter::np_ecn_marked_roce_packets);
  if (!context.options().controls_congestion) return;
  // Our own window holds the responses back.
  if (qp.recovery.is_selective && packet.info().is_response()) {
    return qp.recovery.peer->controller.on_mark();
  }
  LossState* loss = loss_state(context, qp);
  if (loss == nullptr || context.now() < loss->next_cnp) return;
  loss->next_cnp = context.now() + kLeastBetweenCnps;
  schedule_control(context, qp, kCnp);
}

void send_cnp(Context& context, Qp& qp) {
  constexpr uint8_t kDscp48 = 48 << 2;
  constexpr uint8_t kPriority = 6;
  constexpr std::array<uint8_t, 16> kBody{};
  Path urgent = qp.path;
  urgent.set_class(kDscp48, kPriority);
  urgent.set_bth(0, context.resources().pkeys[qp.attributes.pkey_index],
                 Path::kBecn | value_of(qp.attributes.peer));
  const TxPacket packet = context.batch().start(urgent, {wire::kCnpOpcode, 0, kBody.size()});
  store(packet.payload, kBody);
  Traffic of_no_qp;
  context.batch().add_filled(urgent, packet, of_no_qp);
  context.count(qp, Counter::np_cnp_sent);
}

[[gnu::noinline]] void on_cnp(Context& context, Qp& qp) {
  // A UD QP's packets are never ECN-capable, and anyone could send it a CNP.
  const bool heeds = context.options().controls_congestion && qp.type != IBV_QPT_UD;
  LossState* loss = heeds ? loss_state(context, qp) : nullptr;
  if (loss == nullptr) return context.count(qp, Counter::rp_cnp_ignored);
  context.count(qp, Counter::rp_cnp_handled);
  Peer* peer = qp.recovery.peer;
  if (qp.recovery.is_selective) return peer->controller.on_mark();
  loss->dcqcn.notified(context.now(), context.status().megabits_per_second,
                       peer != nullptr ? peer->rtt.smoothed() : Duration{});
  qp.adjust_rate();
}

[[gnu::noinline]] void charge_pacer(Context& context, Qp& qp, uint64_t bytes) {
  qp.rare->pacer.charge(static_cast<uint32_t>(bytes), context.now());
  if (!qp.recovery.loss) return;
  qp.recovery.loss->dcqcn.sent(static_cast<uint32_t>(bytes), context.now());
  qp.adjust_rate();
}

}  // namespace uroce::roce::recovery
