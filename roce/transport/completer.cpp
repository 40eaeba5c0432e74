#include "roce/transport/completer.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/congestion.h"
#include "roce/transport/failure.h"
#include "roce/transport/migration.h"
#include "roce/transport/repairer.h"
#include "roce/transport/requester.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

using wire::Operation;

constexpr uint8_t kEndlessRnrRetries = 7;

struct FatalNak {
  Cause cause;
  Counter counter;
};

/// From kNakInvalidRequest on.
constexpr auto kFatalNaks = std::to_array<FatalNak>({
    {Cause::nak_invalid_request, Counter::req_remote_invalid_request},
    {Cause::nak_remote_access, Counter::req_remote_access_errors},
    {Cause::nak_remote_operation, Counter::req_remote_operation_errors},
    {Cause::nak_invalid_rd_request, Counter::req_remote_invalid_request},
});

}  // namespace

void Completer::receive(const wire::Packet& packet) {
  if (qp_.state == IBV_QPS_RTR) return engine_.count(qp_, Counter::rx_unexpected_response);
  if (!packet.info->has_payload && packet.size() != 0) return engine_.count(Counter::rx_malformed);
  const Psn psn = packet.bth.psn();
  const bool is_ack = packet.info->operation == Operation::ack;
  // The top bit is reserved.
  const uint8_t syndrome = is_ack ? packet.aeth().syndrome() & 0x7F : wire::kAck;
  const uint8_t kind = syndrome & wire::kSyndromeKindMask;

  // An ACK may repeat the last one, to bring fresh credits.
  const bool repeats = is_ack && kind == wire::kAck && psn + 1 == state_.unacknowledged;
  if (!repeats && psn.since(state_.unacknowledged) >= state_.outstanding()) {
    return engine_.count(qp_, Counter::rx_unexpected_response);
  }
  if (!is_ack) {
    receive_reply(packet);
    if (qp_.trouble && qp_.trouble->repair.reached && qp_.state != IBV_QPS_ERR) take_up_held();
  } else if (kind == wire::kAck) {
    receive_ack(psn, syndrome);
  } else if (kind == wire::kRnrNak) {
    receive_rnr_nak(psn, syndrome & wire::kSyndromeCodeMask);
  } else {
    receive_nak(psn, syndrome);
  }

  if (qp_.state != IBV_QPS_ERR) move_on();
}

void Completer::move_on() {
  settle(engine_, qp_);
  if (state_.next != qp_.sends.tail()) {
    engine_.scheduler().give_turn(qp_);
  } else if (state_.next == qp_.sends.head()) {
    state_.waiting_for = Wait::nothing;
  }
  notice_drained(engine_, qp_);
}

size_t Completer::place_run(std::span<const wire::Follower> followers) {
  if (state_.outstanding() == 0 || (qp_.trouble && qp_.trouble->repair.reached)) return 0;
  const SendRequest& request = qp_.sends.front();
  if (request.opcode != IBV_WR_RDMA_READ || request.sge_count != 1) return 0;
  uint8_t* buffer =
      engine_.resources().keys.plain_memory(request.sges().front(), qp_.pd, IBV_ACCESS_LOCAL_WRITE);
  if (buffer == nullptr) return 0;

  const uint8_t middle =
      wire::opcode_of(qp_.transport, Operation::read_response, wire::Position::middle);
  const uint32_t mtu = qp_.attributes.mtu();
  const Psn from = state_.unacknowledged;
  const uint32_t first = from.since(request.first_psn);
  const size_t most = std::min<size_t>(followers.size(), request.packets - 1 - first);
  uint32_t count = 0;
  for (; count < most; ++count) {
    const wire::Follower& next = followers[count];
    if (next.opcode != middle || next.psn() != from + count || next.payload_size != mtu ||
        !memory::copy(buffer + size_t{first + count} * mtu, next.payload())) {
      break;
    }
  }
  if (count == 0) return 0;
  state_.unacknowledged += count;
  note_progress(from);
  move_on();
  return count;
}

