#include "roce/transport/responder.h"

#include "roce/recovery/recovery.h"
#include "roce/resource/buffer_list.h"
#include "roce/transport/completions.h"
#include "roce/transport/failure.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

using wire::Operation;

bool carries_data(Operation operation) {
  return operation == Operation::send || operation == Operation::write;
}

bool is_about_receive(Cause cause) {
  return cause == Cause::receive_too_small || info_of(cause).status == IBV_WC_LOC_PROT_ERR;
}

/// The expected request has come, so a NAK that has not left yet is out of date.
void forget_nak(ResponderState& state) {
  state.nak_outstanding = false;
  state.syndrome = wire::kAck;
}

}  // namespace

void Responder::receive_reliable() {
  if (state_.failure != Cause::none) return context_.count(Counter::rx_wrong_state);
  if (packet_.bth.psn() != state_.expected) [[unlikely]] {
    return copy().receive_out_of_sequence();
  }
  // A sequence NAK that is still pending is cancelled below, so the peer never sees it.
  const bool was_naked =
      state_.nak_outstanding && !(state_.ack_pending && state_.syndrome == wire::kNakSequence);
  forget_nak(state_);
  receive_in_sequence();
  recovery::after_request_in_sequence(context_, qp_, packet_, was_naked, execute_held);
}

[[gnu::noinline, gnu::flatten]] void Responder::execute_held(Context& context, Qp& qp,
                                                             const wire::Packet& packet) {
  forget_nak(qp.responder);
  // The ACKs to a standard peer may stay behind its resends, and the completions must too.
  if (!recovery::is_selective(qp) && packet.bth.ack_request() && qp.make_rare() != nullptr) {
    qp.responder.withholds_completions = true;
  }
  Responder(context, qp, packet, packet.bth.opcode).receive_in_sequence();
}

[[gnu::noinline]] void Responder::receive_out_of_sequence() {
  const bool is_part = recovery::is_read_part(qp_, packet_);
  if (packet_.bth.psn() - state_.expected > 0) {
    if (!is_part || !answer_part_ahead()) recovery::on_request_ahead(context_, qp_, packet_);
    return;
  }
  context_.count(qp_, Counter::duplicate_request);
  recovery::on_duplicate_request(context_, qp_, packet_);
  if (is_part) return answer_part_again();
  if (!carries_data(info_.operation)) return replay();
  // A pending NAK says as much as the ACK would.
  if (!state_.ack_pending) context_.schedule_ack(qp_, wire::kAck);
}

void Responder::receive_in_sequence() {
  const Cause cause = execute();
  if (cause != Cause::none) [[unlikely]] {
    return copy().refuse(cause);
  }
  if (carries_data(info_.operation)) acknowledge();
}

// A textbook responder acknowledges only on request. Otherwise each message is acknowledged in the
// end, so that a requester need not ask. That ACK can be delayed only if another poll is sure.
void Responder::acknowledge() {
  const EngineOptions& options = context_.options();
  if (!packet_.bth.ack_request()) [[likely]] {
    if (!info_.last()) return;
    if (usually(options.delays_acks)) return context_.scheduler().delay_ack(qp_, context_.now());
    if (!options.repairs) return;
  }
  context_.schedule_ack(qp_, wire::kAck);
}

[[gnu::noinline]] void Responder::refuse(Cause cause) {
  count_refusal(cause);
  state_.nak_outstanding = true;
  qp_.prediction = {};
  recovery::on_request_refused(qp_);
  if (cause != Cause::no_receive) state_.failure = cause;
  context_.schedule_ack(qp_, cause == Cause::no_receive
                                 ? wire::kRnrNak | qp_.attributes.min_rnr_timer
                                 : info_of(cause).nak);
}

