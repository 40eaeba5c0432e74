#include "roce/transport/requester.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/congestion.h"
#include "roce/transport/datagram.h"
#include "roce/transport/failure.h"
#include "roce/transport/repairer.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

using wire::Header;
using wire::Operation;

constexpr uint32_t kAckInterval = 16;

/// During a repair only the first resend is answered without a wait for some hole.
bool is_worth_timing(const Qp& qp, Psn psn, bool is_resend) {
  if (!qp.trouble || qp.trouble->repair.phase == RepairState::Phase::none) return !is_resend;
  const RepairState& repair = qp.trouble->repair;
  if (repair.phase == RepairState::Phase::going_back && !is_resend) return true;
  return repair.phase != RepairState::Phase::probing && repair.silences == 0 &&
         psn == qp.requester.unacknowledged;
}

}  // namespace

void start_timers(Engine& engine, Qp& qp) {
  RequesterState& state = qp.requester;
  if (state.probe_at == kNever) arm_probe(engine, qp);
  if (state.deadline != kNever || qp.attributes.timeout == 0) return;
  state.deadline = engine.now() + wire::timeout_of(qp.attributes.timeout);
  engine.scheduler().wake_by(qp, state.deadline);
}

void notice_drained(Engine& engine, Qp& qp) {
  if (!qp.attributes.notify_drained || qp.state != IBV_QPS_SQD || qp.is_draining()) return;
  qp.attributes.notify_drained = false;
  engine.events().qp_event(qp, IBV_EVENT_SQ_DRAINED);
}

void Requester::serve(uint32_t quota) {
  if (qp_.state != IBV_QPS_RTS && qp_.state != IBV_QPS_SQD) return;
  window_ = admit(engine_, qp_);
  const uint32_t room = engine_.outbox().room();
  const Wait reason = run(quota);
  engine_.note_wait(qp_, reason);
  if (reason == Wait::port) engine_.scheduler().give_turn(qp_);
  if (qp_.peer != nullptr) {
    // It keeps its place only while something else than the window stops it from using it.
    if (engine_.outbox().room() != room || (reason != Wait::port && reason != Wait::rate_limit)) {
      state_.has_place = false;
    }
    settle(engine_, qp_);
    if (reason == Wait::congestion) wait_for_peer_window(engine_, qp_);
  }
  notice_drained(engine_, qp_);
}

Wait Requester::run(uint32_t quota) {
  if (state_.waits_for_rnr) return Wait::rnr_timer;
  // Another thread may be posting, so the whole turn keeps to one reading of the tail.
  for (const uint32_t tail = qp_.sends.tail(); state_.next != tail; --quota) {
    if (quota == 0) return Wait::port;
    if (const uint32_t sent = may_send_train() ? send_train(quota, tail) : 0; sent != 0) {
      quota -= sent - 1;
      continue;
    }
    const Wait reason = step(qp_.sends.at(state_.next), quota == 1);
    if (reason != Wait::nothing) return reason;
  }
  return state_.next == qp_.sends.head() ? Wait::nothing : Wait::acknowledgement;
}

Wait Requester::step(SendRequest& request, bool ends_turn) {
  if (request.cause != Cause::none) return fail_in_turn(request, request.cause);
  if (const uint32_t open = state_.next_psn.since(state_.unacknowledged);
      open >= window_ && !state_.in_run) {
    return open >= engine_.options().window ? Wait::window : Wait::congestion;
  }

  const bool is_new = state_.next == state_.begun;
  if (is_new) {
    if (const Wait reason = obstacle_to_beginning(request); reason != Wait::nothing) return reason;
    if (request.kind().is_local()) return run_locally(request);
    if (const Cause flaw = flaw_of(request); flaw != Cause::none)
      return fail_in_turn(request, flaw);
    if (qp_.type == IBV_QPT_UD) aim_datagram(engine_, qp_, request.datagram);
  }
  if (const Wait reason = obstacle_to_sending(); reason != Wait::nothing) return reason;
  if (is_new) begin(request);

  const Cause cause = send_packet(request, ends_turn);
  return cause == Cause::none ? Wait::nothing : fail_in_turn(request, cause);
}

Wait Requester::obstacle_to_sending() {
  if (!engine_.pace(qp_)) return Wait::rate_limit;
  if (is_paced_by_peer(qp_) && next_admission(qp_) > engine_.now()) {
    engine_.scheduler().wake_by(qp_, next_admission(qp_));
    return Wait::rate_limit;
  }
  return engine_.resolve(qp_) ? Wait::nothing : Wait::neighbour;
}

