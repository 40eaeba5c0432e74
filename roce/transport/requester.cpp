// A turn is a series of runs. A run is the consecutive packets that one check of the window, the
// rate and the route allows. Its packets are sealed together, and recovery hears of them together.
#include "roce/transport/requester.h"

#include "roce/recovery/recovery.h"
#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/datagram.h"
#include "roce/transport/failure.h"

namespace uroce::roce {
namespace {

using wire::Header;
using wire::Operation;

template <Operation kOperation, wire::Position kPosition>
constexpr uint8_t kRc = wire::opcode_of(wire::Transport::rc, kOperation, kPosition);

class Requester {
 public:
  Requester(Context& context, Qp& qp)
      : context_(context),
        qp_(qp),
        state_(qp.requester),
        batch_(context.batch()),
        is_restricted_(qp.state.load(std::memory_order_relaxed) != IBV_QPS_RTS ||
                       qp.type == IBV_QPT_UD || state_.reads_in_flight != 0) {}

  Wait send(uint32_t quota) {
    if (state_.waits_for_rnr) return Wait::rnr_timer;
    // Another thread may be posting, so the whole turn keeps to one reading of the tail.
    tail_ = qp_.sends.tail();
    const uint32_t room_to_leave = batch_.room() - quota;
    if (recovery::has_resends(qp_)) [[unlikely]] {
      if (const Wait reason = fill_holes(room_to_leave); reason != Wait::nothing) return reason;
    }
    while (state_.next != tail_) {
      if (batch_.room() == room_to_leave) return Wait::port;
      const Wait reason = step(qp_.sends.at(state_.next), batch_.room() - room_to_leave);
      if (reason != Wait::nothing) return reason;
    }
    return state_.next == qp_.sends.head() ? Wait::nothing : Wait::acknowledgement;
  }

 private:
  /// Sends the lost packets again. It moves the requester to each hole, and back afterwards.
  [[gnu::noinline]] Wait fill_holes(uint32_t room_to_leave) {
    for (;;) {
      hole_ = recovery::next_resend(context_, qp_);
      if (hole_.psns.count == 0) return Wait::nothing;
      if (batch_.room() == room_to_leave) return Wait::port;
      const uint32_t next = std::exchange(state_.next, hole_.request);
      const Psn next_psn = std::exchange(state_.next_psn, hole_.psns.first);
      const Wait reason = step(qp_.sends.at(state_.next),
                               std::min(batch_.room() - room_to_leave, hole_.psns.count));
      if (qp_.state == IBV_QPS_ERR) return Wait::state;
      state_.next = next;
      state_.next_psn = next_psn;
      if (reason != Wait::nothing) return reason;
    }
  }

  /// Fails or executes the next request, or sends a run that starts with it.
  Wait step(SendRequest& request, uint32_t quota) {
    if (request.cause != Cause::none) [[unlikely]] {
      return fail_in_order(request);
    }
    if (request.kind().is_local()) [[unlikely]] {
      return execute_locally(request);
    }
    if (qp_.type == IBV_QPT_UD) set_datagram_path(context_, qp_, request.datagram);
    allowance_ = recovery::admit(context_, qp_);
    if (allowance_.psns == 0) return allowance_.obstacle;
    if (!context_.may_transmit(qp_)) return Wait::rate_limit;
    const bool is_resolved = context_.resolve(qp_);
    if (!is_resolved && (qp_.type != IBV_QPT_UD || !may_queue_datagram(context_, qp_))) {
      context_.scheduler().park(qp_);
      return Wait::neighbour;
    }
    if (is_long_read(request)) return send_read_part(request);
    return send_run(qp_.pacer.limits() || !is_resolved ? 1 : std::min(quota, allowance_.psns));
  }