void Completer::receive_ack(Psn psn, uint8_t syndrome) {
  const bool nothing_missing = acknowledge_before(psn + 1);
  take_credits(syndrome);
  if (!nothing_missing) reply_was_lost(psn + 1);
}

void Completer::receive_nak(Psn psn, uint8_t syndrome) {
  if (syndrome == wire::kNakSequence) {
    engine_.count(qp_, Counter::packet_seq_err);
    if (!acknowledge_before(psn) && can_repair()) return reply_was_lost(psn, true);
    return request_was_lost();
  }
  const size_t index = syndrome - size_t{wire::kNakInvalidRequest};
  if (index >= kFatalNaks.size()) return engine_.count(Counter::rx_malformed);
  engine_.count(kFatalNaks[index].counter);
  acknowledge_before(psn);
  const SendRequest& oldest = qp_.sends.front();
  if (psn.since(oldest.first_psn) >= oldest.packets) return reply_was_lost(psn);
  fail_requester(engine_, qp_, kFatalNaks[index].cause);
}

void Completer::receive_rnr_nak(Psn psn, uint8_t timer_code) {
  engine_.count(qp_, Counter::rnr_nak_retry_err);
  if (!acknowledge_before(psn)) return reply_was_lost(psn);
  if (state_.waits_for_rnr) return;
  if (qp_.attributes.rnr_retry != kEndlessRnrRetries &&
      state_.rnr_retries_spent++ >= qp_.attributes.rnr_retry) {
    return fail_requester(engine_, qp_, Cause::rnr_retries);
  }
  // The peer is alive, or losses during an endless wait would add up to a failure.
  state_.retries_spent = 0;
  go_back();
  state_.waits_for_rnr = true;
  state_.deadline = engine_.now() + wire::rnr_wait(timer_code);
  engine_.scheduler().wake_by(qp_, state_.deadline);
}

void Completer::receive_reply(const wire::Packet& packet) {
  const Psn psn = packet.bth.psn();
  if (!acknowledge_before(psn)) {
    if (!state_.recovering && can_repair()) Repairer(engine_, qp_).hold_reply(packet);
    return reply_was_lost(psn);
  }
  const SendRequest& request = qp_.sends.front();
  if (const Cause cause = place_reply(request, packet); cause != Cause::none) {
    return fail_requester(engine_, qp_, cause);
  }
  state_.unacknowledged += 1;
  if (state_.unacknowledged.since(request.first_psn) == request.packets) {
    --state_.reads_in_flight;
    complete_send(engine_, qp_);
  }
  note_progress(psn);
  if (packet.info->has(wire::Header::aeth)) take_credits(packet.aeth().syndrome());
}

// First, Middle, Last and Only are not checked, as peers differ in how they resume a READ.
Cause Completer::place_reply(const SendRequest& request, const wire::Packet& packet) {
  const RequestKind& kind = request.kind();
  const Operation expected = kind.is_atomic() ? Operation::atomic_ack : Operation::read_response;
  if (!kind.needs_reply || packet.info->operation != expected) return Cause::response_opcode;

  const BufferList buffers(engine_.resources().keys, qp_.pd, request.sges());
  if (kind.is_atomic()) {
    const uint64_t original = packet.atomic_ack().original;
    return buffers.write(0, std::bit_cast<std::array<uint8_t, sizeof original>>(original));
  }
  const uint32_t index = state_.unacknowledged.since(request.first_psn);
  const bool is_read = kind.operation == Operation::read;
  if (packet.size() != (is_read ? qp_.attributes.payload_of(index, request.length) : 0)) {
    engine_.count(Counter::path_mtu_mismatch);
    return Cause::response_size;
  }
  return buffers.write(index << qp_.attributes.mtu_shift(), packet.payload);
}