void Responder::receive_unreliable() {
  if (!carries_data(info_.operation)) return context_.count(Counter::rx_malformed);
  const int32_t distance = packet_.bth.psn() - state_.expected;
  if (distance > 0) context_.count(qp_, Counter::uc_lost_packets, static_cast<uint32_t>(distance));
  if (distance != 0 || info_.first()) abandon_message();
  if (!info_.first() && state_.operation == Operation::unknown) {
    if (distance >= 0) state_.expected = packet_.bth.psn() + 1;
    return context_.count(Counter::rx_after_gap);
  }

  state_.expected = packet_.bth.psn();
  const Cause cause = execute();
  if (cause == Cause::none) return;
  count_refusal(cause);
  if (is_about_receive(cause)) return fail_responder(context_, qp_, cause);
  context_.count(qp_, Counter::uc_abandoned_messages);
  state_.operation = Operation::unknown;
  state_.expected += 1;
}

// A receive that the message had begun to fill serves the next one.
void Responder::abandon_message() {
  if (std::exchange(state_.operation, Operation::unknown) == Operation::unknown) return;
  context_.count(qp_, Counter::uc_abandoned_messages);
}

void Responder::count_refusal(Cause cause) {
  if (cause == Cause::no_receive) context_.count(qp_, Counter::out_of_buffer);
  if (cause == Cause::path_mtu) context_.count(Counter::path_mtu_mismatch);
  if (info_of(cause).nak == wire::kNakRemoteAccess || cause == Cause::remote_invalidate) {
    context_.count(qp_, Counter::key_violations);
  }
}

/// The sequence advances only if it succeeds.
Cause Responder::execute() {
  Cause cause = check_order_and_size();
  if (cause == Cause::none && transport_ == wire::Transport::xrc) cause = find_xrc_srq();
  if (cause != Cause::none) return cause;
  if (!carries_data(info_.operation)) return copy().execute_with_response();

  const uint32_t offset = info_.first() ? 0 : state_.received;
  cause = info_.operation == Operation::send ? execute_send(offset) : execute_write(offset);
  if (cause != Cause::none) return cause;
  state_.expected += 1;
  if (!info_.last()) state_.received = offset + packet_.size();
  if (info_.position != wire::Position::only) {
    state_.operation = info_.last() ? Operation::unknown : info_.operation;
  }
  if (info_.last()) ++state_.msn;
  return Cause::none;
}

Cause Responder::check_order_and_size() const {
  if (info_.operation == Operation::unknown) return Cause::request_opcode;
  if (seldom(state_.operation != (info_.first() ? Operation::unknown : info_.operation))) {
    return Cause::request_order;
  }
  const uint32_t size = packet_.size();
  if (!info_.has_payload) {
    return size == 0 || recovery::is_read_part(qp_, packet_) ? Cause::none : Cause::request_length;
  }
  const uint32_t mtu = qp_.attributes.path_mtu;
  if (info_.last() ? size > mtu : size != mtu) return Cause::path_mtu;
  return size == 0 && !info_.first() ? Cause::request_length : Cause::none;
}

Cause Responder::find_xrc_srq() {
  SharedReceiveQueue* srq = context_.resources().xrc_srqs.find(packet_.xrc().srq());
  if (srq == nullptr || srq->xrc_domain != qp_.pd) return Cause::xrc_srq;
  if (!info_.first() && srq->serial != qp_.rare->xrc_srq_serial) return Cause::xrc_srq;
  qp_.rare->xrc_srq = srq->number;
  qp_.rare->xrc_srq_serial = srq->serial;
  xrc_srq_ = srq;
  return Cause::none;
}

Cause Responder::execute_send(uint32_t offset) {
  SharedReceiveQueue* const shared = srq();
  std::optional<uint64_t> id = shared != nullptr ? fill_shared_receive(*shared) : std::nullopt;
  if (!id) {
    const ReceiveRequest* receive = hold_receive(context_, qp_, shared);
    if (receive == nullptr) return Cause::no_receive;
    const Cause cause = fill(*receive, shared != nullptr ? shared->pd : qp_.pd, offset);
    if (cause != Cause::none || !info_.last()) return cause;
    id = release_receive(qp_, *receive);
  }
  complete_receive(context_, qp_, receive_cq(), packet_,
                   {*id, IBV_WC_RECV, offset + packet_.size(), qp_.attributes.peer, info_});
  return Cause::none;
}