  Wait send_run(uint32_t most_psns) {
    const uint32_t first_request = state_.next;
    const Psn first_psn = state_.next_psn;
    const uint64_t bytes_before = qp_.sent.bytes;
    bth_ = context_.bth_of(qp_);
    mtu_shift_ = qp_.attributes.mtu_shift();
    // With AckReq on each signalled message, its completion never waits for a delayed ACK.
    if (qp_.is_reliable()) {
      asking_flags_ = qp_.signals_all || allowance_.asks_after_each_message
                          ? kAnyRequest
                          : uint32_t{IBV_SEND_SIGNALED};
    }
    Wait reason = Wait::nothing;
    do {
      SendRequest& request = qp_.sends.at(state_.next);
      if (state_.next == state_.begun && (reason = begin(request)) != Wait::nothing) break;
      if (request.cause != Cause::none || !add_packet(request)) break;
    } while (state_.next_psn.since(first_psn) < most_psns && state_.next != tail_);
    if (state_.next_psn == first_psn) return reason;

    if (qp_.is_reliable() && wants_ack_now()) ask_for_ack();
    if (const uint8_t* faulted = batch_.seal(qp_.sent)) [[unlikely]] {
      rewind_to_fault(first_request, load<wire::Bth>(faulted).psn());
    }
    if (qp_.pacer.limits()) recovery::charge_pacer(context_, qp_, qp_.sent.bytes - bytes_before);
    if (state_.next_psn != first_psn) finish_run(first_psn, false);
    return Wait::nothing;
  }

  [[nodiscard]] bool is_long_read(const SendRequest& request) const {
    return request.opcode == IBV_WR_RDMA_READ && request.length > qp_.attributes.mtu();
  }

  /// The responses to a READ count against the window, so a long one is asked for in parts.
  [[gnu::noinline]] Wait send_read_part(SendRequest& request) {
    bth_ = context_.bth_of(qp_);
    mtu_shift_ = qp_.attributes.mtu_shift();
    if (state_.next == state_.begun) {
      const Wait reason = begin(request);
      if (reason != Wait::nothing || request.cause != Cause::none) return reason;
    }
    const uint32_t wanted =
        hole_.fills_hole ? std::min(hole_.psns.count, allowance_.psns) : allowance_.psns;
    const recovery::ReadPart part =
        recovery::plan_read_part(context_, qp_, request, wanted, hole_.fills_hole);
    if (part.psns == 0) return part.obstacle;
    const Psn first_psn = state_.next_psn;
    const uint64_t bytes_before = qp_.sent.bytes;
    add_read_or_atomic(request, part);
    if (qp_.pacer.limits()) recovery::charge_pacer(context_, qp_, qp_.sent.bytes - bytes_before);
    finish_run(first_psn, true);
    return Wait::nothing;
  }

  /// Gives the request its PSNs, unless it must wait or is faulty.
  Wait begin(SendRequest& request) {
    const RequestKind& kind = request.kind();
    if (!kind.sends_data() || is_restricted_ || request.length > wire::kMaxMessageSize) {
      const Wait reason = obstacle_to_beginning(request, kind);
      if (reason != Wait::nothing) return reason;
      request.cause = flaw_of(request, kind);
      if (request.cause != Cause::none) return Wait::nothing;
      state_.reads_in_flight += kind.needs_response ? 1 : 0;
      is_restricted_ = true;
    }
    // With nothing under way a request goes even without credits: its ACK or RNR NAK is the update
    // that may otherwise never come.
    if (kind.needs_receive && !has_credits() && state_.begun != qp_.sends.head()) {
      return Wait::credits;
    }
    request.first_psn = state_.next_psn;
    request.packets =
        kind.operation == Operation::flush ? 1 : wire::packets_for(request.length, mtu_shift_);
    request.receives_before = state_.receives_used;
    state_.receives_used += kind.needs_receive ? 1 : 0;
    ++state_.begun;
    return Wait::nothing;
  }