/// The peer has executed all before `end`. False if that includes a request whose reply is missing.
bool Completer::acknowledge_before(Psn end) {
  const Psn from = state_.unacknowledged;
  Psn open = from;
  uint32_t head = qp_.sends.head();
  for (const bool signals_all = qp_.signals_all; open != end; ++head) {
    const SendRequest& request = qp_.sends.at(head);
    if (request.kind().needs_reply) break;
    if (end.since(request.first_psn) < request.packets) {
      open = end;
      break;
    }
    open = request.first_psn + request.packets;
    if (!signals_all && !request.has(IBV_SEND_SIGNALED)) continue;
    qp_.sends.pop_before(head);
    complete_send(engine_, qp_);
  }
  qp_.sends.pop_before(head);
  state_.unacknowledged = open;
  if (state_.unacknowledged != from) note_progress(from);
  return state_.unacknowledged == end;
}

void Completer::note_progress(Psn from) {
  const uint32_t gained = state_.unacknowledged.since(from);
  if (state_.next_psn.since(from) < gained + (state_.in_run ? 1 : 0)) {
    // It had gone back, and need not have.
    state_.next_psn = state_.unacknowledged;
    state_.next = qp_.sends.head();
    if (state_.in_run) end_run(qp_);
  }
  if (state_.timed_at != kNever && state_.timed_psn.since(from) < gained) measure_round_trip();
  if (qp_.peer != nullptr) qp_.peer->window.note_delivered(gained);
  state_.retries_spent = state_.rnr_retries_spent = 0;
  state_.recovering = state_.waits_for_rnr = false;
  state_.deadline = state_.probe_at = kNever;
  if (qp_.trouble) Repairer(engine_, qp_).note_progress();
  if (state_.next_psn == state_.unacknowledged) {
    // Only QPs with packets in flight are left among the timers, which thus stay in the cache.
    if (!qp_.trouble && !qp_.responder.replies_due()) qp_.timer_hook.unlink();
    return;
  }
  start_timers(engine_, qp_);
}

void Completer::measure_round_trip() {
  const Duration elapsed = engine_.now() - std::exchange(state_.timed_at, kNever);
  const int64_t smoothed = state_.round_trip_ns;
  int64_t sample = std::clamp<int64_t>(elapsed.count(), 1, UINT32_MAX);
  // The answer may be to an earlier copy, and then it seems to come very soon.
  const bool crowded = qp_.peer != nullptr && qp_.peer->window.crowded();
  if (state_.times_resend &&
      sample < (crowded ? qp_.peer->window.least_round_trip().count() : smoothed * 3 / 4)) {
    return;
  }
  if (state_.timing_is_unsure) {
    if (smoothed != 0) sample = std::min(sample, 2 * smoothed);
  } else if (qp_.peer != nullptr) {
    qp_.peer->window.measure(elapsed, state_.times_resend, engine_.now());
  }
  state_.round_trip_ns =
      static_cast<uint32_t>(smoothed_round_trip(Duration(smoothed), Duration(sample)).count());
}

// The timed packet is at or behind the hole, so the queue has grown at least this long.
void Completer::cut_timing_short() {
  if (state_.timed_at == kNever || state_.timing_is_unsure || state_.times_resend) return;
  if (engine_.now() - state_.timed_at > 2 * Duration(state_.round_trip_ns)) {
    state_.times_resend = true;
    measure_round_trip();
  }
}

// A missing reply may have come, so act on all that was heard while it was missing.
void Completer::take_up_held() {
  RepairState& repair = qp_.trouble->repair;
  const auto place = [this](const wire::Packet& held) { receive_reply(held); };
  while (repair.reached && qp_.state != IBV_QPS_ERR) {
    if (repair.replies.take(state_.unacknowledged, place)) continue;
    const Psn before = state_.unacknowledged;
    const Psn reached = *repair.reached;
    const bool lacks_reached = repair.lacks_reached;
    if (reached == before) {
      repair.reached.reset();
      if (repair.phase == RepairState::Phase::asking_again) repair.phase = RepairState::Phase::none;
      repair.replies.clear();
      if (lacks_reached && state_.outstanding() != 0) request_was_lost();
    } else if (!acknowledge_before(reached) && state_.unacknowledged == before) {
      return Repairer(engine_, qp_).reply_is_missing();
    }
  }
}