uint32_t Requester::ack_interval() const {
  if (qp_.pacer.limits() || (engine_.options().repairs && state_.round_trip_ns == 0)) return 1;
  if (qp_.peer == nullptr) return kAckInterval;
  if (qp_.peer->window.lean()) return 1;
  return window_ >= 4 * kAckInterval ? kAckInterval : kAckInterval / 4;
}

// Ask before any wait, or a timer would run out on packets that did arrive. Asking on every resend
// also tells a responder like ours that it may acknowledge all that it holds.
bool Requester::asks_for_ack(uint32_t index) const {
  return ((index + 1) & (ack_interval() - 1)) == 0 ||
         state_.next_psn.since(state_.unacknowledged) + 1 >= window_ ||
         (engine_.options().repairs && state_.next_psn != state_.end_psn);
}

Wait Requester::obstacle_to_beginning(const SendRequest& request) const {
  if (qp_.state != IBV_QPS_RTS) return Wait::state;
  // With nothing under way a request goes even without credits: its ACK or RNR NAK is the update
  // that may otherwise never come.
  if (state_.begun == qp_.sends.head()) return Wait::nothing;

  const RequestKind& kind = request.kind();
  if (kind.is_local()) return Wait::fence;
  if (state_.reads_in_flight > 0) {
    if (request.has(IBV_SEND_FENCE)) return Wait::fence;
    if (kind.needs_reply && state_.reads_in_flight >= qp_.attributes.max_reads_out) {
      return Wait::read_depth;
    }
  }
  if (kind.operation == Operation::read &&
      state_.outstanding() + qp_.attributes.packets_for(request.length) > Psn::kHalfSpace) {
    return Wait::window;
  }
  if (kind.needs_receive && credits_left(state_.receives_used) == 0) return Wait::credits;
  return Wait::nothing;
}

Cause Requester::flaw_of(const SendRequest& request) const {
  const uint32_t longest =
      qp_.type == IBV_QPT_UD ? bytes_of(active_mtu(engine_.status())) : wire::kMaxMessageSize;
  if (request.length > longest && request.opcode != kWrFlush) return Cause::message_too_long;
  if (request.kind().needs_reply && qp_.attributes.max_reads_out == 0) return Cause::no_read_depth;
  return Cause::none;
}

void Requester::begin(SendRequest& request) {
  const RequestKind& kind = request.kind();
  request.first_psn = state_.next_psn;
  request.packets =
      kind.operation == Operation::flush ? 1 : qp_.attributes.packets_for(request.length);
  request.receives_before = state_.receives_used;
  state_.receives_used += kind.needs_receive ? 1 : 0;
  state_.reads_in_flight += kind.needs_reply ? 1 : 0;
  ++state_.begun;
}

// Completions come in order, so an error waits until the requests before it have ended.
Wait Requester::fail_in_turn(SendRequest& request, Cause cause) {
  request.cause = cause;
  if (state_.next != qp_.sends.head()) return Wait::acknowledgement;
  fail_requester(engine_, qp_, cause);
  return Wait::state;
}

// It runs only at the head of the queue, so it has no effect if an earlier request fails.
Wait Requester::run_locally(SendRequest& request) {
  KeyTable& keys = engine_.resources().keys;
  Cause cause = Cause::none;
  if (request.opcode == IBV_WR_BIND_MW) {
    cause = keys.bind(request.binding, qp_.pd, qp_.serial);
  } else if (!keys.invalidate(MemoryKey{request.extra}, qp_.pd, std::nullopt)) {
    cause = Cause::invalidate_key;
  }
  if (cause != Cause::none) return fail_in_turn(request, cause);
  state_.next = ++state_.begun;
  complete_send(engine_, qp_);
  return Wait::nothing;
}