  [[nodiscard]] Wait obstacle_to_beginning(const SendRequest& request,
                                           const RequestKind& kind) const {
    if (qp_.state.load(std::memory_order_relaxed) != IBV_QPS_RTS) return Wait::state;
    // These two only end the run: step() then deals with the request.
    if (kind.is_local()) return Wait::fence;
    if (qp_.type == IBV_QPT_UD && !has_datagram_path(qp_, request.datagram)) return Wait::neighbour;

    if (state_.reads_in_flight > 0) {
      if (request.has(IBV_SEND_FENCE)) return Wait::fence;
      if (kind.needs_response && state_.reads_in_flight >= qp_.attributes.max_reads_out) {
        return Wait::read_depth;
      }
    }
    if (kind.operation == Operation::read && state_.begun != qp_.sends.head() &&
        state_.next_psn.since(state_.unacknowledged) + qp_.attributes.packets_for(request.length) >
            Psn::kHalfSpace) {
      return Wait::window;
    }
    return Wait::nothing;
  }

  [[nodiscard]] bool has_credits() const {
    return !state_.credits_known ||
           static_cast<int32_t>(state_.receives_promised - state_.receives_used) > 0;
  }

  [[nodiscard]] Cause flaw_of(const SendRequest& request, const RequestKind& kind) const {
    const uint32_t longest =
        qp_.type == IBV_QPT_UD ? bytes_of(active_mtu(context_.status())) : wire::kMaxMessageSize;
    if (request.length > longest && kind.operation != Operation::flush) {
      return Cause::message_too_long;
    }
    if (kind.needs_response && qp_.attributes.max_reads_out == 0) return Cause::no_read_depth;
    return Cause::none;
  }

  /// Adds the request's next packet to the batch. False if the request needs a run of its own, or
  /// has failed and got its cause.
  bool add_packet(SendRequest& request) {
    if (request.kind().needs_response) {
      if (request.packets > 1) return false;
      add_read_or_atomic(request, {.psns = 1});
      return true;
    }
    request.cause = add_send_or_write(request);
    return request.cause == Cause::none;
  }

  Cause add_send_or_write(const SendRequest& request) {
    const uint32_t index = state_.next_psn.since(request.first_psn);
    const wire::Position position = wire::position_of(index == 0, index + 1 == request.packets);
    const uint8_t opcode = request.kind().opcode(qp_.transport, position);
    // There is one packet builder, which the compiler specialises for the common opcodes.
    switch (opcode) {
      case kRc<Operation::send, wire::Position::only>:
        return add_data_packet(request, kRc<Operation::send, wire::Position::only>, 0);
      case kRc<Operation::send, wire::Position::middle>:
        return add_data_packet(request, kRc<Operation::send, wire::Position::middle>, index);
      case kRc<Operation::write, wire::Position::only>:
        return add_data_packet(request, kRc<Operation::write, wire::Position::only>, 0);
      case kRc<Operation::write, wire::Position::middle>:
        return add_data_packet(request, kRc<Operation::write, wire::Position::middle>, index);
      default:
        return add_data_packet(request, opcode, index);
    }
  }

  Cause add_data_packet(const SendRequest& request, uint8_t opcode, uint32_t index) {
    const wire::OpcodeInfo& info = wire::kOpcodes[opcode];
    const Psn psn = state_.next_psn;
    const uint32_t offset = index << mtu_shift_;
    const bool last = info.last();
    const uint32_t size = last ? request.length - offset : 1U << mtu_shift_;
    const bool needs_receive = info.operation == Operation::send || info.extra != wire::Extra::none;
    const bool solicits = last && needs_receive && request.has(IBV_SEND_SOLICITED);
    const TxPacket packet = batch_.start(
        qp_.path, bth_, {opcode, psn.value(), size, solicits ? wire::Bth::kSolicited : uint8_t{0}});
    put_headers(packet, request, 0, request.length);

    const uint8_t* payload = request.tail() + offset;
    if (!request.has(IBV_SEND_INLINE)) {
      const BufferList buffers(context_.keys(), qp_.pd, request.sges());
      const Cause cause = buffers.locate_or_gather(offset, size, packet.payload, payload);
      if (cause != Cause::none) return cause;
    }
    if (!packet.is_routable && qp_.path.is_pending()) [[unlikely]] {
      const Cause cause = queue_datagram(context_, qp_, packet, payload);
      if (cause != Cause::none) return cause;
    } else {
      batch_.add(qp_.path, packet, payload, qp_.sent);
    }
    last_bth_ = packet.transport;
    state_.next_psn = psn + 1;
    if (!last) return Cause::none;
    ++state_.next;
    if (((request.flags | kAnyRequest) & asking_flags_) != 0) ask_for_ack();
    return Cause::none;
  }

