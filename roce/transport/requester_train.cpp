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

/// All that shapes a request's packet, but for its addresses.
uint64_t shape_of(const SendRequest& request) {
  return uint64_t{request.length} << 32 | request.opcode |
         (request.flags & ~IBV_SEND_SIGNALED) << 8 | request.sge_count << 16 |
         static_cast<uint32_t>(request.cause) << 24;
}

/// Begins and adds up to `most` requests that follow the one at `index`, if they differ from it
/// only in their addresses. That one is a single packet with no immediate, and is the train's last.
[[gnu::noinline]] uint32_t add_lookalikes(Train& train, const Qp& qp, const KeyTable& keys,
                                          uint32_t index, uint32_t most) {
  const SendRequest& model = qp.sends.at(index);
  const uint64_t shape = shape_of(model);
  const uint32_t length = model.length;
  const uint32_t receives_each = model.kind().needs_receive ? 1 : 0;
  const uint32_t ack_request = qp.is_reliable() ? wire::Bth::kAckRequest : 0;
  const KeyEntry* region =
      model.has(IBV_SEND_INLINE) ? nullptr : keys.find(MemoryKey{model.sges().front().lkey});
  Psn psn = model.first_psn;
  uint32_t receives = model.receives_before;
  uint32_t count = 0;
  for (; count < most; ++count) {
    SendRequest& request = qp.sends.at(index + 1 + count);
    if (shape_of(request) != shape) break;
    const uint8_t* data = request.tail();
    if (region != nullptr) {
      const ibv_sge& sge = request.sges().front();
      if (MemoryKey{sge.lkey} != region->key || !region->covers(sge.addr, length)) break;
      data = region->at(sge.addr);
    }
    request.first_psn = psn += 1;
    request.packets = 1;
    request.receives_before = receives += receives_each;
    const RemoteOperands& remote = request.remote;
    uint8_t* transport = train.repeat(psn.value() | ack_request, data);
    if (receives_each == 0)
      store(transport + sizeof(wire::Bth),
            wire::Reth{remote.address, value_of(remote.key), length});
  }
  return count;
}

}  // namespace

bool Requester::may_send_train() {
  return state_.next_psn == state_.end_psn && !state_.in_run && qp_.state == IBV_QPS_RTS &&
         qp_.transport != wire::Transport::xrc && qp_.sends.at(state_.next).kind().sends_data() &&
         state_.outstanding() < window_ && !is_paced_by_peer(qp_) && engine_.is_free_to_send(qp_) &&
         Train::suits(qp_);
}

// It works on copies of the state, which it keeps only if the train departs.
uint32_t Requester::send_train(uint32_t quota, uint32_t tail) {
  const bool reliable = qp_.is_reliable();
  if (reliable) quota = std::min(quota, window_ - state_.outstanding());
  const QpAttributes attributes = qp_.attributes;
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
      if (needs_receive && credits_left(receives_used) == 0) break;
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
    if (!last) break;
    ++next;
    if (request.packets != 1 || request.kind().extra != wire::Extra::none || next == tail) continue;

    const bool needs_receive = request.kind().needs_receive;
    const uint32_t most =
        std::min({left, tail - next, needs_receive ? credits_left(receives_used) : left});
    const uint32_t more = add_lookalikes(train, qp_, engine_.resources().keys, next - 1, most);
    begun = next += more;
    psn += more;
    left -= more;
    receives_used += needs_receive ? more : 0;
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
