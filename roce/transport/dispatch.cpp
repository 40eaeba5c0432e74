#include "roce/transport/dispatch.h"

#include "roce/transport/completer.h"
#include "roce/transport/congestion.h"
#include "roce/transport/datagram.h"
#include "roce/transport/migration.h"
#include "roce/transport/responder.h"
#include "roce/transport/responder_run.h"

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

bool is_marked(const wire::Packet& packet) {
  return (packet.traffic_class() & wire::kEcnMask) == wire::kEcnCongested;
}

void note_vlan(const wire::RxFrame& frame, wire::Packet& packet) {
  if (!packet.tagged) packet.vlan = frame.vlan_stripped ? frame.stripped_vlan : 0;
}

std::optional<Counter> refusal_of(Engine& engine, Qp& qp, const wire::Packet& packet) {
  if (!qp.is_receiving()) return Counter::rx_wrong_state;
  const bool is_cnp = packet.info->operation == wire::Operation::cnp;
  if (!is_cnp && wire::transport_of(packet.bth.opcode) != qp.transport) {
    return Counter::rx_wrong_transport;
  }
  if (qp.type != IBV_QPT_UD) {
    if (qp.attributes.migration != IBV_MIG_MIGRATED && !is_cnp &&
        !follow_peer_migration(engine, qp, packet)) {
      return Counter::rx_wrong_source;
    }
    if (!qp.path.leads_from(packet.source, packet.destination)) return Counter::rx_wrong_source;
  }
  if (!wire::pkeys_match(engine.resources().pkeys[qp.attributes.pkey_index], packet.bth.pkey)) {
    return Counter::rx_pkey_violations;
  }
  return {};
}

void deliver_connected(Engine& engine, Qp& qp, const wire::Packet& packet) {
  if (is_marked(packet) && packet.info->operation != wire::Operation::ack) {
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

/// Returns whether the packet was from the peer of a connected QP, and in every way usual.
bool deliver(Engine& engine, Qp& qp, const wire::Packet& packet, uint32_t frame_size) {
  if (const std::optional<Counter> refusal = refusal_of(engine, qp, packet)) {
    engine.count(qp, *refusal);
    return false;
  }
  qp.counters.received.add(frame_size);
  if (packet.info->operation == wire::Operation::cnp) {
    receive_cnp(engine, qp);
  } else if (qp.type == IBV_QPT_UD) {
    receive_datagram(engine, qp, packet);
  } else {
    deliver_connected(engine, qp, packet);
    return !is_marked(packet) && qp.attributes.migration == IBV_MIG_MIGRATED;
  }
  return false;
}

void count_followers(Engine& engine, Qp& qp, std::span<const wire::Follower> followers) {
  TrafficByOpcode tally(engine.received_by_opcode());
  for (const wire::Follower& follower : followers) tally.add(follower.opcode, follower.frame_size);
  qp.counters.received.add(tally.finish());
}

/// Takes the frames that follow `packet` in its flow, and returns how many there were.
size_t deliver_rest(Engine& engine, Qp& qp, wire::Packet& packet,
                    std::span<const wire::RxFrame> frames) {
  const bool of_responses = packet.info->is_response();
  wire::Precedent precedent(packet, frames.front());
  size_t taken = 0;
  while (qp.is_receiving()) {
    const std::span<const wire::Follower> followers = precedent.check(frames.subspan(taken));
    size_t done = 0;
    while (done < followers.size() && qp.is_receiving()) {
      done += of_responses ? Completer(engine, qp).place_run(followers.subspan(done))
                           : execute_run(engine, qp, followers.subspan(done), packet.vlan);
      if (done == followers.size()) break;
      precedent.fill(followers[done++], packet);
      deliver_connected(engine, qp, packet);
    }
    count_followers(engine, qp, followers.first(done));
    taken += done;
    if (done == 0) break;
  }
  return taken;
}

void hand_over(Engine& from, size_t to, const wire::RxFrame& frame) {
  const bool taken = from.handover().ring(from.index(), to).push(frame);
  from.count(taken ? Counter::rx_handed_over : Counter::rx_handover_overflow);
}

/// It looks before the frame is checked, so that only one engine pays for the ICRC.
bool hand_to_owner(Engine& engine, const wire::RxFrame& frame) {
  const QpNumber number = wire::peek_destination(frame.bytes());
  const Qp* qp = engine.resources().qps.find(value_of(number));
  const Engine* owner = number == kManagementQp ? &engine.first() : &engine;
  if (qp != nullptr) owner = qp->engine;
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

/// Returns how many of the frames in `rest` went the same way.
size_t route(Engine& engine, Qp* qp, wire::Packet& packet, const wire::RxFrame& frame,
             Origin origin, std::span<const wire::RxFrame> rest) {
  const QpNumber number = packet.bth.qp();
  // The first engine that saw a multicast frame has counted it.
  if (origin == Origin::link || number != kMulticastQp) {
    engine.received_by_opcode()[packet.bth.opcode].add(frame.size);
  }
  if (qp != nullptr) {
    if (qp->type == IBV_QPT_UD && !engine.is_ours(packet.destination)) {
      engine.count(Counter::rx_wrong_destination);
    } else if (deliver(engine, *qp, packet, frame.size) && qp->type != IBV_QPT_XRC_SEND &&
               !rest.empty() && wire::Precedent::may_follow(frame, rest.front())) {
      return deliver_rest(engine, *qp, packet, rest);
    }
  } else if (number == kManagementQp) {
    engine.management().receive(packet);
  } else if (number == kMulticastQp) {
    deliver_to_group(engine, packet, frame, origin);
  } else {
    engine.count(Counter::rx_unknown_qp);
  }
  return 0;
}

void prefetch_qps(Engine& engine, std::span<const wire::RxFrame> frames) {
  constexpr size_t kFew = 4;
  if (frames.size() < kFew || wire::peek_destination(frames.front().bytes()) ==
                                  wire::peek_destination(frames.back().bytes())) {
    return;
  }
  const Qp* previous = nullptr;
  for (const wire::RxFrame& frame : frames) {
    const Qp* qp = engine.resources().qps.find(value_of(wire::peek_destination(frame.bytes())));
    if (qp != nullptr && qp != previous) qp->prefetch();
    previous = qp;
  }
}

}  // namespace

void dispatch(Engine& engine, std::span<const wire::RxFrame> frames, Origin origin) {
  const bool steers = origin == Origin::link && engine.handover().engines() > 1;
  if (!steers) prefetch_qps(engine, frames);
  wire::Packet packet;
  wire::HeaderCopy headers;
  // Looking ahead costs a small packet a tenth more, so it starts with a burst's first stray frame.
  bool has_strays = false;
  for (size_t next = 0; next < frames.size();) {
    const wire::RxFrame& frame = frames[next++];
    if ((has_strays || (steers && next == 1)) && hand_to_owner(engine, frame)) {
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
    note_vlan(frame, packet);
    Qp* qp = engine.resources().qps.find(value_of(packet.bth.qp()));
    if (qp != nullptr && qp->engine != &engine) qp = nullptr;
    if (qp == nullptr && steers && hand_to_owner(engine, frame)) {
      has_strays = true;
    } else {
      next += route(engine, qp, packet, frame, origin, frames.subspan(next));
    }
  }
}

}  // namespace uroce::roce