  /// The packet takes a PSN for each response packet.
  [[gnu::noinline]] void add_read_or_atomic(const SendRequest& request,
                                            const recovery::ReadPart& part) {
    const RequestKind& kind = request.kind();
    const uint32_t index = state_.next_psn.since(request.first_psn);
    const uint32_t psns = part.psns;
    const uint32_t offset = index << mtu_shift_;
    uint64_t length = request.length - offset;
    if (kind.operation == Operation::read) length = std::min(length, uint64_t{psns} << mtu_shift_);
    const uint32_t size = kind.operation == Operation::atomic_write ? sizeof(uint64_t) : 0;

    const TxPacket packet = batch_.start(qp_.path, bth_,
                                         {kind.opcode(qp_.transport, wire::Position::only),
                                          state_.next_psn.value() | part.flags, size});
    put_headers(packet, request, offset, static_cast<uint32_t>(length));
    const RemoteOperands& remote = request.remote;
    if (kind.operation == Operation::flush) {
      packet.put(Header::feth, wire::Feth{static_cast<uint32_t>(remote.value)});
    } else if (kind.is_atomic()) {
      packet.put(Header::atomic, wire::AtomicEth{remote.address, value_of(remote.key), remote.value,
                                                 remote.compare});
    }
    batch_.add(qp_.path, packet, reinterpret_cast<const uint8_t*>(&remote.value), qp_.sent);
    last_bth_ = packet.transport;
    state_.next_psn += psns;
    if (index + psns == request.packets) ++state_.next;
    ask_for_ack();
  }

  void put_headers(const TxPacket& packet, const SendRequest& request, uint32_t offset,
                   uint32_t length) const {
    const wire::OpcodeInfo& info = packet.info();
    if (info.size == sizeof(wire::Bth)) return;
    const RemoteOperands& remote = request.remote;
    if (info.has(Header::reth)) {
      packet.put(Header::reth, wire::Reth{remote.address + offset, value_of(remote.key), length});
    }
    if (info.extra == wire::Extra::immediate) {
      packet.put(Header::extra, wire::Immediate{request.extra});
    } else if (info.extra == wire::Extra::invalidate) {
      packet.put(Header::extra, wire::Ieth{request.extra});
    }
    if (info.has(Header::deth)) packet.put(Header::deth, deth_for(qp_, request.datagram));
    if (info.has(Header::xrc)) packet.put(Header::xrc, wire::XrcEth{remote.xrc_srq & kMask24});
  }

  /// Whether the last packet of a run asks for an ACK though no completion is wanted. It does so
  /// before any wait, or a timer would run out on packets that did arrive, and when the window, the
  /// credits or the send queue run low.
  [[nodiscard]] bool wants_ack_now() const {
    return state_.next != tail_ || !is_beyond(state_.end_psn) ||
           state_.next_psn.since(state_.ack_request_end) > allowance_.most_unasked ||
           2 * (tail_ - qp_.sends.head()) >= qp_.sends.depth() || !has_credits();
  }

  /// Sets AckReq in the packet that was added last.
  void ask_for_ack() {
    last_bth_[offsetof(wire::Bth, ack_request_and_psn)] |= wire::Bth::kAckRequest >> 24;
    if (is_beyond(state_.ack_request_end)) state_.ack_request_end = state_.next_psn;
  }

