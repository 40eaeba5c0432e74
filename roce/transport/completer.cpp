#include "roce/transport/completer.h"

#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/failure.h"
#include "roce/transport/migration.h"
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

[[gnu::noinline, gnu::flatten]] void Completer::receive(Context& context, Qp& qp,
                                                        const wire::Packet& packet) {
  Completer(context, qp).take(packet);
}

inline void Completer::take(const wire::Packet& packet) {
  state_.close_run();
  const bool is_ack = packet.info().operation == Operation::ack;
  if (!packet.info().has_payload && packet.size() != 0) {
    return is_ack ? copy().receive_report(packet) : context_.count(Counter::rx_malformed);
  }
  if (qp_.state == IBV_QPS_RTR) return context_.count(qp_, Counter::rx_unexpected_response);
  const Psn psn = packet.bth.psn();
  // The top bit is reserved.
  const uint8_t syndrome = is_ack ? packet.aeth().syndrome() & 0x7F : wire::kAck;
  const uint8_t kind = syndrome & wire::kSyndromeKindMask;

  // An ACK may repeat the last one, to bring fresh credits.
  const bool repeats = is_ack && kind == wire::kAck && psn + 1 == state_.unacknowledged;
  if (!repeats && psn.since(state_.unacknowledged) >= state_.outstanding()) {
    if (!is_ack) recovery::on_duplicate_response(context_, qp_);
    return context_.count(qp_, Counter::rx_unexpected_response);
  }
  if (!is_ack) {
    receive_response(packet);
    recovery::release_held_responses(qp_, *this);
  } else if (kind == wire::kAck) {
    receive_ack(psn, syndrome);
  } else if (kind == wire::kRnrNak) {
    copy().receive_rnr_nak(psn, syndrome & wire::kSyndromeCodeMask);
  } else {
    copy().receive_nak(psn, syndrome);
  }

  if (qp_.state != IBV_QPS_ERR) resume_requester(recovery::host_delay_in(qp_, packet));
}

[[gnu::noinline, gnu::flatten]] void Completer::receive_report(const wire::Packet& packet) {
  std::array<PsnRange, wire::Sack::kMostRanges> ranges;
  const std::optional<wire::Sack> report = recovery::take_report(context_, qp_, packet, ranges);
  if (!report) return;
  // A report that a later one has overtaken may still have ranges that are news.
  if (const Psn psn = packet.bth.psn(); (psn + 1) - state_.unacknowledged >= 0) {
    receive_ack(psn, packet.aeth().syndrome() & 0x7F);
  }
  if (qp_.state == IBV_QPS_ERR) return;
  if (recovery::on_report(context_, qp_, *report) && !state_.waits_for_rnr) restart_ack_timeout();
  resume_requester({.of_request = report->host_delay});
}

void Completer::resume_requester(recovery::HostDelay host_delay) {
  recovery::on_feedback_end(context_, qp_, host_delay);
  if (state_.next != qp_.sends.tail() || recovery::has_resends(qp_)) {
    context_.scheduler().give_turn(qp_);
  } else if (state_.next == qp_.sends.head()) {
    state_.waiting_for = Wait::nothing;
  }
  notify_if_drained(context_, qp_);
}

void Completer::receive_ack(Psn psn, uint8_t syndrome) {
  const bool nothing_missing = acknowledge_before(psn + 1);
  take_credits(syndrome);
  if (!nothing_missing) return copy().response_was_lost(psn + 1);
  recovery::on_ack(context_, qp_);
}

[[gnu::noinline]] void Completer::receive_nak(Psn psn, uint8_t syndrome) {
  if (syndrome == wire::kNakSequence) {
    context_.count(qp_, Counter::packet_seq_err);
    acknowledge_before(psn);
    return request_was_lost();
  }
  const size_t index = syndrome - size_t{wire::kNakInvalidRequest};
  if (index >= kFatalNaks.size()) return context_.count(Counter::rx_malformed);
  context_.count(kFatalNaks[index].counter);
  acknowledge_before(psn);
  const SendRequest& oldest = qp_.sends.front();
  if (psn.since(oldest.first_psn) >= oldest.packets) return response_was_lost(psn);
  fail_requester(context_, qp_, kFatalNaks[index].cause);
}

