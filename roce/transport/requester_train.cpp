// The requester's straight path: new SENDs and WRITEs, each from one buffer, that nothing holds
// back. It leaves anything else, and every error, to step().
#include "roce/transport/completions.h"
#include "roce/transport/congestion.h"
#include "roce/transport/requester.h"
#include "roce/transport/train.h"

namespace uroce::roce {
namespace {

/// Null unless the request's data lies in one piece that it may read.
const uint8_t* plain_data(const KeyTable& keys, Serial pd, const SendRequest& request) {
  if (!request.kind().sends_data() || request.cause != Cause::none || request.has(IBV_SEND_FENCE)) {
    return nullptr;
  }
  if (request.has(IBV_SEND_INLINE)) return request.tail();
  if (request.sge_count != 1 || request.length > wire::kMaxMessageSize) return nullptr;
  return keys.plain_memory(request.sges().front(), pd, 0);
}

/// The opcode in `bth` has only the transport's bits so far.
void add_packet(Train& train, const SendRequest& request, wire::BthFields bth, bool first,
                bool last, Bytes payload) {
  const RequestKind& kind = request.kind();
  const wire::Extra extra = last ? kind.extra : wire::Extra::none;
  bth.opcode = wire::opcode_of(wire::Transport{bth.opcode}, kind.operation,
                               wire::position_of(first, last), extra);
  if (last && request.has(IBV_SEND_SOLICITED) && kind.needs_receive) {
    bth.flags |= wire::Bth::kSolicited;
  }
  const bool has_reth = first && kind.operation == wire::Operation::write;
  const wire::Reth reth{request.remote.address, value_of(request.remote.key), request.length};
  uint8_t* header = train.add(bth, payload) + sizeof(wire::Bth);
  if (has_reth) header = store(header, reth);
  if (extra == wire::Extra::immediate) store(header, wire::Immediate{request.extra});
  if (extra == wire::Extra::invalidate) store(header, wire::Ieth{request.extra});
}

}  // namespace

bool Requester::may_send_train() {
  return state_.next_psn == state_.end_psn && !state_.in_run && qp_.state == IBV_QPS_RTS &&
         qp_.transport != wire::Transport::xrc && qp_.sends.at(state_.next).kind().sends_data() &&
         state_.outstanding() < window_ && !is_paced_by_peer(qp_) && engine_.is_free_to_send(qp_) &&
         Train::suits(qp_);
}

// It works on copies of the state, which it keeps only if the train departs.
uint32_t Requester::send_train(uint32_t quota) {
  const bool reliable = qp_.is_reliable();
  if (reliable) quota = std::min(quota, window_ - state_.outstanding());
  const QpAttributes attributes = qp_.attributes;
  const uint32_t tail = qp_.sends.tail();
  const uint32_t interval_mask = ack_interval() - 1;
  const uint32_t ack_request = reliable ? wire::Bth::kAckRequest : 0;
  const auto transport = static_cast<uint8_t>(qp_.transport);
  uint32_t next = state_.next;
  uint32_t begun = state_.begun;
  uint32_t receives_used = state_.receives_used;
  Psn psn = state_.next_psn;

  Train train(engine_, qp_);
  for (uint32_t left = quota; left != 0 && next != tail;) {
    SendRequest& request = qp_.sends.at(next);
    const uint8_t* data = plain_data(engine_.resources().keys, qp_.pd, request);
    if (data == nullptr) break;
    if (next == begun) {
      const bool needs_receive = request.kind().needs_receive;
      if (needs_receive && lacks_credits(receives_used)) break;
      request.first_psn = psn;
      request.packets = attributes.packets_for(request.length);
      request.receives_before = receives_used;
      receives_used += needs_receive ? 1 : 0;
      ++begun;
    }
    bool last = false;
    for (uint32_t index = psn.since(request.first_psn); !last && left != 0; ++index, psn += 1) {
      last = index + 1 == request.packets;
      const bool asks = --left == 0 || last || ((index + 1) & interval_mask) == 0;
      add_packet(
          train, request, {transport, 0, psn.value() | (asks ? ack_request : 0)}, index == 0, last,
          {data + (index << attributes.mtu_shift()), attributes.payload_of(index, request.length)});
    }
    next += last ? 1 : 0;
  }
  if (train.size() == 0 || !train.depart()) return 0;

  // The first packet that asked for an ACK is the one to time.
  const SendRequest& oldest = qp_.sends.at(state_.next);
  const uint32_t index = state_.next_psn.since(oldest.first_psn);
  const uint32_t unasked =
      std::min({oldest.packets - 1 - index, ~index & interval_mask, quota - 1});
  state_.next = next;
  state_.begun = begun;
  state_.receives_used = receives_used;
  state_.next_psn = state_.end_psn = state_.next_psn + unasked;
  note_sent(train.size() - unasked, true);
  while (!reliable && qp_.sends.head() != next) complete_send(engine_, qp_);
  return train.size();
}

}  // namespace uroce::roce