// A message of one packet fills the receive where it lies in the SRQ. Only a longer message, or one
// that fails, moves the receive to the QP's own queue.
std::optional<uint64_t> Responder::fill_shared_receive(SharedReceiveQueue& shared) {
  if (info_.position != wire::Position::only || seldom(state_.holds_receive)) return std::nullopt;
  const std::lock_guard held(shared.engines_lock);
  const uint32_t head = shared.queue.head();
  if (seldom(head == shared.queue.tail())) return std::nullopt;
  const ReceiveRequest& receive = shared.queue.at(head);
  if (seldom(fill(receive, shared.pd, 0) != Cause::none)) return std::nullopt;
  const uint64_t id = receive.id;
  pop_shared_receive(context_, shared);
  return id;
}

Cause Responder::fill(const ReceiveRequest& receive, Serial domain, uint32_t offset) {
  if (seldom(packet_.size() > receive.length - offset)) return Cause::receive_too_small;
  KeyTable& keys = context_.keys();
  const Cause cause = BufferList(keys, domain, receive.sges())
                          .write_packet(offset, packet_.payload, info_.last(), state_.split_word);
  if (cause != Cause::none || info_.extra != wire::Extra::invalidate) return cause;
  const MemoryKey key{uint32_t{packet_.ieth().key}};
  return keys.invalidate(key, pd(), qp_.serial) ? Cause::none : Cause::remote_invalidate;
}

Cause Responder::execute_write(uint32_t offset) {
  if (!qp_allows(IBV_ACCESS_REMOTE_WRITE)) return Cause::qp_rights;
  const bool has_immediate = info_.extra == wire::Extra::immediate;
  if (has_immediate && hold_receive(context_, qp_, srq()) == nullptr) return Cause::no_receive;
  RemoteRange range{state_.write_key, state_.write_address, state_.write_length};
  if (info_.first()) {
    const uint8_t* reth = packet_.transport + info_.offset(wire::Header::reth);
    range = {MemoryKey{uint32_t{load<Be32>(reth + offsetof(wire::Reth, key))}},
             load<Be64>(reth + offsetof(wire::Reth, address)),
             load<Be32>(reth + offsetof(wire::Reth, length))};
    if (!info_.last()) {
      state_.write_key = range.key;
      state_.write_address = range.address;
      state_.write_length = range.size;
    }
  }
  const uint64_t left = range.size - offset;
  if (info_.last() ? packet_.size() != left
                   : packet_.size() >= left || range.size > wire::kMaxMessageSize) {
    return Cause::request_length;
  }

  if (range.size != 0) {
    const auto place = [&](const KeyEntry& entry) {
      return state_.split_word.place(entry.at(range.address + offset), packet_.payload, offset,
                                     !info_.last());
    };
    if (const KeyEntry* region = context_.keys().find_plain(range, pd(), IBV_ACCESS_REMOTE_WRITE))
        [[likely]] {
      if (!place(*region)) return Cause::remote_fault;
    } else {
      const auto held = hold(range.key);
      const AccessResult access = check(range, IBV_ACCESS_REMOTE_WRITE);
      if (access.denial != Cause::none) return access.denial;
      if (!place(*access.entry)) return Cause::remote_fault;
    }
    if (info_.last()) context_.count_write_placed();
  }
  if (has_immediate) {
    complete_receive(context_, qp_, receive_cq(), packet_,
                     {release_receive(qp_, qp_.receives.front()), IBV_WC_RECV_RDMA_WITH_IMM,
                      static_cast<uint32_t>(range.size), qp_.attributes.peer, info_});
  }
  return Cause::none;
}

}  // namespace uroce::roce
