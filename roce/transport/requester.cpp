// A turn is a series of runs. A run is the consecutive packets that one check of the window, the
// rate and the route allows. Its packets are sealed together, and recovery hears of them together.
//
// A run that ends only for lack of requests stays open. Later posts extend it without being
// admitted anew, until an ACK is due. So posting singly costs little more than posting a list.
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
      state_.close_run();
      const uint32_t quota = context_.batch().room() - room_to_leave;
      if (quota == 0) return Wait::port;
      if (const Wait reason = step(quota, UINT32_MAX); reason != Wait::nothing) return reason;
    }
    return state_.next == qp_.sends.head() ? Wait::nothing : Wait::acknowledgement;
  }

  /// Adds the posted requests to the open run. False if the run cannot go on, and nothing was done.
  bool extend_run(uint32_t quota) {
    if (seldom(state_.next == tail_) || seldom(!recovery::may_extend_run(context_, qp_)) ||
        seldom(!context_.link_has_room(qp_)) || seldom(!context_.is_resolved(qp_))) {
      return false;
    }
    // An open run holds no resend, so the new packets start at end_psn.
    const Psn asked_up_to = state_.ack_request_end;
    add_request_packets(context_, qp_, tail_, std::min<uint32_t>(quota, state_.unasked_left));
    if (seldom(state_.next != tail_) || seldom(state_.ack_request_end != asked_up_to)) {
      end_extended_run(context_, qp_, tail_, quota);
    } else if (const uint8_t* faulted = context_.batch().seal(qp_.sent)) [[unlikely]] {
      end_run_at_fault(context_, qp_, false, state_.end_psn, faulted);
      take_turn(context_, qp_, 0, true);
    } else {
      const PsnRange psns{state_.end_psn, state_.next_psn.since(state_.end_psn)};
      state_.unasked_left -= psns.count;
      state_.end_psn = state_.next_psn;
      recovery::on_run_extended(context_, qp_, psns);
    }
    return true;
  }

  /// Sends runs of up to `quota` packets in all. `has_sent` if the turn began with an extension.
  [[gnu::noinline, gnu::flatten]] static void take_turn(Context& context, Qp& qp, uint32_t quota,
                                                        bool has_sent) {
    if (!qp.is_sending()) return;
    // Completions that waited for a neighbour may be due.
    if (qp.type == IBV_QPT_UD) complete_unreliable_sends(context, qp);
    const uint32_t room = context.batch().room();
    const Wait reason = Requester(context, qp, qp.sends.tail()).send(room - quota);
    context.count_wait(qp, reason);
    if (reason == Wait::port) context.scheduler().give_turn(qp);
    recovery::on_turn_end(context, qp, reason, has_sent || context.batch().room() != room);
    notify_if_drained(context, qp);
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
    if (request.opcode == IBV_WR_RDMA_READ && request.length > qp_.attributes.path_mtu) {
      return send_read_part(*this, request, std::min(most_responses, allowance.psns));
    }
    const Psn first_psn = state_.next_psn;
    const uint64_t bytes_before = qp_.sent.bytes;
    const Wait reason = add_request_packets(context_, qp_, tail_,
                                            qp_.is_paced ? 1 : std::min(quota, allowance.psns));
    if (state_.next_psn == first_psn) return reason;
    end_run(first_psn, allowance.most_unasked);
    charge_pacer(bytes_before);
    return Wait::nothing;
  }

  [[gnu::noinline, gnu::flatten]] static void end_extended_run(Context& context, Qp& qp,
                                                               uint32_t tail, uint32_t quota) {
    const RequesterState& state = qp.requester;
    const uint32_t sent = state.next_psn.since(state.end_psn);
    if (sent != 0) Requester(context, qp, tail).end_run(state.end_psn, state.unasked_left);
    take_turn(context, qp, quota - sent, sent != 0);
  }

  /// Seals and reports the run. Its last packet asks for an ACK, even if no completion is wanted,
  /// in three cases: in a resend; when more than `most_unasked` packets have not asked; and before
  /// any wait, because a timer would otherwise expire on packets that did arrive.
  void end_run(Psn first_psn, uint32_t most_unasked) {
    int32_t left = 0;
    if (qp_.is_reliable()) {
      left = state_.next == tail_ && state_.has_passed(state_.end_psn) ? unasked_left(most_unasked)
                                                                       : -1;
      if (left < 0) ask_for_ack(context_, qp_);
    }
    if (const uint8_t* faulted = context_.batch().seal(qp_.sent)) [[unlikely]] {
      return end_run_at_fault(context_, qp_, fills_hole_, first_psn, faulted);
    }
    report_run(first_psn, false);
    // The window was checked before this run, so the run's own packets count against
    // `most_unasked`.
    left = std::min<int32_t>(left, most_unasked - state_.next_psn.since(first_psn));
    state_.unasked_left = std::max(left, 0);
  }

  /// How many more PSNs may go without AckReq before the window, the send queue or the credits run
  /// low. It is negative if one of them has.
  [[nodiscard]] int32_t unasked_left(uint32_t most_unasked) const {
    const auto left =
        std::min<int32_t>(most_unasked - state_.next_psn.since(state_.ack_request_end),
                          (qp_.sends.depth() - 1) / 2 - (tail_ - qp_.sends.head()));
    // A peer that only takes WRITEs has no credits to give, and none are needed.
    if (!state_.credits_known || state_.receives_used == 0) return left;
    return std::min<int32_t>(left, state_.receives_promised - state_.receives_used - 1);
  }

  /// The responses to a READ count against the window, so a long one is asked for in parts.
  [[gnu::noinline]] static Wait send_read_part(Requester requester, SendRequest& request,
                                               uint32_t wanted) {
    Context& context = requester.context_;
    Qp& qp = requester.qp_;
    const Wait reason = begin_request(context, qp, request);
    if (reason != Wait::nothing || request.cause != Cause::none) return reason;
    const recovery::ReadPart part =
        recovery::plan_read_part(context, qp, request, wanted, requester.fills_hole_);
    if (part.psns == 0) return part.obstacle;
    const Psn first_psn = qp.requester.next_psn;
    const uint64_t bytes_before = qp.sent.bytes;
    add_read_or_atomic(context, qp, request, part);
    requester.report_run(first_psn, true);
    requester.charge_pacer(bytes_before);
    return Wait::nothing;
  }

  void charge_pacer(uint64_t bytes_before) {
    if (qp_.is_paced) recovery::charge_pacer(context_, qp_, qp_.sent.bytes - bytes_before);
  }

  void report_run(Psn first_psn, bool is_read_part) {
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

  /// The payload behind the BTH at `faulted` could not be read, so the run ends before that packet.
  [[gnu::noinline, gnu::cold]] static void end_run_at_fault(Context& context, Qp& qp,
                                                            bool fills_hole, Psn first_psn,
                                                            const uint8_t* faulted) {
    const Psn psn = load<wire::Bth>(faulted).psn();
    RequesterState& state = qp.requester;
    const uint32_t request = recovery::request_with(qp, psn);
    qp.sends.at(request).cause = Cause::local_fault;
    state.next = request;
    state.next_psn = psn;
    if (psn - state.end_psn >= 0) {
      state.begun = request + 1;
      if (state.ack_request_end - psn > 0) state.ack_request_end = psn;
    }
    state.close_run();
    if (psn == first_psn) return;
    // The packet that asked for the run's ACK has been cut off.
    if (qp.is_reliable()) context.batch().set_ack_request_and_reseal(qp.path, psn.previous());
    Requester(context, qp, state.next, fills_hole).report_run(first_psn, false);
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

void send_requests(Context& context, Qp& qp, uint32_t quota) {
  if (qp.requester.unasked_left == 0 || seldom(quota == 0) ||
      !Requester(context, qp, qp.sends.tail()).extend_run(quota)) {
    Requester::take_turn(context, qp, quota, false);
  }
}

}  // namespace uroce::roce