[[gnu::noinline]] void Completer::receive_rnr_nak(Psn psn, uint8_t timer_code) {
  context_.count(qp_, Counter::rnr_nak_retry_err);
  if (!acknowledge_before(psn)) return response_was_lost(psn);
  if (state_.waits_for_rnr) return;
  if (qp_.attributes.rnr_retry != kEndlessRnrRetries &&
      state_.rnr_retries_spent++ >= qp_.attributes.rnr_retry) {
    return fail_requester(context_, qp_, Cause::rnr_retries);
  }
  // The peer is alive. Without this reset, losses during endless RNR retries would fail the QP.
  state_.retries_spent = 0;
  go_back(recovery::GoBack::afresh);
  state_.waits_for_rnr = true;
  state_.deadline = context_.now() + wire::rnr_wait(timer_code);
  context_.timers().wake_by(qp_, state_.deadline);
}

void Completer::receive_response(const wire::Packet& packet) {
  const Psn psn = packet.bth.psn();
  if (!acknowledge_before(psn)) {
    if (recovery::on_response_ahead(context_, qp_, packet)) restart_ack_timeout();
    return copy().response_was_lost(psn);
  }
  const SendRequest& request = qp_.sends.front();
  if (const Cause cause = place_response(request, packet); cause != Cause::none) {
    return fail_requester(context_, qp_, cause);
  }
  state_.unacknowledged += 1;
  if (state_.unacknowledged.since(request.first_psn) == request.packets) {
    --state_.reads_in_flight;
    complete_send(context_, qp_);
  }
  note_progress(psn);
  if (packet.info().has(wire::Header::aeth)) take_credits(packet.aeth().syndrome());
}

bool Completer::place_middle(const wire::Packet& packet) {
  const Psn psn = packet.bth.psn();
  if (psn != state_.unacknowledged || !recovery::may_skip_progress(context_, qp_)) return false;
  const SendRequest& request = qp_.sends.front();
  if (psn.since(request.first_psn) + 1 >= request.packets || request.opcode != IBV_WR_RDMA_READ ||
      packet.size() - qp_.attributes.path_mtu > longest_overlap() ||
      place_read_response(request, packet, request.length) != Cause::none) {
    return false;
  }
  state_.unacknowledged += 1;
  return true;
}

// First, Middle, Last and Only are not checked, as peers differ in how they resume a READ.
Cause Completer::place_response(const SendRequest& request, const wire::Packet& packet) {
  const RequestKind& kind = request.kind();
  const Operation expected = kind.is_atomic() ? Operation::atomic_ack : Operation::read_response;
  if (!kind.needs_response || packet.info().operation != expected) return Cause::response_opcode;

  if (!kind.is_atomic()) {
    return place_read_response(request, packet,
                               kind.operation == Operation::read ? request.length : 0);
  }
  const uint64_t original = packet.atomic_ack().original;
  return BufferList(context_.keys(), qp_.pd, request.sges())
      .write(0, std::bit_cast<std::array<uint8_t, sizeof original>>(original));
}

Cause Completer::place_read_response(const SendRequest& request, const wire::Packet& packet,
                                     uint32_t length) {
  const BufferList buffers(context_.keys(), qp_.pd, request.sges());
  const uint32_t index = state_.unacknowledged.since(request.first_psn);
  const bool is_last = index + 1 == request.packets;
  const uint32_t overlap = packet.size() - qp_.attributes.payload_of(index, length);
  if (overlap > (is_last ? 0 : longest_overlap())) {
    context_.count(Counter::path_mtu_mismatch);
    return Cause::response_size;
  }
  // The responder does not know where the READ ends, so an overlap may reach past that.
  const uint32_t start = index << qp_.attributes.mtu_shift();
  const Bytes payload = packet.payload.first(std::min(packet.size(), length - start));
  const Cause cause = buffers.write_packet(start + state_.overlap, payload.subspan(state_.overlap),
                                           start + payload.size() == length, state_.split_word);
  if (cause == Cause::none) state_.overlap = is_last ? 0 : payload.size() - qp_.attributes.path_mtu;
  return cause;
}