Cause Requester::send_packet(const SendRequest& request, bool ends_turn) {
  const RequestKind& kind = request.kind();
  const uint32_t index = state_.next_psn.since(request.first_psn);
  const uint32_t offset = index << qp_.attributes.mtu_shift();
  // One READ request asks for all that is left or missing, and takes a PSN for each response.
  uint32_t psns = kind.needs_reply ? request.packets - index : 1;
  if (state_.in_run) psns = std::min(psns, qp_.trouble->repair.run_end.since(state_.next_psn));
  const bool first = index == 0 || kind.needs_reply;
  const bool last = index + 1 == request.packets || kind.needs_reply;

  const uint8_t opcode =
      wire::opcode_of(qp_.transport, kind.operation, wire::position_of(first, last),
                      last ? kind.extra : wire::Extra::none);
  wire::Bth bth = engine_.bth(qp_, opcode, state_.next_psn);
  if (last && kind.needs_receive && request.has(IBV_SEND_SOLICITED)) {
    bth.flags |= wire::Bth::kSolicited;
  }
  const bool asks = qp_.is_reliable() && (last || ends_turn || asks_for_ack(index));
  if (asks) bth.ack_request_and_psn = state_.next_psn.value() | wire::Bth::kAckRequest;

  uint32_t size = kind.sends_data() ? qp_.attributes.payload_of(index, request.length) : 0;
  if (kind.operation == Operation::atomic_write) size = sizeof request.remote.value;
  const Draft draft = engine_.outbox().draft(qp_.path, bth, size);
  const uint64_t asked =
      kind.operation == Operation::read ? uint64_t{psns} << qp_.attributes.mtu_shift() : UINT32_MAX;
  put_headers(draft, request, offset,
              static_cast<uint32_t>(std::min<uint64_t>(request.length - offset, asked)));
  if (!kind.sends_data()) {
    draft.seal({reinterpret_cast<const uint8_t*>(&request.remote.value), size});
  } else if (request.has(IBV_SEND_INLINE)) {
    draft.seal({request.tail() + offset, size});
  } else {
    const BufferList buffers(engine_.resources().keys, qp_.pd, request.sges());
    const Cause cause = buffers.read_and_seal(offset, size, draft.packet, draft.header_size());
    if (cause != Cause::none) return cause;
  }
  engine_.post(qp_, draft);

  note_sent(psns, asks);
  if (last) ++state_.next;
  if (last && !qp_.is_reliable()) complete_send(engine_, qp_);
  // A READ that a run ran into has probably arrived, and would be answered twice.
  if (state_.in_run && (state_.next_psn == qp_.trouble->repair.run_end ||
                        qp_.sends.at(state_.next).kind().needs_reply)) {
    qp_.trouble->repair.run_end = state_.next_psn;
    end_run(qp_);
  }
  return Cause::none;
}

void Requester::put_headers(const Draft& draft, const SendRequest& request, uint32_t offset,
                            uint32_t length) const {
  const wire::OpcodeInfo& info = draft.info();
  if (info.size == sizeof(wire::Bth)) return;
  if (info.extra == wire::Extra::immediate)
    draft.put(Header::extra, wire::Immediate{request.extra});
  if (info.has(Header::deth)) return draft.put(Header::deth, deth_for(qp_, request.datagram));

  const RemoteOperands& remote = request.remote;
  if (info.has(Header::reth)) {
    draft.put(Header::reth, wire::Reth{remote.address + offset, value_of(remote.key), length});
  }
  if (info.has(Header::xrc)) draft.put(Header::xrc, wire::XrcEth{remote.xrc_srq & kMask24});
  if (info.extra == wire::Extra::invalidate) draft.put(Header::extra, wire::Ieth{request.extra});
  if (info.has(Header::feth)) {
    draft.put(Header::feth, wire::Feth{static_cast<uint32_t>(remote.value)});
  }
  if (info.has(Header::atomic)) {
    draft.put(Header::atomic,
              wire::AtomicEth{remote.address, value_of(remote.key), remote.value, remote.compare});
  }
}

void Requester::note_sent(uint32_t psns, bool answer_expected) {
  const Psn psn = state_.next_psn;
  state_.next_psn += psns;
  if (!qp_.is_reliable()) {
    state_.unacknowledged = state_.end_psn = state_.next_psn;
    return;
  }
  const bool is_resend = psn != state_.end_psn;
  if (is_resend) {
    engine_.count(qp_, Counter::retransmitted_packets);
  } else {
    state_.end_psn = state_.next_psn;
  }
  if (answer_expected && state_.timed_at == kNever && is_worth_timing(qp_, psn, is_resend)) {
    state_.timed_at = engine_.now();
    state_.timed_psn = psn;
    state_.timing_is_unsure = false;
    state_.times_resend = is_resend;
  }
  if (is_paced_by_peer(qp_)) charge_admission(engine_, qp_, psns);
  start_timers(engine_, qp_);
}

}  // namespace uroce::roce