// Credits count from the message that the peer has reached. Counting from our oldest open one
// instead errs only on the safe side, and needs no trust in the peer's MSN.
void Completer::take_credits(uint8_t syndrome) {
  if ((syndrome & wire::kSyndromeKindMask) != wire::kAck) return;
  const uint8_t code = syndrome & wire::kSyndromeCodeMask;
  const bool was_known = std::exchange(state_.credits_known, code != wire::kNoCreditInformation);
  if (!state_.credits_known) return;
  const bool idle = qp_.sends.head() == state_.begun;
  const uint32_t promised =
      (idle ? state_.receives_used : qp_.sends.front().receives_before) + wire::credits_of(code);
  if (!was_known || static_cast<int32_t>(promised - state_.receives_promised) > 0) {
    state_.receives_promised = promised;
  }
}

void Completer::reply_was_lost(Psn reached, bool lacks_it) {
  if (state_.recovering || state_.waits_for_rnr) {
    return engine_.count(qp_, Counter::rx_unexpected_response);
  }
  if (can_repair()) {
    Repairer repairer(engine_, qp_);
    repairer.note_reached(reached, lacks_it);
    return repairer.reply_is_missing();
  }
  engine_.count(qp_, Counter::implied_nak_seq_err);
  retry(Cause::sequence_retries);
}

void Completer::request_was_lost() {
  // Soft-RoCE follows an RNR NAK with a sequence NAK, which must not cut the wait short.
  if (state_.waits_for_rnr) return;
  if (!can_repair()) return retry(Cause::sequence_retries);
  Repairer repairer(engine_, qp_);
  if (repairer.expects_nak()) return;
  if (!repairer.has_probed()) {
    if (state_.retries_spent >= qp_.attributes.retry_count) return retry(Cause::sequence_retries);
    ++state_.retries_spent;
    state_.deadline = kNever;
  }
  cut_timing_short();
  repairer.request_is_missing();
}

void Completer::wake() {
  if (state_.probe_at <= engine_.now()) {
    state_.probe_at = kNever;
    if (can_repair()) Repairer(engine_, qp_).time_out();
  } else if (state_.probe_at != kNever) {
    engine_.scheduler().wake_by(qp_, state_.probe_at);
  }
  if (state_.deadline == kNever) return;
  if (state_.deadline > engine_.now()) return engine_.scheduler().wake_by(qp_, state_.deadline);
  state_.deadline = kNever;
  if (std::exchange(state_.waits_for_rnr, false)) return;
  engine_.count(qp_, Counter::local_ack_timeout_err);
  retry(cause_of_silence());
  // Nothing of the earlier try is still on its way, so the next sign of loss is a new one.
  state_.recovering = false;
}

void Completer::retry(Cause if_exhausted) {
  if (state_.retries_spent++ < qp_.attributes.retry_count) {
    go_back();
    state_.recovering = true;
  } else if (qp_.attributes.migration == IBV_MIG_ARMED) {
    migrate(engine_, qp_);
  } else {
    fail_requester(engine_, qp_, if_exhausted);
  }
}

void Completer::go_back() {
  state_.next = qp_.sends.head();
  state_.next_psn = state_.unacknowledged;
  state_.timed_at = state_.probe_at = kNever;
  if (qp_.trouble) Repairer(engine_, qp_).forget();
  if (!state_.waits_for_rnr) state_.deadline = kNever;
  engine_.scheduler().give_turn(qp_);
}

Cause Completer::cause_of_silence() const {
  if (!engine_.status().link_up) return Cause::link_down;
  if (qp_.path.frame_limit() == 0) return Cause::unreachable;
  return qp_.attributes.path_mtu > active_mtu(engine_.status()) ? Cause::link_mtu : Cause::timeout;
}

}  // namespace uroce::roce
