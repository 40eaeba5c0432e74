#include "roce/transport/request_builder.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/datagram.h"

namespace uroce::roce {
namespace {

using wire::Header;
using wire::Operation;
using wire::Position;

/// The obstacles that a SEND or WRITE meets only outside RTS, on a UD QP, or behind a READ.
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

/// Copies a payload that is not in one piece. If that fails, the request gets its cause.
[[gnu::noinline, gnu::cold]] bool gather(Context& context, const Qp& qp, SendRequest& request,
                                         uint32_t offset, MutableBytes to) {
  request.cause = buffers_of(context, qp, request).gather(offset, to);
  return request.cause == Cause::none;
}

/// Builds the requests of one opcode. Where `kind` and `transport` are constants, the compiler
/// drops the code for all others.
class Builder {
 public:
  Builder(Context& context, Qp& qp, const RequestKind& kind, wire::Transport transport)
      : context_(context),
        qp_(qp),
        state_(qp.requester),
        kind_(kind),
        transport_(transport),
        mtu_(qp.attributes.mtu()) {}

  /// Whether the QP's state cannot stop the requests of this kind. It holds for a whole run.
  [[nodiscard]] bool is_unobstructed() const {
    return kind_.sends_data() && transport_ != wire::Transport::ud && state_.reads_in_flight == 0 &&
           qp_.state.load(std::memory_order_relaxed) == IBV_QPS_RTS;
  }

  Wait begin(SendRequest& request, bool is_unobstructed) {
    if (!is_unobstructed) {
      const Wait reason = obstacle_to_beginning(qp_, request);
      if (reason != Wait::nothing) return reason;
    }
    const bool is_one_packet = request.length <= mtu_;
    if (!is_one_packet || !is_unobstructed) {
      request.cause = flaw_of(context_, qp_, request, kind_, transport_);
      if (request.cause != Cause::none) return Wait::nothing;
    }
    // With nothing outstanding, a request is sent even without credits. Only its ACK or RNR NAK may
    // ever bring new ones.
    if (kind_.needs_receive && !state_.has_credits() && state_.begun != qp_.sends.head()) {
      return Wait::credits;
    }
    request.first_psn = state_.next_psn;
    request.packets = is_one_packet || kind_.operation == Operation::flush
                          ? 1
                          : qp_.attributes.packets_for(request.length);
    request.receives_before = state_.receives_used;
    if (kind_.needs_receive) ++state_.receives_used;
    if (kind_.needs_response) ++state_.reads_in_flight;
    ++state_.begun;
    return Wait::nothing;
  }

  /// Adds packets while the requests have `opcode`. Returns nothing if the run goes on with
  /// another.
  std::optional<Wait> add_while(uint8_t opcode, RunLimits& limits) {
    const FlowBth bth = context_.bth_of(qp_);
    const bool is_clear = is_unobstructed();
    const uint32_t tail = limits.tail;
    uint32_t psns_left = limits.psns;
    do {
      SendRequest& request = qp_.sends.at(state_.next);
      if (request.opcode != opcode) {
        limits.psns = psns_left;
        return std::nullopt;
      }
      if (request.cause != Cause::none) break;
      if (state_.next == state_.begun) {
        if (const Wait reason = begin(request, is_clear); reason != Wait::nothing) return reason;
        if (request.cause != Cause::none) break;
      }
      if (kind_.needs_response) {
        // The requester asks for a long READ in parts.
        if (request.packets > 1) break;
        add_read_or_atomic(context_, qp_, request, {.psns = 1});
        --psns_left;
        continue;
      }
      if (!add_message(request, bth, psns_left)) break;
      ++state_.next;
      const bool is_reliable = transport_ == wire::Transport::rc || qp_.is_reliable();
      if ((request.has(IBV_SEND_SIGNALED) || limits.asks_after_each_message) && is_reliable) {
        ask_for_ack(context_, qp_);
      }
    } while (psns_left != 0 && state_.next != tail);
    return Wait::nothing;
  }

