#include "roce/transport/rx_pipeline.h"

#include <bitset>

#include "roce/recovery/recovery.h"
#include "roce/transport/completer.h"
#include "roce/transport/datagram.h"
#include "roce/transport/migration.h"
#include "roce/transport/responder.h"

namespace uroce::roce {
namespace {

/// The last two stages take this many bytes at a time, so that the payloads which the ICRC has read
/// are still in the first-level cache when they are placed.
constexpr size_t kBytesPerGroup = 16 * 1024;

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

bool has_congestion_mark(const wire::Packet& packet) {
  return (packet.traffic_class() & wire::kEcnMask) == wire::kEcnCongested;
}

}  // namespace

[[gnu::flatten]] void RxPipeline::process(std::span<const wire::RxFrame> frames, Origin origin) {
  const size_t count = parse(frames, origin);
  for (size_t next = 0; next < count;) {
    size_t end = next;
    for (size_t bytes = 0; end < count && bytes < kBytesPerGroup; ++end) {
      bytes += unchecked_[end].size;
    }
    const size_t intact_end = next + count_intact(next, end);
    for (; next != intact_end; ++next) handle(descriptors_[next], origin);
    if (next == end) continue;
    context_.count(Counter::rx_icrc_errors);
    ++next;
  }
}

inline size_t RxPipeline::count_intact(size_t first, size_t end) const {
  size_t next = first;
  while (next != end && descriptors_[next].frame->icrc_checked) ++next;
  return next - first + wire::count_intact({unchecked_.data() + next, end - next});
}

inline size_t RxPipeline::parse(std::span<const wire::RxFrame> frames, Origin origin) {
  const auto& qps = context_.resources().qps;
  const size_t engine = context_.index();
  size_t count = 0;
  QpNumber last_number = kManagementQp;
  Qp* qp = nullptr;
  for (const wire::RxFrame& frame : frames) {
    Descriptor& descriptor = descriptors_[count];
    wire::Packet& packet = descriptor.packet;
    const wire::FrameView view = frame.exposed
                                     ? wire::FrameView(frame.bytes(), header_copies_[count])
                                     : wire::FrameView(frame.bytes());
    Bytes datagram;
    if (const wire::Verdict verdict = wire::parse_headers(view, packet, datagram);
        verdict != wire::Verdict::good) [[unlikely]] {
      context_.count(counter_of(verdict));
      continue;
    }
    if (frame.vlan_stripped && packet.vlan == 0) packet.vlan = frame.stripped_vlan;
    if (const QpNumber number = packet.bth.qp(); number != last_number) {
      last_number = number;
      qp = qps.find(value_of(number));
      if (qp != nullptr && frames.size() > 1) qp->prefetch_for_receiving();
    }
    descriptor.qp = qp;
    descriptor.frame = &frame;
    unchecked_[count] = {datagram.data(), datagram.size()};
    if (handover_.engines() == 1 || (qp != nullptr && qp->engine_index == engine) ||
        !steer(descriptor, origin)) {
      ++count;
    }
  }
  return count;
}

// This comes before the ICRC check, so that only one engine pays for that.
[[gnu::noinline]] bool RxPipeline::steer(const Descriptor& descriptor, Origin origin) {
  size_t owner = descriptor.packet.bth.qp() == kManagementQp ? 0 : context_.index();
  if (descriptor.qp != nullptr) owner = descriptor.qp->engine_index;
  if (owner == context_.index()) return false;
  if (origin == Origin::link) {
    hand_over(owner, *descriptor.frame);
  } else {
    // The QP has moved, or its number has been given out again, since the frame was handed over.
    context_.count(Counter::rx_unknown_qp);
  }
  return true;
}

void RxPipeline::hand_over(size_t engine, const wire::RxFrame& frame) {
  const bool taken = handover_.ring(context_.index(), engine).push(frame);
  context_.count(taken ? Counter::rx_handed_over : Counter::rx_handover_overflow);
}

inline void RxPipeline::handle(const Descriptor& descriptor, Origin origin) {
  Qp* qp = descriptor.qp;
  if (qp == nullptr) return handle_without_qp(descriptor, origin);
  context_.count_received(descriptor.packet.bth.opcode, descriptor.frame->size);
  if (qp->type != IBV_QPT_UD) return deliver_connected(*qp, descriptor);
  if (!context_.is_ours(descriptor.packet.destination())) {
    return context_.count(Counter::rx_wrong_destination);
  }
  deliver_datagram(*qp, descriptor);
}

[[gnu::noinline]] void RxPipeline::handle_without_qp(const Descriptor& descriptor, Origin origin) {
  const wire::Packet& packet = descriptor.packet;
  const QpNumber number = packet.bth.qp();
  // The first engine that saw a multicast frame has counted it.
  if (origin == Origin::link || number != kMulticastQp) {
    context_.count_received(packet.bth.opcode, descriptor.frame->size);
  }
  if (number == kManagementQp) return management_.receive(packet);
  if (number == kMulticastQp) return deliver_to_group(descriptor, origin);
  context_.count(Counter::rx_unknown_qp);
}

void RxPipeline::deliver_to_group(const Descriptor& descriptor, Origin origin) {
  const auto& groups = context_.resources().multicast_groups;
  const auto group = groups.find(descriptor.packet.destination());
  if (group == groups.end()) return context_.count(Counter::rx_no_group);
  std::bitset<Handover::kMaxEngines> served;
  for (Qp* member : group->second) {
    const size_t owner = member->engine_index;
    if (owner == context_.index()) {
      deliver_datagram(*member, descriptor);
    } else if (origin == Origin::link && !served[owner]) {
      served[owner] = true;
      hand_over(owner, *descriptor.frame);
    }
  }
}

[[gnu::noinline]] void RxPipeline::deliver_datagram(Qp& qp, const Descriptor& descriptor) {
  const wire::Packet& packet = descriptor.packet;
  if (!accepts(qp, packet)) return;
  qp.received.add(descriptor.frame->size);
  if (packet.bth.opcode == wire::kCnpOpcode) return recovery::on_cnp(context_, qp);
  receive_datagram(context_, qp, packet);
}

inline void RxPipeline::deliver_connected(Qp& qp, const Descriptor& descriptor) {
  const wire::Packet& packet = descriptor.packet;
  if (!accepts(qp, packet)) return;
  qp.received.add(descriptor.frame->size);
  const wire::Operation operation = packet.info->operation;
  if (operation == wire::Operation::cnp) return recovery::on_cnp(context_, qp);
  if (has_congestion_mark(packet) && operation != wire::Operation::ack) [[unlikely]] {
    recovery::on_congestion_mark(context_, qp);
  }
  if (packet.info->is_response()) return Completer(context_, qp).receive(packet);
  if (!qp.responder.established) [[unlikely]] {
    if (qp.type == IBV_QPT_XRC_SEND) return context_.count(Counter::rx_wrong_transport);
    note_established(qp);
  }
  Responder(context_, qp, packet).receive();
}

inline bool RxPipeline::accepts(Qp& qp, const wire::Packet& packet) {
  const auto refuse = [&](Counter reason) {
    context_.count(qp, reason);
    return false;
  };
  if (!qp.is_receiving()) return refuse(Counter::rx_wrong_state);
  const uint8_t opcode = packet.bth.opcode;
  if (wire::transport_of(opcode) != qp.transport && opcode != wire::kCnpOpcode) {
    return refuse(Counter::rx_wrong_transport);
  }
  if (qp.type != IBV_QPT_UD) {
    if (qp.attributes.migration != IBV_MIG_MIGRATED && opcode != wire::kCnpOpcode &&
        !follow_peer_migration(context_, qp, packet)) {
      return refuse(Counter::rx_wrong_source);
    }
    if (!qp.path.is_reverse_of(packet)) return refuse(Counter::rx_wrong_source);
  }
  const uint16_t pkey = context_.resources().pkeys[qp.attributes.pkey_index];
  return wire::pkeys_match(pkey, packet.bth.pkey) || refuse(Counter::rx_pkey_violations);
}

[[gnu::noinline]] void RxPipeline::note_established(Qp& qp) {
  qp.responder.established = true;
  if (qp.state == IBV_QPS_RTR) context_.events().qp_event(qp, IBV_EVENT_COMM_EST);
  management_.note_established(qp.number);
}

}  // namespace uroce::roce
