#include "roce/transport/dispatch.h"

#include "roce/transport/completer.h"
#include "roce/transport/datagram.h"
#include "roce/transport/migration.h"
#include "roce/transport/responder.h"

namespace uroce::roce {
namespace {

Counter counter_of(wire::Verdict verdict) {
  switch (verdict) {
    case wire::Verdict::not_roce:
      return Counter::rx_not_roce;
    case wire::Verdict::bad_icrc:
      return Counter::rx_icrc_errors;
    case wire::Verdict::bad_version:
      return Counter::rx_bad_version;
    default:
      return Counter::rx_malformed;
  }
}

void deliver_connected(Engine& engine, Qp& qp, const wire::Packet& packet) {
  if (packet.info->is_response()) return Completer(engine, qp).receive(packet);
  if (qp.type == IBV_QPT_XRC_SEND) return engine.count(Counter::rx_wrong_transport);
  if (!qp.responder.established) {
    qp.responder.established = true;
    if (qp.state == IBV_QPS_RTR) engine.events().qp_event(qp, IBV_EVENT_COMM_EST);
    if (ManagementAgent* agent = engine.management().agent()) {
      agent->communication_established(qp.number, engine.now());
    }
  }
  Responder(engine, qp, packet).receive();
}

void deliver(Engine& engine, Qp& qp, const wire::Packet& packet, uint32_t frame_size) {
  if (!qp.is_receiving()) return engine.count(Counter::rx_wrong_state);
  const bool is_cnp = packet.info->operation == wire::Operation::cnp;
  if (!is_cnp && wire::transport_of(packet.bth.opcode) != qp.transport) {
    return engine.count(Counter::rx_wrong_transport);
  }
  if (qp.type != IBV_QPT_UD) {
    if (qp.attributes.migration != IBV_MIG_MIGRATED && !is_cnp &&
        !follow_peer_migration(engine, qp, packet)) {
      return engine.count(qp, Counter::rx_wrong_source);
    }
    if (!qp.path.leads_from(packet.source, packet.destination)) {
      return engine.count(qp, Counter::rx_wrong_source);
    }
  }
  if (!wire::pkeys_match(engine.resources().pkeys[qp.attributes.pkey_index], packet.bth.pkey)) {
    return engine.count(Counter::rx_pkey_violations);
  }
  qp.counters.received.add(frame_size);
  if (is_cnp) return engine.count(qp, Counter::rp_cnp_ignored);
  if (qp.type == IBV_QPT_UD) return receive_datagram(engine, qp, packet);
  deliver_connected(engine, qp, packet);
}

void deliver_to_group(Engine& engine, const wire::Packet& packet, uint32_t frame_size) {
  const auto& groups = engine.resources().multicast_groups;
  const auto group = groups.find(packet.destination);
  if (group == groups.end()) return engine.count(Counter::rx_no_group);
  for (Qp* member : group->second) deliver(engine, *member, packet, frame_size);
}

void route(Engine& engine, const wire::Packet& packet, uint32_t frame_size) {
  const QpNumber number = packet.bth.qp();
  if (Qp* qp = engine.resources().qps.find(value_of(number))) {
    if (qp->type == IBV_QPT_UD && !engine.is_ours(packet.destination)) {
      return engine.count(Counter::rx_wrong_destination);
    }
    return deliver(engine, *qp, packet, frame_size);
  }
  if (number == kManagementQp) return engine.management().receive(packet);
  if (number == kMulticastQp) return deliver_to_group(engine, packet, frame_size);
  engine.count(Counter::rx_unknown_qp);
}

}  // namespace

void dispatch(Engine& engine, std::span<const wire::RxFrame> frames) {
  wire::Packet packet;
  for (const wire::RxFrame& frame : frames) {
    const wire::Verdict verdict = wire::parse(frame.bytes(), packet);
    if (verdict != wire::Verdict::good) {
      engine.count(counter_of(verdict));
      continue;
    }
    if (!packet.tagged) packet.vlan = frame.vlan_stripped ? frame.stripped_vlan : 0;
    engine.count_received(packet.bth.opcode, frame.size);
    route(engine, packet, frame.size);
  }
}

}  // namespace uroce::roce