 private:
  /// Adds the next packets of a SEND or WRITE. Returns whether its last one was among them.
  bool add_message(SendRequest& request, FlowBth bth, uint32_t& psns_left) {
    if (request.packets == 1) {
      --psns_left;
      return add_packet(request, bth, Position::only, 0);
    }
    for (uint32_t index = state_.next_psn.since(request.first_psn); psns_left != 0; ++index) {
      --psns_left;
      const Position position = wire::position_of(index == 0, index + 1 == request.packets);
      const bool was_added = position == Position::middle
                                 ? add_packet(request, bth, Position::middle, index)
                                 : add_packet(request, bth, position, index);
      if (!was_added || position == Position::last) return was_added;
    }
    return false;
  }

  /// If it fails, the request gets its cause.
  bool add_packet(SendRequest& request, FlowBth bth, Position position, uint32_t index) {
    const bool last = position >= Position::last;
    const uint32_t offset = index << qp_.attributes.mtu_shift();
    const uint32_t size = last ? request.length - offset : mtu_;
    const uint8_t* payload = request.tail() + offset;
    if (!request.has(IBV_SEND_INLINE) && size != 0)
      payload = buffers_of(context_, qp_, request).locate(offset, size);

    const bool solicits = last && kind_.needs_receive && request.has(IBV_SEND_SOLICITED);
    TxBatch& batch = context_.batch();
    const TxPacket packet =
        batch.start(qp_.path, bth,
                    {kind_.opcode(transport_, position), state_.next_psn.value(), size,
                     solicits ? wire::Bth::kSolicited : uint8_t{0}});
    put_extension_headers(packet, qp_, request, 0, request.length);
    if (payload == nullptr && !gather(context_, qp_, request, offset, {packet.payload, size}))
      return false;
    if (transport_ == wire::Transport::ud && qp_.path.is_pending()) {
      request.cause = queue_datagram(context_, qp_, packet, payload);
      if (request.cause != Cause::none) return false;
    } else {
      batch.add(qp_.path, packet, payload, qp_.sent);
    }
    state_.next_psn += 1;
    return true;
  }

  Context& context_;
  Qp& qp_;
  RequesterState& state_;
  const RequestKind& kind_;
  wire::Transport transport_;
  uint32_t mtu_;
};

template <ibv_wr_opcode kOpcode>
[[gnu::flatten, gnu::noinline]] std::optional<Wait> add_for_rc(Context& context, Qp& qp,
                                                               RunLimits& limits) {
  return Builder(context, qp, kRequestKinds[kOpcode], wire::Transport::rc)
      .add_while(kOpcode, limits);
}

[[gnu::flatten, gnu::noinline]] std::optional<Wait> add_for_any(Context& context, Qp& qp,
                                                                RunLimits& limits) {
  const uint8_t opcode = qp.sends.at(qp.requester.next).opcode;
  return Builder(context, qp, kRequestKinds[opcode], qp.transport).add_while(opcode, limits);
}

}  // namespace

Wait add_request_packets(Context& context, Qp& qp, RunLimits limits) {
  static constexpr std::array kForRc = {add_for_rc<IBV_WR_RDMA_WRITE>,
                                        add_for_rc<IBV_WR_RDMA_WRITE_WITH_IMM>,
                                        add_for_rc<IBV_WR_SEND>, add_for_rc<IBV_WR_SEND_WITH_IMM>};
  for (;;) {
    const uint8_t opcode = qp.sends.at(qp.requester.next).opcode;
    const bool is_common = qp.transport == wire::Transport::rc && opcode < kForRc.size();
    if (const auto end = (is_common ? kForRc[opcode] : add_for_any)(context, qp, limits)) {
      return *end;
    }
  }
}

[[gnu::noinline]] Wait begin_request(Context& context, Qp& qp, SendRequest& request) {
  return Builder(context, qp, request.kind(), qp.transport).begin(request, false);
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
      qp.path, context.bth_of(qp),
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
  context.batch().add(qp.path, packet, nullptr, qp.sent);
  state.next_psn += part.psns;
  if (index + part.psns == request.packets) ++state.next;
  ask_for_ack(context, qp);
}

}  // namespace uroce::roce
