#include "roce/transport/failure.h"

#include "roce/transport/completions.h"
#include "roce/transport/congestion.h"

namespace uroce::roce {

// In each of these the state changes first, as a program that sees the error may look at it.

void enter_error(Engine& engine, Qp& qp, Cause cause) {
  qp.state = IBV_QPS_ERR;
  qp.cause = cause;
  qp.responder.answer_due = false;
  qp.responder.next_reply = qp.responder.end_reply;
  Scheduler::forget(qp);
  settle(engine, qp);
  if (qp.trouble) {
    qp.trouble->repair.replies.clear();
    qp.trouble->gap.requests.clear();
  }
  flush_queues(engine, qp);
  if (qp.srq != nullptr) engine.events().qp_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void fail_requester(Engine& engine, Qp& qp, Cause cause) {
  qp.state = qp.is_reliable() ? IBV_QPS_ERR : IBV_QPS_SQE;
  qp.cause = cause;
  complete_failed_send(engine, qp, cause);
  if (qp.is_reliable()) return enter_error(engine, qp, cause);
  flush_queues(engine, qp);
}

void fail_responder(Engine& engine, Qp& qp, Cause cause) {
  qp.state = IBV_QPS_ERR;
  if (qp.responder.holds_receive && cause != Cause::xrc_srq) {
    complete_failed_receive(engine, qp, cause);
  } else {
    engine.events().qp_event(qp, info_of(cause).event);
  }
  enter_error(engine, qp, cause);
}

void flush_queues(Engine& engine, Qp& qp) {
  while (!qp.sends.empty()) complete_failed_send(engine, qp, Cause::flushed);
  RequesterState& requester = qp.requester;
  requester.next = requester.begun = qp.sends.head();
  requester.deadline = requester.probe_at = kNever;
  requester.waits_for_rnr = false;
  requester.waiting_for = Wait::state;
  if (qp.state != IBV_QPS_ERR) return;
  while (!qp.receives.empty()) complete_failed_receive(engine, qp, Cause::flushed);
}

}  // namespace uroce::roce
