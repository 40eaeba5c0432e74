#include "roce/transport/response_sender.h"

#include "roce/recovery/recovery.h"
#include "roce/transport/completions.h"
#include "roce/transport/failure.h"
#include "roce/transport/responder_read_cache.h"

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

/// How much of the word that `payload` ends in lies past it, and within the region.
uint32_t rest_of_word(Bytes payload, const KeyEntry& region) {
  const auto end = reinterpret_cast<uintptr_t>(payload.data()) + payload.size();
  return std::min<size_t>(-end % 8, region.host + region.length - end);
}

class ResponseSender {
 public:
  ResponseSender(Context& context, Qp& qp)
      : context_(context), qp_(qp), state_(qp.responder), batch_(context.batch()) {}

  void send(uint32_t quota) {
    if (!context_.resolve(qp_)) return context_.scheduler().park(qp_);
    while (state_.has_responses_to_send()) {
      const bool is_in_ring = state_.next_response != state_.end_response;
      Response& response =
          is_in_ring ? state_.response(state_.next_response) : *state_.queued_responses.front();
      if (response.next == response.end && response.resume != 0) {
        response.start = response.next = std::max(std::exchange(response.resume, 0), response.next);
        response.end = response.packets;
      }
      if (response.next == response.end) {
        response.was_sent = true;
        if (is_in_ring) {
          ++state_.next_response;
        } else {
          state_.queued_responses.pop(context_.recovery().responses);
        }
        continue;
      }
      if (response.is_part && !recovery::is_part_due(context_, qp_)) return;
      if (quota == 0) return context_.scheduler().give_turn(qp_);
      if (!context_.may_transmit(qp_)) return;
      const uint32_t count = qp_.is_paced ? 1 : std::min(quota, response.end - response.next);
      release_withheld_before(context_, qp_, response.first_psn);
      copy().send_response_packets(response, count);
      quota -= count;
    }
    if (state_.ack_pending) send_pending_ack();
  }

  void make_ack_early() {
    const Psn psn = recovery::psn_to_acknowledge(qp_);
    if (is_covered_by_response(psn) || qp_.make_rare() == nullptr) return;
    qp_.rare->early_ack = {psn, state_.msn};
  }

  [[gnu::noinline]] void send_early_ack() {
    if (batch_.room() == 0) return context_.scheduler().schedule_ack(qp_);
    const EarlyAck ack = *std::exchange(qp_.rare->early_ack, std::nullopt);
    const bool is_replaced = state_.ack_pending && !state_.has_responses_to_send();
    if (!is_replaced && context_.resolve(qp_)) send_acknowledge(ack.psn, wire::kAck, ack.msn);
  }

 private:
  /// For calls that are not inlined. They get a copy, so that this object can stay in registers.
  [[nodiscard]] ResponseSender copy() const { return *this; }

  void send_pending_ack() {
    const Psn last_executed = state_.expected.previous();
    if (state_.syndrome == wire::kNakSequence && batch_.room() > 0 &&
        recovery::takes_ack_before_nak(qp_) && !is_covered_by_response(last_executed)) {
      send_acknowledge(last_executed, wire::kAck, state_.msn);
    }
    if (batch_.room() == 0) return context_.scheduler().schedule_ack(qp_);
    state_.ack_pending = state_.ack_delayed = false;
    if (state_.withholds_completions) [[unlikely]] {
      const bool is_nak = state_.syndrome != wire::kAck;
      push_withheld_before(context_, qp_,
                           is_nak ? state_.expected : recovery::psn_to_acknowledge(qp_) + 1);
    }
    if (state_.syndrome != wire::kAck) {
      send_acknowledge(state_.expected, state_.syndrome, state_.msn);
      recovery::forget_echo(qp_);
    } else if (recovery::is_selective(qp_)) {
      wire::Sack::Buffer buffer;
      send_acknowledge(last_executed, wire::kAck, state_.msn,
                       recovery::make_report(context_, qp_, buffer));
    } else if (const Psn psn = recovery::psn_to_acknowledge(qp_); is_covered_by_response(psn)) {
      copy().repeat_end_of_response();
    } else {
      send_acknowledge(psn, wire::kAck, state_.msn);
    }
    if (state_.failure != Cause::none) fail_responder(context_, qp_, state_.failure);
  }

