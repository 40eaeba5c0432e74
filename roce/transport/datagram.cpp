#include "roce/transport/datagram.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/failure.h"

namespace uroce::roce {

void aim_datagram(Engine& engine, Qp& qp, const DatagramTarget& target) {
  const IpAddress source = address_at(engine.status(), target.vector.source_index);
  if (qp.path.vector() == target.vector && qp.attributes.peer == target.qp &&
      qp.path.source() == source) {
    return;
  }
  qp.attributes.peer = target.qp;
  qp.aim(target.vector, source);
}

wire::Deth deth_for(const Qp& qp, const DatagramTarget& target) {
  constexpr uint32_t kUseOwnQkey = 1U << 31;
  return {(target.qkey & kUseOwnQkey) != 0 ? qp.attributes.qkey : target.qkey, value_of(qp.number)};
}

void receive_datagram(Engine& engine, Qp& qp, const wire::Packet& packet) {
  if (packet.info->operation != wire::Operation::send) return engine.count(Counter::rx_malformed);
  const wire::Deth deth = packet.deth();
  if (deth.qkey != qp.attributes.qkey) {
    engine.count(qp, Counter::key_violations);
    return engine.count(Counter::rx_qkey_violations);
  }
  if (packet.size() > wire::kMaxPathMtu) return engine.count(Counter::rx_datagram_too_long);
  // Anyone can send a datagram, so a long one must cost neither the QP nor the receive.
  const uint32_t length = wire::kGrhSize + packet.size();
  Cause cause = hold_receive(engine, qp, qp.srq, length);
  if (cause == Cause::no_receive) return engine.count(qp, Counter::out_of_buffer);
  if (cause != Cause::none) return engine.count(Counter::rx_datagram_too_long);

  // An IPv4 header goes at the end of the slot, behind zeros.
  std::array<uint8_t, wire::kGrhSize> slot{};
  std::ranges::copy(packet.ip_header, slot.end() - std::ssize(packet.ip_header));
  const BufferList buffers(engine.resources().keys, qp.srq != nullptr ? qp.srq->pd : qp.pd,
                           qp.receives.front().sges());
  cause = buffers.write(0, slot);
  if (cause == Cause::none) cause = buffers.write(wire::kGrhSize, packet.payload);
  if (cause != Cause::none) return fail_responder(engine, qp, cause);
  // ConnectX marks an IPv4 datagram so, and older UCX drops one that is not marked. A VLAN's
  // priority takes its place.
  const uint8_t service_level = packet.ip_header.size() == sizeof(wire::Ipv4) ? 2 : 0;
  complete_receive(engine, qp, *qp.receive_cq, packet,
                   {.opcode = IBV_WC_RECV,
                    .byte_len = length,
                    .src_qp = value_of(deth.source_qp()),
                    .wc_flags = IBV_WC_GRH,
                    .sl = service_level});
}

}  // namespace uroce::roce
