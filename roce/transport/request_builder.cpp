#include "roce/transport/request_builder.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/datagram.h"

namespace uroce::roce {
namespace {

using wire::Header;
using wire::Operation;
using wire::Position;

/// A SEND or WRITE meets these only outside RTS, on a UD QP, or with a fence.
Wait obstacle_to_beginning(const Qp& qp, const SendRequest& request) {
  const RequesterState& state = qp.requester;
  const RequestKind& kind = request.kind();
  if (qp.state.load(std::memory_order_relaxed) != IBV_QPS_RTS) return Wait::state;
  // These two only end the run: the requester then deals with the request.
  if (kind.is_local()) return Wait::fence;
  if (qp.type == IBV_QPT_UD && !has_datagram_path(qp, request.datagram)) return Wait::neighbour;

  if (state.reads_in_flight > 0) {
    if (request.has(IBV_SEND_FENCE)) return Wait::fence;
    if (kind.needs_response && state.reads_in_flight >= qp.attributes.max_reads_out) {
      return Wait::read_depth;
    }
  }
  if (kind.operation == Operation::read && state.begun != qp.sends.head() &&
      state.next_psn.since(state.unacknowledged) + qp.attributes.packets_for(request.length) >
          Psn::kHalfSpace) {
    return Wait::window;
  }
  return Wait::nothing;
}

Cause flaw_of(const Context& context, const Qp& qp, const SendRequest& request,
              const RequestKind& kind, wire::Transport transport) {
  const uint32_t longest = transport == wire::Transport::ud ? bytes_of(active_mtu(context.status()))
                                                            : wire::kMaxMessageSize;
  if (request.length > longest && kind.operation != Operation::flush) {
    return Cause::message_too_long;
  }
  if (kind.needs_response && qp.attributes.max_reads_out == 0) return Cause::no_read_depth;
  return Cause::none;
}

void put_extension_headers(const TxPacket& packet, const Qp& qp, const SendRequest& request,
                           uint32_t offset, uint32_t length) {
  const wire::OpcodeInfo& info = packet.info();
  if (info.size == sizeof(wire::Bth)) return;
  const RemoteOperands& remote = request.remote;
  if (info.has(Header::reth)) {
    uint8_t* reth = packet.transport + info.offset(Header::reth);
    store(reth + offsetof(wire::Reth, address), Be64(remote.address + offset));
    store(reth + offsetof(wire::Reth, key), Be32(value_of(remote.key)));
    store(reth + offsetof(wire::Reth, length), Be32(length));
  }
  if (info.extra == wire::Extra::immediate) {
    packet.put(Header::extra, wire::Immediate{request.extra});
  } else if (info.extra == wire::Extra::invalidate) {
    packet.put(Header::extra, wire::Ieth{request.extra});
  }
  if (info.has(Header::deth)) packet.put(Header::deth, deth_for(qp, request.datagram));
  if (info.has(Header::xrc)) packet.put(Header::xrc, wire::XrcEth{remote.xrc_srq & kMask24});
}

BufferList buffers_of(Context& context, const Qp& qp, const SendRequest& request) {
  return {context.keys(), qp.pd, request.sges()};
}

/// A packet of a SEND or WRITE.
struct Segment {
  PacketFields fields;
  /// Where its payload starts in the message.
  uint32_t offset;
};

TxPacket start_packet(Context& context, const Qp& qp, const SendRequest& request,
                      const Segment& segment) {
  const TxPacket packet = context.batch().start(qp.path, segment.fields);
  put_extension_headers(packet, qp, request, 0, request.length);
  return packet;
}

/// Adds the packet wherever its payload lies, or queues it until its next hop is known. If that
/// fails, the request gets its cause.
bool add_with_lookup(Context& context, Qp& qp, SendRequest& request, const Segment& segment) {
  const TxPacket packet = start_packet(context, qp, request, segment);
  const uint32_t offset = segment.offset;
  const uint32_t size = packet.payload_size;
  const BufferList buffers = buffers_of(context, qp, request);
  const bool is_in_slot = request.has(IBV_SEND_INLINE) || size == 0;
  const uint8_t* payload = is_in_slot ? request.tail() + offset : buffers.locate(offset, size);
  if (payload == nullptr) request.cause = buffers.gather(offset, {packet.payload, size});
  if (request.cause != Cause::none) return false;
  if (qp.path.is_pending()) {
    request.cause = queue_datagram(context, qp, packet, payload);
  } else if (payload == nullptr) {
    context.batch().add_filled(qp.path, packet, qp.sent);
  } else {
    context.batch().add(qp.path, packet, payload, qp.sent);
  }
  return request.cause == Cause::none;
}

constexpr int kAnyRequest = -1;

/// Builds the requests of one opcode. If kOpcode names it, the QP is RC and in RTS, and the
/// compiler drops the code for all else.
template <int kOpcode>
class Builder {
 public:
  Builder(Context& context, Qp& qp, const SendRequest& first)
      : context_(context), qp_(qp), opcode_(kOpcode == kAnyRequest ? first.opcode : kOpcode) {}