  // Soft-RoCE takes an ACK with the PSN of a lost response for that response, and an ACK with an
  // earlier PSN for the end of a half-received READ. Either way it completes the request with data
  // missing. So no ACK may have such a PSN.
  bool is_covered_by_response(Psn psn) {
    if (!state_.response_is_recent) return false;
    const Response& latest = state_.response(state_.end_response - 1);
    const uint32_t age = state_.expected.since(latest.first_psn + latest.packets);
    // A peer needs an ACK in each half of the PSN space, so this is seen before the age wraps.
    state_.response_is_recent = age < Psn::kHalfSpace / 2;
    return state_.response_is_recent && state_.expected.since(psn) > age;
  }

  // The last packet of the latest response acknowledges as much as the ACK would. To the peer it is
  // a duplicate that the network made.
  [[gnu::noinline]] void repeat_end_of_response() {
    Response& latest = state_.response(state_.end_response - 1);
    latest.start = 0;
    latest.next = latest.packets - 1;
    latest.end = latest.packets;
    send_response_packets(latest, 1);
  }

  [[gnu::noinline, gnu::flatten]] void send_response_packets(Response& response, uint32_t count) {
    const auto length = static_cast<uint32_t>(response.range.size);
    const bool has_cache = qp_.rare && !qp_.rare->read_cache.empty();
    if (has_cache) copy_earlier_reads(context_, qp_, response.first_psn + response.next);
    const auto held = context_.keys().hold(response.range.key);
    const uint8_t* data = nullptr;
    const KeyEntry* region = nullptr;
    if (length != 0) {
      const AccessResult access = context_.keys().check_remote(response.range, response.pd,
                                                               qp_.serial, IBV_ACCESS_REMOTE_READ);
      if (access.denial != Cause::none) return refuse_read(response, access.denial);
      region = access.entry;
      data = region->at(response.range.address);
    }

    const bool is_atomic =
        response.operation == Operation::compare_swap || response.operation == Operation::fetch_add;
    const Operation operation = is_atomic ? Operation::atomic_ack : Operation::read_response;
    const QpAttributes attributes = qp_.attributes;
    const uint64_t bytes_before = qp_.sent.bytes;
    const uint32_t first = response.next;
    const bool guards_words = has_cache || offset_in_word(data) != 0;
    ReadCache::Read* saved = nullptr;
    const uint32_t host_delay = recovery::host_delay_of(qp_, response);
    uint32_t index = first;
    for (; index != first + count; ++index) {
      const auto position = wire::position_of(index == response.start, index + 1 == response.end);
      const bool has_aeth = position != wire::Position::middle;
      const uint32_t flags = has_aeth && host_delay != 0 ? wire::kHostDelayInAeth : 0;
      const Psn psn = response.first_psn + index;
      const uint8_t* payload = length == 0 ? nullptr : data + (index << attributes.mtu_shift());
      uint32_t size = attributes.payload_of(index, length);
      if (guards_words) [[unlikely]] {
        // A part too may ask again for the packets of a READ that came before the agreement.
        if (has_cache && (saved == nullptr || !saved->has(psn, payload))) {
          saved = qp_.rare->read_cache.find(psn, payload);
        }
        if (saved == nullptr && response.is_part &&
            (index + 1 != response.packets || response.continues)) {
          size += rest_of_word({payload, size}, *region);
        }
      }
      const TxPacket packet = batch_.start(
          qp_.path,
          {wire::opcode_of(qp_.transport, operation, position), psn.value() | flags, size});
      if (has_aeth)
        packet.put(Header::aeth, aeth(wire::kAck, flags != 0 ? host_delay : response.msn));
      if (is_atomic) packet.put(Header::atomic_ack, wire::AtomicAckEth{response.original});
      if (saved != nullptr &&
          !saved->copy(packet.payload, psn, {std::exchange(payload, nullptr), size})) {
        break;
      }
      if (payload == nullptr) {
        batch_.add_filled(qp_.path, packet, qp_.sent);
      } else {
        batch_.add(qp_.path, packet, payload, qp_.sent);
      }
    }
    const uint8_t* faulted = batch_.seal(qp_.sent);
    response.next =
        faulted == nullptr ? index : load<wire::Bth>(faulted).psn().since(response.first_psn);
    if (response.was_sent) {
      context_.count(qp_, Counter::retransmitted_packets, response.next - first);
      if (has_cache && length != 0 && (saved == nullptr || !saved->has_copy())) {
        qp_.rare->read_cache.outdate_after(response.first_psn,
                                           response.packets == 1 && !response.is_part);
      }
    }
    charge_pacer(bytes_before);
    if (response.next != first + count) refuse_read(response, Cause::remote_fault);
  }

