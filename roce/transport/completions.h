// Finishing work requests. Each leaves its queue before its completion is published, so that its
// slot is free by the time the program sees the completion.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

[[gnu::cold, gnu::noinline]] void report_overrun(Context& context, Qp& qp, CompletionQueue& cq);

/// `fill` gets an entry with the time and the QP's number, and zeros in the other fields.
template <class Fill>
void push_completion(Context& context, Qp& qp, CompletionQueue& cq, Fill fill) {
  const bool has_room = context.completions().push(cq, [&](Completion& entry) {
    entry.wc.qp_num = value_of(qp.number);
    entry.time = context.now();
    fill(entry);
  });
  if (!has_room) [[unlikely]] {
    report_overrun(context, qp, cq);
  }
}

/// Ends the request at the head of the send queue, which has succeeded.
inline void complete_send(Context& context, Qp& qp) {
  const SendRequest& request = qp.sends.front();
  if (request.has(IBV_SEND_SIGNALED)) {
    push_completion(context, qp, *qp.send_cq, [&](Completion& entry) {
      entry.wc.wr_id = request.id;
      entry.wc.opcode = static_cast<ibv_wc_opcode>(request.kind().completion);
      entry.wc.byte_len = request.length;
    });
  }
  qp.sends.pop();
}

/// Ends the UC or UD requests that have been sent. For a short time, a datagram that waits for its
/// neighbour holds these completions back, because the program may end as soon as it has them.
inline void complete_unreliable_sends(Context& context, Qp& qp) {
  const RequesterState& state = qp.requester;
  if (state.unresolved_datagrams != 0 && context.now() < state.deadline) {
    return context.timers().wake_by(qp, state.deadline);
  }
  while (qp.sends.head() != state.next) complete_send(context, qp);
}

/// Ends the request at the head of the send queue with an error, signalled or not.
void complete_failed_send(Context& context, Qp& qp, Cause cause);

/// The oldest receive of the queue, if there is one and it is at least `length` long.
inline const ReceiveRequest* next_receive(const ReceiveQueue& queue, uint32_t length) {
  const ReceiveRequest* receive = queue.front_or_null();
  return receive != nullptr && receive->length >= length ? receive : nullptr;
}

/// Takes the oldest receive out of the SRQ, whose lock the caller holds.
inline void pop_shared_receive(Context& context, SharedReceiveQueue& srq) {
  srq.queue.pop();
  if (seldom(srq.limit != 0) && srq.queue.size() < srq.limit) {
    srq.limit = 0;
    context.events().srq_limit_reached(srq);
  }
}

/// As next_receive(), and moves it to the QP's own queue.
const ReceiveRequest* take_shared_receive(Context& context, Qp& qp, SharedReceiveQueue& srq,
                                          uint32_t length);

/// Returns the receive in use, which is the front of qp.receives. If none is in use yet, it takes
/// the next one. Null if there is none, or that is shorter than `length`.
inline const ReceiveRequest* hold_receive(Context& context, Qp& qp, SharedReceiveQueue* srq,
                                          uint32_t length = 0) {
  const ReceiveRequest* receive = srq == nullptr || qp.responder.holds_receive
                                      ? next_receive(qp.receives, length)
                                      : take_shared_receive(context, qp, *srq, length);
  if (receive != nullptr) qp.responder.holds_receive = true;
  return receive;
}

/// Takes the receive in use out of the QP's queue, and returns its id.
inline uint64_t release_receive(Qp& qp, const ReceiveRequest& receive) {
  const uint64_t id = receive.id;
  qp.receives.pop();
  qp.responder.holds_receive = false;
  return id;
}

/// The fields of a receive's completion that depend on the operation.
struct ReceivedMessage {
  uint64_t id;
  ibv_wc_opcode opcode;
  uint32_t length;
  QpNumber source;
  const wire::OpcodeInfo& info;
  unsigned flags = 0;
  /// A VLAN's priority takes its place.
  uint8_t service_level = 0;
};

/// `entry` starts out zero, so a field that is zero for most messages is stored only if it is not.
inline void describe_receive(Completion& entry, const Qp& qp, const wire::Packet& packet,
                             const ReceivedMessage& message) {
  ibv_wc& wc = entry.wc;
  wc.wr_id = message.id;
  wc.opcode = message.opcode;
  wc.byte_len = message.length;
  wc.src_qp = value_of(message.source);
  wc.pkey_index = qp.attributes.pkey_index;
  if (message.service_level != 0) wc.sl = message.service_level;
  unsigned flags = message.flags;
  // Packet::immediate() would look the opcode up, where `message.info` may be a constant.
  const uint8_t* extra = packet.transport + message.info.offset(wire::Header::extra);
  if (message.info.extra == wire::Extra::immediate) {
    flags |= IBV_WC_WITH_IMM;
    wc.imm_data = load<wire::Immediate>(extra).raw;
  } else if (message.info.extra == wire::Extra::invalidate) {
    flags |= IBV_WC_WITH_INV;
    wc.invalidated_rkey = load<wire::Ieth>(extra).key;
  }
  if (flags != 0) wc.wc_flags = flags;
  entry.solicited = packet.bth.solicited();
  if (usually(packet.vlan == 0)) return;
  entry.vlan = packet.vlan;
  wc.sl = static_cast<uint8_t>(packet.vlan >> wire::VlanTag::kPriorityShift);
}

/// Whether an ACK may have to wait: for earlier READ responses, or for the next hop.
inline bool ack_may_wait(Context& context, Qp& qp) {
  return qp.is_reliable() && (qp.responder.has_responses_to_send() || !context.resolve(qp));
}

/// Keeps a completion until its message has been acknowledged, since the program may end as soon as
/// it has the completion. False if there is no memory.
bool withhold_completion(Context& context, Qp& qp, const wire::Packet& packet,
                         ReceivedMessage message);

void push_withheld_before(Context& context, Qp& qp, Psn end);

/// Gives the program the withheld completions of the messages that end before `end`.
inline void release_withheld_before(Context& context, Qp& qp, Psn end) {
  if (qp.responder.withholds_completions) [[unlikely]] {
    push_withheld_before(context, qp, end);
  }
}

/// Completes the receive of the message that `packet` has finished, once it has left its queue.
inline void complete_receive(Context& context, Qp& qp, CompletionQueue& cq,
                             const wire::Packet& packet, const ReceivedMessage& message) {
  if ((qp.responder.withholds_completions ||
       (packet.bth.ack_request() && ack_may_wait(context, qp))) &&
      withhold_completion(context, qp, packet, message)) [[unlikely]] {
    return;
  }
  push_completion(context, qp, cq,
                  [&](Completion& entry) { describe_receive(entry, qp, packet, message); });
}

/// Ends the receive at the front of qp.receives with an error.
void complete_failed_receive(Context& context, Qp& qp, Cause cause);

}  // namespace uroce::roce
