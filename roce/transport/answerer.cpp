#include "roce/transport/answerer.h"

#include "roce/resource/memory.h"
#include "roce/transport/failure.h"
#include "roce/transport/train.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

using wire::Header;
using wire::Operation;

Counter counter_of(uint8_t syndrome) {
  constexpr std::array kNaks = {Counter::nak_sequence_sent, Counter::nak_invalid_request_sent,
                                Counter::nak_remote_access_sent,
                                Counter::nak_remote_operation_sent};
  if (syndrome >= wire::kNak) return kNaks[syndrome - wire::kNak];
  return syndrome >= wire::kRnrNak ? Counter::nak_rnr_sent : Counter::acks_sent;
}

}  // namespace

void Answerer::serve(uint32_t quota) {
  if (!state_.replies_due() && !state_.answer_due) return;
  if (!engine_.resolve(qp_)) return;
  while (state_.replies_due()) {
    Reply& reply = state_.reply(state_.next_reply);
    if (reply.next == reply.end && reply.resume != 0) {
      reply.start = reply.next = std::max(std::exchange(reply.resume, 0), reply.next);
      reply.end = reply.packets;
    }
    if (reply.next == reply.end) {
      reply.answered = true;
      ++state_.next_reply;
      continue;
    }
    if (quota == 0) return engine_.scheduler().give_turn(qp_);
    if (!engine_.pace(qp_)) return;
    const uint32_t run = std::min(quota, reply.end - reply.next);
    if (run > 1 && Train::suits(qp_) && send_train(reply, run)) {
      quota -= run;
    } else {
      send_reply_packet(reply);
      --quota;
    }
  }

  if (state_.answer_due) answer();
}

void Answerer::answer() {
  GapState* gap = qp_.trouble ? &qp_.trouble->gap : nullptr;
  if (gap != nullptr && engine_.outbox().room() > 0 && std::exchange(gap->ack_before_nak, false) &&
      state_.syndrome == wire::kNakSequence && !trails_reply(state_.expected.previous())) {
    send_answer(state_.expected.previous(), wire::kAck);
  }
  if (engine_.outbox().room() == 0) return engine_.scheduler().answer_soon(qp_);
  state_.answer_due = false;
  Psn psn = state_.expected;
  if (state_.syndrome == wire::kAck) {
    psn = gap != nullptr && gap->resent_up_to ? *gap->resent_up_to : psn.previous();
    if (trails_reply(psn)) return repeat_end_of_reply();
  }
  send_answer(psn, state_.syndrome);
  if (state_.failure != Cause::none) fail_responder(engine_, qp_, state_.failure);
}

// Soft-RoCE takes an ACK with the PSN of a lost reply for that reply, and one with an earlier PSN
// for the end of a half-received READ. Either way it completes the request with data missing.
bool Answerer::trails_reply(Psn psn) {
  if (!state_.reply_is_recent) return false;
  const Reply& latest = state_.reply(state_.end_reply - 1);
  const uint32_t age = state_.expected.since(latest.first_psn + latest.packets);
  // A peer needs an ACK in each half of the PSN space, so this is seen before the age wraps.
  state_.reply_is_recent = age < Psn::kHalfSpace / 2;
  return state_.reply_is_recent && state_.expected.since(psn) > age;
}

// It acknowledges as much as an ACK would, and to the peer is a duplicate that the network made.
void Answerer::repeat_end_of_reply() {
  Reply& latest = state_.reply(state_.end_reply - 1);
  latest.start = 0;
  latest.next = latest.packets - 1;
  latest.end = latest.packets;
  send_reply_packet(latest);
}