bool Completer::acknowledge_before(Psn end) {
  const Psn from = state_.unacknowledged;
  if (from == end) return true;
  const SendQueue::Slots requests = qp_.sends.slots();
  const uint32_t oldest = qp_.sends.head();
  // The last acknowledged packet, counted from the first of the request at `head`.
  auto last = static_cast<int32_t>(end.previous().since(requests[oldest].first_psn));
  uint32_t head = oldest;
  state_.unacknowledged = end;
  for (; last >= 0; ++head) {
    const SendRequest& request = requests[head];
    last -= static_cast<int32_t>(request.packets);
    if (usually(last >= 0) && usually(!request.has(IBV_SEND_SIGNALED | kNeedsResponse))) continue;
    if (request.has(kNeedsResponse)) {
      state_.unacknowledged = head == oldest ? from : request.first_psn;
      break;
    }
    if (last < -1) break;
    qp_.sends.pop_before(head);
    complete_send(context_, qp_);
  }
  qp_.sends.pop_before(head);
  if (state_.unacknowledged != from) note_progress(from);
  return state_.unacknowledged == end;
}

void Completer::note_progress(Psn from) {
  if (state_.ack_request_end.since(from) < state_.unacknowledged.since(from)) {
    state_.ack_request_end = state_.unacknowledged;
  }
  state_.retries_spent = state_.rnr_retries_spent = 0;
  state_.waits_for_rnr = false;
  recovery::on_progress(context_, qp_);
  restart_ack_timeout();
}

// This does not reset the retry count, because it also runs for packets delivered behind a hole.
// Each retry delivers those again, so a packet that is always dropped would never fail the QP.
void Completer::restart_ack_timeout() {
  state_.deadline = kNever;
  if (state_.next_psn != state_.unacknowledged) start_ack_timeout(context_, qp_);
}

// Credits count from the message that the peer has reached. Counting from our oldest open one
// instead errs only on the safe side, and needs no trust in the peer's MSN.
void Completer::take_credits(uint8_t syndrome) {
  if ((syndrome & wire::kSyndromeKindMask) != wire::kAck) return;
  const uint8_t code = syndrome & wire::kSyndromeCodeMask;
  const bool was_known = state_.credits_known;
  state_.credits_known = code != wire::kNoCreditInformation;
  if (!state_.credits_known) return;
  const bool idle = qp_.sends.head() == state_.begun;
  const uint32_t promised =
      (idle ? state_.receives_used : qp_.sends.front().receives_before) + wire::credits_of(code);
  if (!was_known || static_cast<int32_t>(promised - state_.receives_promised) > 0) {
    state_.receives_promised = promised;
  }
}

[[gnu::noinline]] void Completer::response_was_lost(Psn reached) {
  if (state_.waits_for_rnr) return context_.count(qp_, Counter::rx_unexpected_response);
  if (recovery::on_response_missing(context_, qp_, reached)) return;
  context_.count(qp_, Counter::implied_nak_seq_err);
  retry(Cause::sequence_retries, recovery::GoBack::after_gap);
}

[[gnu::noinline]] void Completer::request_was_lost() {
  // Soft-RoCE follows an RNR NAK with a sequence NAK, which must not cut the wait short.
  if (state_.waits_for_rnr || recovery::on_request_missing(context_, qp_)) return;
  retry(Cause::sequence_retries, recovery::GoBack::after_gap);
}

void Completer::on_timer() {
  if (!qp_.is_reliable()) return;
  if (state_.deadline > context_.now()) return context_.timers().wake_by(qp_, state_.deadline);
  state_.deadline = kNever;
  if (state_.waits_for_rnr) {
    state_.waits_for_rnr = false;
    return;
  }
  context_.count(qp_, Counter::local_ack_timeout_err);
  retry(cause_of_timeout(), recovery::GoBack::afresh);
}

void Completer::retry(Cause if_exhausted, recovery::GoBack why) {
  if (state_.retries_spent++ < qp_.attributes.retry_count) {
    if (why == recovery::GoBack::afresh && recovery::on_ack_timeout(context_, qp_)) {
      return start_ack_timeout(context_, qp_);
    }
    go_back(why);
  } else if (qp_.attributes.migration == IBV_MIG_ARMED) {
    migrate(context_, qp_);
  } else {
    fail_requester(context_, qp_, if_exhausted);
  }
}

void Completer::go_back(recovery::GoBack why) {
  recovery::go_back(context_, qp_, why);
  if (!state_.waits_for_rnr) state_.deadline = kNever;
}

Cause Completer::cause_of_timeout() const {
  if (!context_.status().link_up) return Cause::link_down;
  if (!qp_.path.is_reachable()) return Cause::unreachable;
  return qp_.attributes.path_mtu > bytes_of(active_mtu(context_.status())) ? Cause::link_mtu
                                                                           : Cause::timeout;
}

}  // namespace uroce::roce
