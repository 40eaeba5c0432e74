// A turn is a series of runs. A run is the consecutive packets that one check of the window, the
// rate and the route allows. Its packets are sealed together, and recovery hears of them together.
#include "roce/transport/requester.h"

#include "roce/recovery/recovery.h"
#include "roce/transport/completions.h"
#include "roce/transport/datagram.h"
#include "roce/transport/failure.h"
#include "roce/transport/request_builder.h"

namespace uroce::roce {
namespace {

/// Its rare steps are static and not inlined, so that the object can stay in registers.
class Requester {
 public:
  /// Another thread may be posting, so the whole turn keeps to one reading of the tail.
  Requester(Context& context, Qp& qp, uint32_t tail, bool fills_hole = false)
      : context_(context), qp_(qp), state_(qp.requester), tail_(tail), fills_hole_(fills_hole) {}

  /// Sends until the batch has only `room_to_leave`, or something else stops the QP.
  Wait send(uint32_t room_to_leave) {
    if (state_.waits_for_rnr) return Wait::rnr_timer;
    if (recovery::has_resends(qp_)) [[unlikely]] {
      const Wait reason = fill_holes(context_, qp_, tail_, room_to_leave);
      if (reason != Wait::nothing) return reason;
    }
    while (state_.next != tail_) {
      const uint32_t quota = context_.batch().room() - room_to_leave;
      if (quota == 0) return Wait::port;
      if (const Wait reason = step(quota, UINT32_MAX); reason != Wait::nothing) return reason;
    }
    return state_.next == qp_.sends.head() ? Wait::nothing : Wait::acknowledgement;
  }

 private:
  /// Sends the lost packets again. It moves the requester to each hole, and back afterwards.
  [[gnu::noinline]] static Wait fill_holes(Context& context, Qp& qp, uint32_t tail,
                                           uint32_t room_to_leave) {
    RequesterState& state = qp.requester;
    for (;;) {
      const recovery::Resend hole = recovery::next_resend(context, qp);
      if (hole.psns.count == 0) return Wait::nothing;
      const uint32_t quota = context.batch().room() - room_to_leave;
      if (quota == 0) return Wait::port;
      const uint32_t next = std::exchange(state.next, hole.request);
      const Psn next_psn = std::exchange(state.next_psn, hole.psns.first);
      const Wait reason = Requester(context, qp, tail, hole.fills_hole)
                              .step(std::min(quota, hole.psns.count),
                                    hole.fills_hole ? hole.psns.count : UINT32_MAX);
      if (qp.state == IBV_QPS_ERR) return Wait::state;
      state.next = next;
      state.next_psn = next_psn;
      if (reason != Wait::nothing) return reason;
    }
  }

  /// Fails or executes the next request, or sends a run of up to `quota` packets that starts with
  /// it. A READ asks for `most_responses` packets at most.
  Wait step(uint32_t quota, uint32_t most_responses) {
    SendRequest& request = qp_.sends.at(state_.next);
    if (request.cause != Cause::none) [[unlikely]] {
      return fail_in_order(context_, qp_, request);
    }
    if (request.kind().is_local()) [[unlikely]] {
      return execute_locally(context_, qp_, request);
    }
    if (qp_.type == IBV_QPT_UD) set_datagram_path(context_, qp_, request.datagram);
    const recovery::Allowance allowance = recovery::admit(context_, qp_);
    if (allowance.psns == 0) return allowance.obstacle;
    if (!context_.may_transmit(qp_)) return Wait::rate_limit;
    if (!context_.resolve(qp_)) [[unlikely]] {
      if (qp_.type != IBV_QPT_UD || !may_queue_datagram(context_, qp_)) {
        context_.scheduler().park(qp_);
        return Wait::neighbour;
      }
      quota = 1;
    }
    if (request.opcode == IBV_WR_RDMA_READ && request.length > qp_.attributes.mtu()) {
      return send_read_part(*this, request, std::min(most_responses, allowance.psns));
    }
    return send_run(qp_.is_paced ? 1 : std::min(quota, allowance.psns), allowance);
  }

  Wait send_run(uint32_t most_psns, const recovery::Allowance& allowance) {
    const uint32_t first_request = state_.next;
    const Psn first_psn = state_.next_psn;
    const uint64_t bytes_before = qp_.sent.bytes;
    const Wait reason =
        add_request_packets(context_, qp_, {tail_, most_psns, allowance.asks_after_each_message});
    if (state_.next_psn == first_psn) return reason;

    if (qp_.is_reliable() && wants_ack_now(allowance.most_unasked)) ask_for_ack(context_, qp_);
    if (const uint8_t* faulted = context_.batch().seal(qp_.sent)) [[unlikely]] {
      rewind_to_fault(qp_, first_request, load<wire::Bth>(faulted).psn());
      // The packet that asked for the run's ACK has been cut off.
      if (qp_.is_reliable() && qp_.sent.bytes != bytes_before)
        context_.batch().set_ack_request_and_reseal();
      if (state_.next_psn == first_psn) return Wait::nothing;
    }
    finish_run(first_psn, bytes_before, false);
    return Wait::nothing;
  }