// Only a READ has several packets. On any error this sends none, and leaves it to be met one by
// one.
bool Answerer::send_train(Reply& reply, uint32_t packets) {
  const auto held = engine_.resources().keys.hold(reply.range.key);
  const AccessResult permit = engine_.resources().keys.check_remote(
      reply.range, reply.pd, qp_.serial, IBV_ACCESS_REMOTE_READ);
  if (permit.denial != Cause::none) return false;
  const uint8_t* data = permit.entry->at(reply.range.address);
  const QpAttributes attributes = qp_.attributes;
  const auto length = static_cast<uint32_t>(reply.range.size);
  Train train(engine_, qp_);
  for (uint32_t index = reply.next, end = index + packets; index != end; ++index) {
    const wire::Position position = wire::position_of(index == reply.start, index + 1 == reply.end);
    const wire::BthFields bth{wire::opcode_of(qp_.transport, Operation::read_response, position), 0,
                              (reply.first_psn + index).value()};
    uint8_t* transport = train.add(
        bth, {data + (index << attributes.mtu_shift()), attributes.payload_of(index, length)});
    if (position != wire::Position::middle)
      store(transport + sizeof(wire::Bth), aeth(wire::kAck, reply.msn));
  }
  if (!train.depart()) return false;
  if (reply.answered) engine_.count(qp_, Counter::retransmitted_packets, packets);
  reply.next += packets;
  return true;
}

void Answerer::send_reply_packet(Reply& reply) {
  const QpAttributes& attributes = qp_.attributes;
  const uint32_t size = attributes.payload_of(reply.next, static_cast<uint32_t>(reply.range.size));
  Bytes payload;
  const auto held = engine_.resources().keys.hold(reply.range.key);
  if (size != 0) {
    const AccessResult permit = engine_.resources().keys.check_remote(
        reply.range, reply.pd, qp_.serial, IBV_ACCESS_REMOTE_READ);
    if (permit.denial != Cause::none) return refuse_read(reply, permit.denial);
    payload = {permit.entry->at(reply.range.address + (reply.next << attributes.mtu_shift())),
               size};
  }

  const bool is_atomic =
      reply.operation == Operation::compare_swap || reply.operation == Operation::fetch_add;
  const uint8_t opcode =
      wire::opcode_of(qp_.transport, is_atomic ? Operation::atomic_ack : Operation::read_response,
                      wire::position_of(reply.next == reply.start, reply.next + 1 == reply.end));
  const wire::Bth bth = engine_.bth(qp_, opcode, reply.first_psn + reply.next);
  const Draft draft = engine_.outbox().draft(qp_.path, bth, size);
  if (draft.info().has(Header::aeth)) draft.put(Header::aeth, aeth(wire::kAck, reply.msn));
  if (is_atomic) draft.put(Header::atomic_ack, wire::AtomicAckEth{reply.original});
  if (!memory::copy_and_seal(draft.packet, draft.header_size(), payload)) {
    return refuse_read(reply, Cause::remote_fault);
  }
  engine_.post(qp_, draft);
  if (reply.answered) engine_.count(qp_, Counter::retransmitted_packets);
  ++reply.next;
}

// Its key was good when the request came, and has been revoked since.
void Answerer::refuse_read(Reply& reply, Cause cause) {
  engine_.count(qp_, Counter::key_violations);
  send_answer(reply.first_psn + reply.next, wire::kNakRemoteAccess);
  reply.next = reply.end;
  reply.resume = 0;
  // A late duplicate of a READ that ended long ago is no reason to end the connection.
  if (reply.answered) return;
  // The receive in use belongs to a later message, which is not at fault.
  state_.holds_receive = false;
  fail_responder(engine_, qp_, cause);
}

void Answerer::send_answer(Psn psn, uint8_t syndrome) {
  const wire::Bth bth = engine_.bth(qp_, wire::opcode_of(qp_.transport, Operation::ack), psn);
  const Draft draft = engine_.outbox().draft(qp_.path, bth, 0);
  draft.put(Header::aeth, aeth(syndrome, state_.msn));
  draft.seal();
  engine_.post(qp_, draft);
  engine_.count(qp_, counter_of(syndrome));
}

wire::Aeth Answerer::aeth(uint8_t syndrome, uint32_t msn) const {
  if (syndrome == wire::kAck) {
    syndrome |=
        qp_.shares_receives() ? wire::kNoCreditInformation : wire::credit_code(qp_.receives.size());
  }
  return {uint32_t{syndrome} << 24 | msn};
}

}  // namespace uroce::roce
