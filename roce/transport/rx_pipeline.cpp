#include "roce/transport/rx_pipeline.h"

#include <bitset>

#include "roce/recovery/recovery.h"
#include "roce/transport/completer.h"
#include "roce/transport/datagram.h"
#include "roce/transport/migration.h"
#include "roce/transport/responder.h"

namespace uroce::roce {
namespace {

/// The last two stages take large packets a few at a time, so that the payloads which the ICRC has
/// read are still in the first-level cache when they are placed.
constexpr size_t kLargePacket = 512;
constexpr ptrdiff_t kLargePacketsPerGroup = 4;

/// The opcodes whose handler is compiled for that opcode alone: RC's SENDs and WRITEs, the middle
/// of a READ response, and the ACK.
using CommonOpcodes = std::integer_sequence<int, 0, 1, 2, 4, 5, 6, 7, 8, 0x0A, 0x0B, 0x0E, 0x11>;
constexpr int kAnyOpcode = -1;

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

Prediction prediction_after(const Qp& qp, const wire::Packet& accepted) {
  const ResponderState& state = qp.responder;
  const bool is_steady = qp.transport == wire::Transport::rc && qp.is_receiving() &&
                         qp.attributes.migration == IBV_MIG_MIGRATED && !state.nak_outstanding &&
                         state.syndrome == wire::kAck && state.failure == Cause::none &&
                         recovery::is_in_order(qp) && !has_congestion_mark(accepted);
  if (!is_steady) return {};
  return {load<uint16_t>(accepted.ip), raw(accepted.bth.pkey)};
}

bool is_predicted(const Qp& qp, const wire::Packet& request) {
  const Prediction& prediction = qp.prediction;
  return usually(load<uint16_t>(request.ip) == prediction.ip_start) &&
         usually(qp.path.is_reverse_of_header(request.ip)) &&
         usually(raw(request.bth.pkey) == prediction.pkey) &&
         usually(request.bth.psn() == qp.responder.expected);
}

}  // namespace

[[gnu::flatten]] void RxPipeline::process(std::span<const wire::RxFrame> frames, Origin origin) {
  origin_ = origin;
  const Descriptor* const end = parse(frames);
  if (seldom(recovery::PortSharing::is_needed(context_))) share_port(end);
  for (const Descriptor* next = descriptors_.data(); next != end;) {
    // The first packet's size stands for the group's, as a burst is mostly of one size.
    const bool is_large = next->size > kLargePacket && end - next > kLargePacketsPerGroup;
    const Descriptor* const group_end = is_large ? next + kLargePacketsPerGroup : end;
    const Descriptor* const damaged = wire::skip_intact(next, group_end);
    while (next != damaged) next = kHandlers[next->packet.bth.opcode](*this, next, damaged);
    if (damaged != group_end) [[unlikely]] {
      context_.count(Counter::rx_icrc_errors);
      ++next;
    }
  }
}

inline auto RxPipeline::parse(std::span<const wire::RxFrame> frames) -> const Descriptor* {
  Descriptor* descriptor = descriptors_.data();
  for (const wire::RxFrame& frame : frames) {
    wire::Packet& packet = descriptor->packet;
    const bool is_usual =
        usually(frame.flags() == 0) &&
        wire::parse_usual_headers(wire::FrameView(frame.bytes()), packet, *descriptor);
    if (seldom(!is_usual) && !parse_any(frame, *descriptor)) continue;
    if (raw(packet.bth.congestion_and_qp) != last_lookup_.field) {
      Qp* const qp = qps_.find(value_of(packet.bth.qp()));
      last_lookup_ = {raw(packet.bth.congestion_and_qp), qp};
      if (seldom(qps_.outgrows_cache()) && qp != nullptr) qp->prefetch_for_receiving();
      if (seldom(has_other_engines_) && (qp == nullptr || qp->engine_index != context_.index())) {
        // A SACK agreement goes to QP1 but belongs to the QP that it names, so this lookup is not
        // kept.
        forget_lookup();
        if (steer(frame, packet, qp)) continue;
      }
    }
    descriptor->qp = last_lookup_.qp;
    descriptor->frame = &frame;
    ++descriptor;
  }
  return descriptor;
}

[[gnu::noinline, gnu::flatten]] bool RxPipeline::parse_any(const wire::RxFrame& frame,
                                                           Descriptor& descriptor) {
  const wire::FrameView view =
      frame.exposed
          ? wire::FrameView(frame.bytes(), header_copies_[&descriptor - descriptors_.data()])
          : wire::FrameView(frame.bytes());
  if (!wire::parse_usual_headers(view, descriptor.packet, descriptor)) {
    const wire::Verdict verdict = wire::parse_headers(view, descriptor.packet, descriptor);
    if (verdict != wire::Verdict::good) {
      context_.count(counter_of(verdict));
      return false;
    }
  }
  if (descriptor.packet.vlan == 0) descriptor.packet.vlan = frame.vlan_tag();
  if (frame.icrc_checked) descriptor.size = 0;
  return true;
}

// A damaged frame has taken its time on the link too, so this need not wait for the ICRC check.
[[gnu::noinline]] void RxPipeline::share_port(const Descriptor* end) {
  recovery::PortSharing sharing(context_);
  for (const Descriptor* next = descriptors_.data(); next != end; ++next) {
    sharing.on_frame(next->qp, next->packet, next->frame->size);
  }
}

// This comes before the ICRC check, so that only one engine pays for that.
[[gnu::noinline]] bool RxPipeline::steer(const wire::RxFrame& frame, const wire::Packet& packet,
                                         const Qp* qp) {
  size_t owner = packet.bth.qp() == kManagementQp ? 0 : context_.index();
  if (qp == nullptr) {
    qp = qps_.find(value_of(wire::peek_destination(frame.bytes())));
  }
  if (qp != nullptr) owner = qp->engine_index;
  if (owner == context_.index()) return false;
  if (origin_ == Origin::link) {
    hand_over(owner, frame);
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

template <int kOpcode>
[[gnu::flatten]] auto RxPipeline::handle_run(RxPipeline& pipeline, const Descriptor* next,
                                             const Descriptor* end) -> const Descriptor* {
  const uint8_t opcode = kOpcode == kAnyOpcode ? next->packet.bth.opcode : kOpcode;
  Context& context = pipeline.context_;
  do {
    pipeline.handle(context, *next, opcode);
    ++next;
  } while (next != end && next->packet.bth.opcode == opcode);
  return next;
}

constinit const std::array<RxPipeline::Handler, 256> RxPipeline::kHandlers =
    []<int... kOpcodes>(std::integer_sequence<int, kOpcodes...>) {
      std::array<Handler, 256> handlers{};
      handlers.fill(handle_run<kAnyOpcode>);
      ((handlers[kOpcodes] = handle_run<kOpcodes>), ...);
      return handlers;
    }(CommonOpcodes{});

inline void RxPipeline::handle(Context& context, const Descriptor& descriptor, uint8_t opcode) {
  Qp* qp = descriptor.qp;
  if (qp == nullptr) [[unlikely]] {
    return handle_without_qp(descriptor, origin_);
  }
  const uint32_t frame_size = descriptor.frame->size;
  context.count_received(opcode, frame_size);
  const wire::Transport transport =
      opcode == wire::kCnpOpcode ? qp->transport : wire::transport_of(opcode);
  if (transport == wire::Transport::ud) return deliver_unicast_datagram(*qp, descriptor);
  if (wire::kOpcodes[opcode].is_response()) {
    if (!admit(*qp, descriptor, opcode)) return;
    if (wire::kOpcodes[opcode].position != wire::Position::middle ||
        !Completer(context_, *qp).place_middle(descriptor.packet)) {
      Completer::receive(context_, *qp, descriptor.packet);
    }
  } else if (wire::transport_of(opcode) == wire::Transport::rc &&
             is_predicted(*qp, descriptor.packet)) [[likely]] {
    qp->received.add(frame_size);
    Responder(context, *qp, descriptor.packet, opcode).receive_in_sequence();
  } else {
    deliver_unpredicted(*qp, descriptor);
  }
}

[[gnu::noinline]] void RxPipeline::deliver_unicast_datagram(Qp& qp, const Descriptor& descriptor) {
  if (!context_.is_ours(descriptor.packet.destination())) {
    return context_.count(Counter::rx_wrong_destination);
  }
  deliver_datagram(qp, descriptor);
}

[[gnu::noinline]] void RxPipeline::handle_without_qp(const Descriptor& descriptor, Origin origin) {
  const wire::Packet& packet = descriptor.packet;
  const QpNumber number = packet.bth.qp();
  // The first engine that saw a multicast frame has counted it.
  if (origin == Origin::link || number != kMulticastQp) {
    context_.count_received(packet.bth.opcode, descriptor.frame->size);
  }
  if (number == kManagementQp) {
    const auto agreement = wire::decode_agreement(packet.payload);
    if (agreement) return recovery::on_agreement(context_, packet, *agreement);
    // Another process can change an exposed frame after it was steered here.
    return context_.index() == 0 ? management_.receive(packet)
                                 : context_.count(Counter::rx_malformed);
  }
  if (number == kMulticastQp) return deliver_to_group(descriptor, origin);
  context_.count(Counter::rx_unknown_qp);
}

void RxPipeline::deliver_to_group(const Descriptor& descriptor, Origin origin) {
  const auto& groups = context_.resources().multicast_groups;
  const auto group = groups.find(descriptor.packet.destination());
  if (group == groups.end()) return context_.count(Counter::rx_no_group);
  std::bitset<kMaxEngines> served;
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
  if (!accepts(qp, packet, packet.bth.opcode)) return;
  qp.received.add(descriptor.frame->size);
  if (packet.bth.opcode == wire::kCnpOpcode) return recovery::on_cnp(context_, qp);
  receive_datagram(context_, qp, packet);
}

[[gnu::noinline, gnu::flatten]] void RxPipeline::deliver_unpredicted(Qp& qp,
                                                                     const Descriptor& descriptor) {
  const wire::Packet& packet = descriptor.packet;
  const uint8_t opcode = packet.bth.opcode;
  if (!admit(qp, descriptor, opcode)) return;
  if (opcode == wire::kCnpOpcode) return recovery::on_cnp(context_, qp);
  if (!qp.responder.established) [[unlikely]] {
    if (qp.type == IBV_QPT_XRC_SEND) return context_.count(Counter::rx_wrong_transport);
    note_established(qp);
  }
  Responder(context_, qp, packet, opcode).receive();
  qp.prediction = prediction_after(qp, packet);
}

inline bool RxPipeline::admit(Qp& qp, const Descriptor& descriptor, uint8_t opcode) {
  const wire::Packet& packet = descriptor.packet;
  if (!accepts(qp, packet, opcode)) return false;
  qp.received.add(descriptor.frame->size);
  if (has_congestion_mark(packet) && opcode != wire::kCnpOpcode &&
      wire::kOpcodes[opcode].operation != wire::Operation::ack) [[unlikely]] {
    recovery::on_congestion_mark(context_, qp, packet);
  }
  return true;
}

inline bool RxPipeline::accepts(Qp& qp, const wire::Packet& packet, uint8_t opcode) {
  const auto refuse = [&](Counter reason) {
    context_.count(qp, reason);
    return false;
  };
  if (!qp.is_receiving()) return refuse(Counter::rx_wrong_state);
  if (wire::transport_of(opcode) != qp.transport && opcode != wire::kCnpOpcode) {
    return refuse(Counter::rx_wrong_transport);
  }
  if (qp.transport != wire::Transport::ud) [[likely]] {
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