  /// The responses to a READ count against the window, so a long one is asked for in parts.
  [[gnu::noinline]] static Wait send_read_part(Requester requester, SendRequest& request,
                                               uint32_t wanted) {
    Context& context = requester.context_;
    Qp& qp = requester.qp_;
    if (qp.requester.next == qp.requester.begun) {
      const Wait reason = begin_request(context, qp, request);
      if (reason != Wait::nothing || request.cause != Cause::none) return reason;
    }
    const recovery::ReadPart part =
        recovery::plan_read_part(context, qp, request, wanted, requester.fills_hole_);
    if (part.psns == 0) return part.obstacle;
    const Psn first_psn = qp.requester.next_psn;
    const uint64_t bytes_before = qp.sent.bytes;
    add_read_or_atomic(context, qp, request, part);
    requester.finish_run(first_psn, bytes_before, true);
    return Wait::nothing;
  }

  /// Whether the last packet of a run asks for an ACK though no completion is wanted. It does so
  /// before any wait, or a timer would run out on packets that did arrive; in a resend; and when
  /// the window, the credits or the send queue run low.
  [[nodiscard]] bool wants_ack_now(uint32_t most_unasked) const {
    return state_.next != tail_ || !state_.has_passed(state_.end_psn) ||
           state_.next_psn.since(state_.ack_request_end) > most_unasked ||
           2 * (tail_ - qp_.sends.head()) >= qp_.sends.depth() || !state_.has_credits();
  }

  void finish_run(Psn first_psn, uint64_t bytes_before, bool is_read_part) {
    if (qp_.is_paced) recovery::charge_pacer(context_, qp_, qp_.sent.bytes - bytes_before);
    if (!qp_.is_reliable()) {
      state_.unacknowledged = state_.end_psn = state_.next_psn;
      return complete_unreliable_sends(context_, qp_);
    }
    using enum recovery::Transmission::Kind;
    const auto kind_if_sent_before = fills_hole_ ? resend : repeat;
    const auto kind = first_psn == state_.end_psn ? original : kind_if_sent_before;
    if (kind == original || state_.has_passed(state_.end_psn)) state_.end_psn = state_.next_psn;
    recovery::on_sent(context_, qp_,
                      {{first_psn, state_.next_psn.since(first_psn)}, kind, is_read_part});
    start_ack_timeout(context_, qp_);
  }

  /// The payload of the packet with `psn` could not be read, so the run ends before that packet.
  [[gnu::noinline]] static void rewind_to_fault(Qp& qp, uint32_t request, Psn psn) {
    RequesterState& state = qp.requester;
    while (psn.since(qp.sends.at(request).first_psn) >= qp.sends.at(request).packets) ++request;
    qp.sends.at(request).cause = Cause::local_fault;
    state.next = request;
    state.next_psn = psn;
    if (psn - state.end_psn < 0) return;
    state.begun = request + 1;
    if (state.ack_request_end - psn > 0) state.ack_request_end = psn;
  }

  // Completions come in order, so an error waits until the requests before it have ended.
  [[gnu::noinline]] static Wait fail_in_order(Context& context, Qp& qp,
                                              const SendRequest& request) {
    if (qp.requester.next != qp.sends.head()) return Wait::acknowledgement;
    fail_requester(context, qp, request.cause);
    return Wait::state;
  }

  // A bind or an invalidation runs only at the head of the queue, so it has no effect if an earlier
  // request fails.
  [[gnu::noinline]] static Wait execute_locally(Context& context, Qp& qp, SendRequest& request) {
    if (qp.state != IBV_QPS_RTS) return Wait::state;
    if (qp.requester.next != qp.sends.head()) return Wait::fence;
    KeyTable& keys = context.keys();
    if (request.opcode == IBV_WR_BIND_MW) {
      request.cause = keys.bind(request.binding, qp.pd, qp.serial);
    } else if (!keys.invalidate(MemoryKey{request.extra}, qp.pd, qp.serial)) {
      request.cause = Cause::invalidate_key;
    }
    if (request.cause != Cause::none) return fail_in_order(context, qp, request);
    qp.requester.next = ++qp.requester.begun;
    complete_send(context, qp);
    return Wait::nothing;
  }

  Context& context_;
  Qp& qp_;
  RequesterState& state_;
  uint32_t tail_;
  /// The run resends packets that are known to be lost.
  bool fills_hole_;
};

}  // namespace

[[gnu::flatten]] void send_requests(Context& context, Qp& qp, uint32_t quota) {
  if (!qp.is_sending()) return;
  // Completions that waited for a neighbour may be due.
  if (qp.type == IBV_QPT_UD) complete_unreliable_sends(context, qp);
  const uint32_t room = context.batch().room();
  const Wait reason = Requester(context, qp, qp.sends.tail()).send(room - quota);
  context.count_wait(qp, reason);
  if (reason == Wait::port) context.scheduler().give_turn(qp);
  recovery::on_turn_end(context, qp, reason, context.batch().room() != room);
  notify_if_drained(context, qp);
}

}  // namespace uroce::roce