  /// Whether next_psn has passed `psn`, which is not yet acknowledged.
  [[nodiscard]] bool is_beyond(Psn psn) const {
    return state_.next_psn.since(state_.unacknowledged) > psn.since(state_.unacknowledged);
  }

  void finish_run(Psn first_psn, bool is_read_part) {
    if (!qp_.is_reliable()) {
      state_.unacknowledged = state_.end_psn = state_.next_psn;
      return complete_unreliable_sends(context_, qp_);
    }
    using enum recovery::Transmission::Kind;
    const auto kind = first_psn == state_.end_psn ? original : hole_.fills_hole ? resend : repeat;
    if (is_beyond(state_.end_psn)) state_.end_psn = state_.next_psn;
    recovery::on_sent(context_, qp_,
                      {{first_psn, state_.next_psn.since(first_psn)}, kind, is_read_part});
    start_ack_timeout(context_, qp_);
  }

  /// The payload of the packet with `psn` could not be read, so the run ends before that packet.
  [[gnu::noinline]] void rewind_to_fault(uint32_t request, Psn psn) {
    while (psn.since(qp_.sends.at(request).first_psn) >= qp_.sends.at(request).packets) ++request;
    qp_.sends.at(request).cause = Cause::local_fault;
    state_.next = request;
    state_.next_psn = psn;
    if (psn - state_.end_psn < 0) return;
    state_.begun = request + 1;
    if (state_.ack_request_end - psn > 0) state_.ack_request_end = psn;
  }

  // Completions come in order, so an error waits until the requests before it have ended.
  [[gnu::noinline]] Wait fail_in_order(const SendRequest& request) {
    if (state_.next != qp_.sends.head()) return Wait::acknowledgement;
    fail_requester(context_, qp_, request.cause);
    return Wait::state;
  }

  // A bind or an invalidation runs only at the head of the queue, so it has no effect if an earlier
  // request fails.
  [[gnu::noinline]] Wait execute_locally(SendRequest& request) {
    if (qp_.state != IBV_QPS_RTS) return Wait::state;
    if (state_.next != qp_.sends.head()) return Wait::fence;
    KeyTable& keys = context_.keys();
    if (request.opcode == IBV_WR_BIND_MW) {
      request.cause = keys.bind(request.binding, qp_.pd, qp_.serial);
    } else if (!keys.invalidate(MemoryKey{request.extra}, qp_.pd, std::nullopt)) {
      request.cause = Cause::invalidate_key;
    }
    if (request.cause != Cause::none) return fail_in_order(request);
    state_.next = ++state_.begun;
    complete_send(context_, qp_);
    return Wait::nothing;
  }

  /// A flag above those of verbs, which stands for any request in `asking_flags_`.
  static constexpr uint32_t kAnyRequest = 1U << 8;

  Context& context_;
  Qp& qp_;
  RequesterState& state_;
  TxBatch& batch_;
  /// Whether more than credits can keep a SEND or WRITE from beginning.
  bool is_restricted_;
  uint32_t tail_ = 0;

  // These hold for one run.
  recovery::Allowance allowance_{};
  recovery::Resend hole_;
  FlowBth bth_;
  uint32_t mtu_shift_ = 0;
  /// A message with any of these send flags asks for an ACK.
  uint32_t asking_flags_ = 0;
  uint8_t* last_bth_ = nullptr;
};

}  // namespace

[[gnu::flatten]] void send_requests(Context& context, Qp& qp, uint32_t quota) {
  if (!qp.is_sending()) return;
  if (qp.type == IBV_QPT_UD) {
    complete_unreliable_sends(context, qp);
  }
  const uint32_t room = context.batch().room();
  const Wait reason = Requester(context, qp).send(quota);
  context.count_wait(qp, reason);
  if (reason == Wait::port) context.scheduler().give_turn(qp);
  recovery::on_turn_end(context, qp, reason, context.batch().room() != room);
  notify_if_drained(context, qp);
}

}  // namespace uroce::roce
