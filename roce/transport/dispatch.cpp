#include "roce/transport/dispatch.h"

#include "roce/transport/completer.h"
#include "roce/transport/congestion.h"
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
  if ((packet.traffic_class() & wire::kEcnMask) == wire::kEcnCongested &&
      packet.info->operation != wire::Operation::ack) {
    note_congestion_mark(engine, qp);
  }
  if (packet.info->is_response()) return Completer(engine, qp).receive(packet);
  if (qp.type == IBV_QPT_XRC_SEND) return engine.count(Counter::rx_wrong_transport);
  if (!qp.responder.established) {
    qp.responder.established = true;
    if (qp.state == IBV_QPS_RTR) engine.events().qp_event(qp, IBV_EVENT_COMM_EST);
    engine.first().management().note_established(qp.number);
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
  if (is_cnp) return receive_cnp(engine, qp);
  if (qp.type == IBV_QPT_UD) return receive_datagram(engine, qp, packet);
  deliver_connected(engine, qp, packet);
}

void hand_over(Engine& from, size_t to, const wire::RxFrame& frame) {
  const bool taken = from.handover().ring(from.index(), to).push(frame);
  from.count(taken ? Counter::rx_handed_over : Counter::rx_handover_overflow);
}

/// It looks before the frame is checked, so that only one engine pays for the ICRC.
bool hand_to_owner(Engine& engine, const wire::RxFrame& frame) {
  const QpNumber number = wire::peek_destination(frame.bytes());
  const Qp* qp = engine.resources().qps.find(value_of(number));
  const Engine* owner = qp != nullptr             ? qp->engine
                        : number == kManagementQp ? &engine.first()
                                                  : &engine;
  if (owner != &engine) hand_over(engine, owner->index(), frame);
  return owner != &engine;
}

void deliver_to_group(Engine& engine, const wire::Packet& packet, const wire::RxFrame& frame,
                      Origin origin) {
  const auto& groups = engine.resources().multicast_groups;
  const auto group = groups.find(packet.destination);
  if (group == groups.end()) return engine.count(Counter::rx_no_group);
  std::bitset<Handover::kMaxEngines> served;
  for (Qp* member : group->second) {
    const size_t owner = member->engine->index();
    if (owner == engine.index()) {
      deliver(engine, *member, packet, frame.size);
    } else if (origin == Origin::link && !served[owner]) {
      served[owner] = true;
      hand_over(engine, owner, frame);
    }
  }
}

void route(Engine& engine, Qp* own, const wire::Packet& packet, const wire::RxFrame& frame,
           Origin origin) {
  const QpNumber number = packet.bth.qp();
  // The first engine that saw a multicast frame has counted it.
  if (origin == Origin::link || number != kMulticastQp)
    engine.count_received(packet.bth.opcode, frame.size);
  if (own != nullptr) {
    if (own->type == IBV_QPT_UD && !engine.is_ours(packet.destination)) {
      return engine.count(Counter::rx_wrong_destination);
    }
    return deliver(engine, *own, packet, frame.size);
  }
  if (number == kManagementQp) return engine.management().receive(packet);
  if (number == kMulticastQp) return deliver_to_group(engine, packet, frame, origin);
  engine.count(Counter::rx_unknown_qp);
}

}  // namespace

void dispatch(Engine& engine, std::span<const wire::RxFrame> frames, Origin origin) {
  const bool steers = origin == Origin::link && engine.handover().engines() > 1;
  // Looking ahead costs a small packet a tenth more, so it starts with a burst's first stray frame.
  bool has_strays = false;
  wire::Packet packet;
  wire::HeaderCopy headers;
  for (const wire::RxFrame& frame : frames) {
    if ((has_strays || (steers && &frame == frames.data())) && hand_to_owner(engine, frame)) {
      has_strays = true;
      continue;
    }
    const wire::Verdict verdict = frame.exposed
                                      ? wire::parse_exposed(frame.bytes(), headers, packet)
                                      : wire::parse(frame.bytes(), packet);
    if (verdict != wire::Verdict::good) {
      engine.count(counter_of(verdict));
      continue;
    }
    if (!packet.tagged) packet.vlan = frame.vlan_stripped ? frame.stripped_vlan : 0;
    Qp* qp = engine.resources().qps.find(value_of(packet.bth.qp()));
    if (qp != nullptr && qp->engine != &engine) qp = nullptr;
    if (qp == nullptr && steers && hand_to_owner(engine, frame)) {
      has_strays = true;
    } else {
      route(engine, qp, packet, frame, origin);
    }
  }
}

}  // namespace uroce::roce
