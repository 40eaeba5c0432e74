#include "roce/transport/failure.h"

#include "roce/recovery/recovery.h"
#include "roce/transport/completions.h"
#include "roce/transport/response_sender.h"

namespace uroce::roce {

// In each of these the state changes first, as a program that sees the error may look at it.

[[gnu::noinline]] void enter_error(Context& context, Qp& qp, Cause cause) {
  qp.state = IBV_QPS_ERR;
  qp.cause = cause;
  qp.requester.close_run();
  qp.prediction = {};
  protect_pending_ack(context, qp);
  qp.responder.ack_pending = false;
  qp.responder.next_response = qp.responder.end_response;
  qp.responder.ack_delayed = false;
  context.scheduler().remove(qp);
  if (qp.rare && qp.rare->early_ack) context.scheduler().schedule_ack(qp);
  context.timers().cancel(qp);
  recovery::on_error(context, qp);
  release_withheld_before(context, qp, qp.responder.expected);
  flush_queues(context, qp);
  if (qp.srq != nullptr) context.events().qp_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

[[gnu::noinline]] void fail_requester(Context& context, Qp& qp, Cause cause) {
  qp.state = qp.is_reliable() ? IBV_QPS_ERR : IBV_QPS_SQE;
  qp.cause = cause;
  complete_failed_send(context, qp, cause);
  if (qp.is_reliable()) return enter_error(context, qp, cause);
  flush_queues(context, qp);
}

[[gnu::noinline]] void fail_responder(Context& context, Qp& qp, Cause cause) {
  qp.state = IBV_QPS_ERR;
  release_withheld_before(context, qp, qp.responder.expected);
  if (qp.responder.holds_receive && cause != Cause::xrc_srq) {
    complete_failed_receive(context, qp, cause);
  } else {
    context.events().qp_event(qp, info_of(cause).event);
  }
  enter_error(context, qp, cause);
}

void flush_queues(Context& context, Qp& qp) {
  while (!qp.sends.empty()) complete_failed_send(context, qp, Cause::flushed);
  RequesterState& requester = qp.requester;
  requester.next = requester.begun = qp.sends.head();
  requester.deadline = kNever;
  requester.unresolved_datagrams = 0;
  requester.waits_for_rnr = false;
  requester.waiting_for = Wait::state;
  if (qp.state != IBV_QPS_ERR) return;
  while (!qp.receives.empty()) complete_failed_receive(context, qp, Cause::flushed);
}

}  // namespace uroce::roce