  // The key and the memory were good when the request came, and one of them has gone since.
  [[gnu::noinline]] void refuse_read(Response& response, Cause cause) {
    context_.count(qp_, Counter::key_violations);
    send_acknowledge(response.first_psn + response.next, wire::kNakRemoteAccess, state_.msn);
    response.next = response.end;
    response.resume = 0;
    // A late duplicate of a READ that ended long ago is no reason to end the connection.
    if (response.was_sent || response.is_part) return;
    // The receive in use belongs to a later message, which is not at fault.
    state_.holds_receive = false;
    fail_responder(context_, qp_, cause);
  }

  void send_acknowledge(Psn psn, uint8_t syndrome, uint32_t msn, Bytes report = {}) {
    const uint64_t bytes_before = qp_.sent.bytes;
    const TxPacket packet =
        batch_.start(qp_.path, {wire::opcode_of(qp_.transport, Operation::ack), psn.value(),
                                static_cast<uint32_t>(report.size())});
    packet.put(Header::aeth, aeth(syndrome, msn));
    std::ranges::copy(report, packet.payload);
    batch_.add_filled(qp_.path, packet, qp_.sent);
    context_.count(qp_, counter_of(syndrome));
    charge_pacer(bytes_before);
  }

  void charge_pacer(uint64_t bytes_before) {
    if (qp_.is_paced) recovery::charge_pacer(context_, qp_, qp_.sent.bytes - bytes_before);
  }

  [[nodiscard]] wire::Aeth aeth(uint8_t syndrome, uint32_t msn) const {
    if (syndrome == wire::kAck) {
      syndrome |= qp_.shares_receives() ? wire::kNoCreditInformation
                                        : wire::credit_code(qp_.receives.size());
    }
    return {uint32_t{syndrome} << 24 | (msn & kMask24)};
  }

  Context& context_;
  Qp& qp_;
  ResponderState& state_;
  TxBatch& batch_;
};

}  // namespace

[[gnu::noinline, gnu::flatten]] void send_responses(Context& context, Qp& qp, uint32_t quota) {
  ResponseSender(context, qp).send(quota);
}

[[gnu::noinline]] void make_ack_early(Context& context, Qp& qp) {
  ResponseSender(context, qp).make_ack_early();
}

[[gnu::noinline]] void send_ack(Context& context, Qp& qp) {
  recovery::send_due_controls(context, qp);
  ResponderState& state = qp.responder;
  if (state.ack_delayed && !state.ack_pending) {
    state.ack_pending = true;
    state.syndrome = wire::kAck;
  }
  if (qp.rare && qp.rare->early_ack) [[unlikely]] {
    ResponseSender(context, qp).send_early_ack();
  }
  if (state.ack_pending) send_responses(context, qp, 0);
}

}  // namespace uroce::roce