  /// Adds packets from `first` on, while the requests have its opcode.
  [[gnu::flatten, gnu::noinline]] static Wait add_run(Context& context, Qp& qp, SendRequest& first,
                                                      uint32_t tail, uint32_t psns) {
    RequesterState& state = qp.requester;
    Builder builder(context, qp, first);
    for (SendRequest* request = &first; usually(request->cause == Cause::none);) {
      if (builder.kind().needs_response) {
        // The requester asks for a long READ in parts.
        if (!builder.try_begin(*request, false) || request->packets > 1) break;
        add_read_or_atomic(context, qp, *request, {.psns = 1});
        --psns;
      } else if (request->length <= qp.attributes.path_mtu) [[likely]] {
        const Segment segment = builder.segment_of(*request, Position::only, 0);
        if (!builder.try_begin(*request, true) || !builder.add_packet(*request, segment)) break;
        builder.end_message(*request);
        --psns;
      } else {
        if (!builder.try_begin(*request, false)) break;
        psns -= add_long_message(context, qp, *request, psns);
      }
      if (state.next == tail || psns == 0) break;
      request = &qp.sends.at(state.next);
      if (seldom(request->opcode != builder.opcode_)) {
        return add_request_packets(context, qp, tail, psns);
      }
    }
    return builder.obstacle_;
  }

  /// Why try_begin() was false. A faulty request waits for nothing, and gets its cause.
  [[nodiscard]] Wait obstacle() const { return obstacle_; }

  /// Gives the request its PSNs, unless it has them.
  bool try_begin(SendRequest& request, bool is_one_packet) {
    RequesterState& state = qp_.requester;
    if (seldom(state.next != state.begun)) return true;
    if (kOpcode == kAnyRequest || seldom(!is_one_packet) || seldom(request.has(IBV_SEND_FENCE))) {
      if (const Wait reason = obstacle_to_beginning(qp_, request); reason != Wait::nothing) {
        obstacle_ = reason;
        return false;
      }
      if (const Cause flaw = flaw_of(context_, qp_, request, kind(), transport());
          flaw != Cause::none) {
        request.cause = flaw;
        return false;
      }
    }
    // With nothing outstanding, a request is sent even without credits. Only its ACK or RNR NAK may
    // ever bring new ones.
    if (kind().needs_receive && seldom(!state.has_credits()) && state.begun != qp_.sends.head()) {
      obstacle_ = Wait::credits;
      return false;
    }
    request.first_psn = state.next_psn;
    request.packets = is_one_packet || kind().operation == Operation::flush
                          ? 1
                          : qp_.attributes.packets_for(request.length);
    request.receives_before = state.receives_used;
    if (kind().needs_receive) ++state.receives_used;
    if (kind().needs_response) {
      request.flags |= kNeedsResponse;
      ++state.reads_in_flight;
    }
    ++state.begun;
    return true;
  }

 private:
  [[nodiscard]] const RequestKind& kind() const { return kRequestKinds[opcode_]; }
  [[nodiscard]] wire::Transport transport() const {
    return kOpcode == kAnyRequest ? qp_.transport : wire::Transport::rc;
  }

  /// Adds up to `most` of the next packets of a SEND or WRITE, and returns how many.
  [[gnu::flatten, gnu::noinline]] static uint32_t add_long_message(Context& context, Qp& qp,
                                                                   SendRequest& request,
                                                                   uint32_t most) {
    Builder builder(context, qp, request);
    const uint32_t first = qp.requester.next_psn.since(request.first_psn);
    const uint32_t end = std::min(first + most, request.packets);
    for (uint32_t index = first; index != end; ++index) {
      const Position position = wire::position_of(index == 0, index + 1 == request.packets);
      const bool was_added =
          position == Position::middle
              ? builder.add_packet(request, builder.segment_of(request, Position::middle, index))
              : builder.add_packet(request, builder.segment_of(request, position, index));
      if (!was_added) return index - first;
    }
    if (end == request.packets) builder.end_message(request);
    return end - first;
  }

  [[nodiscard]] Segment segment_of(const SendRequest& request, Position position,
                                   uint32_t index) const {
    const bool last = position >= Position::last;
    const uint32_t offset = index << qp_.attributes.mtu_shift();
    const uint32_t solicits = last && kind().needs_receive ? request.flags & IBV_SEND_SOLICITED : 0;
    return {{kind().opcode(transport(), position), qp_.requester.next_psn.value(),
             last ? request.length - offset : qp_.attributes.path_mtu,
             solicits * (wire::Bth::kSolicited / IBV_SEND_SOLICITED)},
            offset};
  }

  /// If it fails, the request gets its cause.
  bool add_packet(SendRequest& request, const Segment& segment) {
    if (!add_without_lookup(request, segment) && !add_any_packet(context_, qp_, request)) {
      return false;
    }
    qp_.requester.next_psn += 1;
    return true;
  }

