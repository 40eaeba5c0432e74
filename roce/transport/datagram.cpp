#include "roce/transport/datagram.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/failure.h"

namespace uroce::roce {

[[gnu::noinline]] void set_datagram_path(Context& context, Qp& qp, const DatagramTarget& target) {
  const IpAddress source = address_at(context.status(), target.vector.source_index);
  if (has_datagram_path(qp, target) && qp.path.source() == source) return;
  qp.attributes.peer = target.qp;
  qp.set_path(target.vector, source);
  qp.apply_attributes(context.resources().pkeys);
}

[[gnu::noinline]] bool may_queue_datagram(Context& context, Qp& qp) {
  NeighbourQueue& queue = context.neighbour_queue();
  const auto* neighbour = queue.find_or_add(qp.path.vector().destination, context.now());
  if (neighbour == nullptr) return false;
  if (queue.has_room(*neighbour) || context.now() >= neighbour->answer_expected_by) return true;
  context.timers().wake_by(qp, neighbour->answer_expected_by);
  return false;
}

[[gnu::noinline]] Cause queue_datagram(Context& context, Qp& qp, TxPacket packet,
                                       const uint8_t* payload) {
  if (payload != nullptr && !memory::copy(packet.payload, {payload, packet.payload_size})) {
    return Cause::local_fault;
  }
  context.batch().skip();
  NeighbourQueue& queue = context.neighbour_queue();
  auto* neighbour = queue.find_or_add(qp.path.vector().destination, context.now());
  const Bytes transport(packet.transport, packet.payload + packet.payload_size);
  if (!queue.push(*neighbour, qp.path, context.flow_of(qp), qp.serial, transport)) {
    context.count(Counter::tx_unreachable);
    return Cause::none;
  }
  RequesterState& state = qp.requester;
  state.deadline = std::max(state.unresolved_datagrams++ == 0 ? Time{} : state.deadline,
                            neighbour->answer_expected_by);
  return Cause::none;
}

[[gnu::noinline]] void send_resolved_datagrams(Context& context) {
  context.neighbour_queue().drain([&context](NeighbourQueue::Datagram& datagram) {
    using enum NeighbourQueue::Outcome;
    TxBatch& batch = context.batch();
    if (batch.room() == 0) return no_room;
    if (!context.resolve(datagram.path, datagram.flow)) return unresolved;

    const uint8_t opcode = datagram.transport[offsetof(wire::Bth, opcode)];
    const auto size =
        static_cast<uint32_t>(datagram.transport.size() - wire::kOpcodes[opcode].size);
    const TxPacket packet = batch.start(datagram.path, {opcode, 0, size});
    std::ranges::copy(datagram.transport, packet.transport);
    Qp* qp = context.resources().qps.find(value_of(datagram.flow.local));
    if (qp != nullptr && (qp->serial != datagram.sender || qp->engine_index != context.index())) {
      qp = nullptr;
    }
    Traffic of_no_qp;
    batch.add_filled(datagram.path, packet, qp != nullptr ? qp->sent : of_no_qp);
    if (qp != nullptr && qp->requester.unresolved_datagrams != 0) {
      --qp->requester.unresolved_datagrams;
      context.scheduler().give_turn(*qp);
    }
    return sent;
  });
}

wire::Deth deth_for(const Qp& qp, const DatagramTarget& target) {
  constexpr uint32_t kUseOwnQkey = 1U << 31;
  return {(target.qkey & kUseOwnQkey) != 0 ? qp.attributes.qkey : target.qkey, value_of(qp.number)};
}

void receive_datagram(Context& context, Qp& qp, const wire::Packet& packet) {
  if (packet.info().operation != wire::Operation::send) return context.count(Counter::rx_malformed);
  const wire::Deth deth = packet.deth();
  if (deth.qkey != qp.attributes.qkey) {
    context.count(qp, Counter::key_violations);
    return context.count(Counter::rx_qkey_violations);
  }
  if (packet.size() > wire::kMaxPathMtu) return context.count(Counter::rx_datagram_too_long);
  // Anyone can send a datagram, so one that is too long neither fails the QP nor uses a receive.
  const uint32_t length = wire::kGrhSize + packet.size();
  const ReceiveRequest* receive = hold_receive(context, qp, qp.srq, length);
  if (receive == nullptr) {
    const bool has_receive = !(qp.srq != nullptr ? qp.srq->queue : qp.receives).empty();
    return has_receive ? context.count(Counter::rx_datagram_too_long)
                       : context.count(qp, Counter::out_of_buffer);
  }

  // An IPv4 header goes at the end of the slot, behind zeros.
  std::array<uint8_t, wire::kGrhSize> slot{};
  std::ranges::copy(packet.ip_header(), slot.end() - std::ssize(packet.ip_header()));
  const BufferList buffers(context.keys(), qp.srq != nullptr ? qp.srq->pd : qp.pd, receive->sges());
  Cause cause = buffers.write(0, slot);
  if (cause == Cause::none) cause = buffers.write(wire::kGrhSize, packet.payload);
  if (cause != Cause::none) return fail_responder(context, qp, cause);
  // ConnectX reports SL 2 for an IPv4 datagram, and older UCX drops one without it. For a tagged
  // frame, the VLAN priority replaces it.
  const uint8_t service_level = packet.is_v4() ? 2 : 0;
  complete_receive(context, qp, *qp.receive_cq, packet,
                   {release_receive(qp, *receive), IBV_WC_RECV, length, deth.source_qp(),
                    packet.info(), IBV_WC_GRH, service_level});
}

}  // namespace uroce::roce