  /// False unless the path carries the packet, and its payload is inline or in a plain region of
  /// the first SGE.
  bool add_without_lookup(const SendRequest& request, const Segment& segment) {
    const uint32_t size = segment.fields.payload_size;
    const uint8_t* payload = nullptr;
    if (seldom(request.has(IBV_SEND_INLINE))) {
      payload = request.tail() + segment.offset;
    } else if (size != 0) [[likely]] {
      const KeyEntry* region =
          buffers_of(context_, qp_, request).plain_region(segment.offset, size, 0);
      if (seldom(region == nullptr)) return false;
      payload = region->at(request.sges()[0].addr + segment.offset);
    }
    const bool has_next_hop = transport() != wire::Transport::ud || !qp_.path.is_pending();
    if (seldom(!has_next_hop || !TxBatch::fits(qp_.path, segment.fields))) return false;
    context_.batch().add(qp_.path, start_packet(context_, qp_, request, segment), payload,
                         qp_.sent);
    return true;
  }

  /// It works the segment out again, so that its caller can keep that in registers.
  [[gnu::noinline]] static bool add_any_packet(Context& context, Qp& qp, SendRequest& request) {
    const uint32_t index = qp.requester.next_psn.since(request.first_psn);
    const Position position = wire::position_of(index == 0, index + 1 == request.packets);
    return add_with_lookup(context, qp, request,
                           Builder(context, qp, request).segment_of(request, position, index));
  }

  void end_message(const SendRequest& request) {
    ++qp_.requester.next;
    if (seldom(request.has(IBV_SEND_SIGNALED | kAsksForAck)) &&
        (kOpcode != kAnyRequest || qp_.is_reliable())) {
      ask_for_ack(context_, qp_);
    }
  }

  Context& context_;
  Qp& qp_;
  uint8_t opcode_;
  Wait obstacle_ = Wait::nothing;
};

}  // namespace

Wait add_request_packets(Context& context, Qp& qp, uint32_t tail, uint32_t psns) {
  static constexpr auto kForRc = [] {
    std::array<decltype(&Builder<kAnyRequest>::add_run), kRequestKinds.size()> builders{};
    builders.fill(Builder<kAnyRequest>::add_run);
    builders[IBV_WR_RDMA_WRITE] = Builder<IBV_WR_RDMA_WRITE>::add_run;
    builders[IBV_WR_RDMA_WRITE_WITH_IMM] = Builder<IBV_WR_RDMA_WRITE_WITH_IMM>::add_run;
    builders[IBV_WR_SEND] = Builder<IBV_WR_SEND>::add_run;
    builders[IBV_WR_SEND_WITH_IMM] = Builder<IBV_WR_SEND_WITH_IMM>::add_run;
    return builders;
  }();
  SendRequest& request = qp.sends.at(qp.requester.next);
  const bool is_common = usually(qp.transport == wire::Transport::rc) &&
                         usually(qp.state.load(std::memory_order_relaxed) == IBV_QPS_RTS);
  return (is_common ? kForRc[request.opcode] : Builder<kAnyRequest>::add_run)(context, qp, request,
                                                                              tail, psns);
}

[[gnu::noinline]] Wait begin_request(Context& context, Qp& qp, SendRequest& request) {
  Builder<kAnyRequest> builder(context, qp, request);
  builder.try_begin(request, false);
  return builder.obstacle();
}

[[gnu::noinline]] void add_read_or_atomic(Context& context, Qp& qp, const SendRequest& request,
                                          const recovery::ReadPart& part) {
  RequesterState& state = qp.requester;
  const RequestKind& kind = request.kind();
  const uint32_t mtu_shift = qp.attributes.mtu_shift();
  const uint32_t index = state.next_psn.since(request.first_psn);
  const uint32_t offset = index << mtu_shift;
  uint64_t length = request.length - offset;
  if (kind.operation == Operation::read)
    length = std::min(length, uint64_t{part.psns} << mtu_shift);
  const bool has_spacing = (part.flags & wire::kReadPart) != 0;
  uint32_t size = has_spacing ? sizeof(wire::PartSpacing) : 0;
  if (kind.operation == Operation::atomic_write) size = sizeof(uint64_t);

  const TxPacket packet = context.batch().start(
      qp.path,
      {kind.opcode(qp.transport, Position::only), state.next_psn.value() | part.flags, size});
  put_extension_headers(packet, qp, request, offset, static_cast<uint32_t>(length));
  const RemoteOperands& remote = request.remote;
  if (kind.operation == Operation::flush) {
    packet.put(Header::feth, wire::Feth{static_cast<uint32_t>(remote.value)});
  } else if (kind.is_atomic()) {
    packet.put(Header::atomic,
               wire::AtomicEth{remote.address, value_of(remote.key), remote.value, remote.compare});
  } else if (kind.operation == Operation::atomic_write) {
    store(packet.payload, remote.value);
  } else if (has_spacing) {
    store(packet.payload, wire::PartSpacing(std::min<int64_t>(part.spacing.count(), UINT32_MAX)));
  }
  context.batch().add_filled(qp.path, packet, qp.sent);
  state.next_psn += part.psns;
  if (index + part.psns == request.packets) ++state.next;
  ask_for_ack(context, qp);
}

}  // namespace uroce::roce
