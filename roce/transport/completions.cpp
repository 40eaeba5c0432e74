#include "roce/transport/completions.h"

namespace uroce::roce {
namespace {

void push_failure(Context& context, Qp& qp, CompletionQueue& cq, uint64_t id, ibv_wc_opcode opcode,
                  Cause cause) {
  push_completion(context, qp, cq, [&](Completion& entry) {
    entry.wc.wr_id = id;
    entry.wc.status = info_of(cause).status;
    entry.wc.opcode = opcode;
    entry.wc.vendor_err = static_cast<uint32_t>(cause);
  });
}

}  // namespace

void report_overrun(Context& context, Qp& qp, CompletionQueue& cq) {
  context.count(Counter::cq_overruns);
  if (cq.ignores_overrun) return;
  if (const std::lock_guard held(cq.engines_lock); !std::exchange(cq.overrun, true))
    context.events().cq_overran(cq);
  qp.overran = true;
  context.scheduler().ring_doorbell(qp);
}

void complete_failed_send(Context& context, Qp& qp, Cause cause) {
  const SendRequest& request = qp.sends.front();
  const auto opcode = static_cast<ibv_wc_opcode>(request.kind().completion);
  const uint64_t id = request.id;
  qp.sends.pop();
  context.count(cause == Cause::flushed ? Counter::req_cqe_flush_error : Counter::req_cqe_error);
  push_failure(context, qp, *qp.send_cq, id, opcode, cause);
}

SharedReceiveQueue* srq_of(Context& context, const Qp& qp) {
  if (qp.type != IBV_QPT_XRC_RECV) return qp.srq;
  if (!qp.rare) return nullptr;
  SharedReceiveQueue* srq = context.resources().xrc_srqs.find(qp.rare->xrc_srq);
  return srq != nullptr && srq->serial == qp.rare->xrc_srq_serial ? srq : nullptr;
}

const ReceiveRequest* take_shared_receive(Context& context, Qp& qp, SharedReceiveQueue& srq, uint32_t length) {
  const std::lock_guard held(srq.engines_lock);
  const ReceiveRequest* shared = next_receive(srq.queue, length);
  if (shared == nullptr) return nullptr;
  const uint32_t slot = qp.receives.tail();
  ReceiveRequest& own = qp.receives.at(slot);
  shared->copy_to(own);
  srq.queue.pop();
  qp.receives.publish(slot + 1);
  if (srq.limit != 0 && srq.queue.size() < srq.limit) [[unlikely]] {
    srq.limit = 0;
    context.events().srq_limit_reached(srq);
  }
  return &own;
}

void complete_failed_receive(Context& context, Qp& qp, Cause cause) {
  const uint64_t id = qp.receives.front().id;
  qp.receives.pop();
  qp.responder.holds_receive = false;
  const SharedReceiveQueue* srq = srq_of(context, qp);
  // A destroyed XRC SRQ takes its receives with it.
  if (qp.receive_cq == nullptr && srq == nullptr) return;
  context.count(cause == Cause::flushed ? Counter::resp_cqe_flush_error : Counter::resp_cqe_error);
  push_failure(context, qp, qp.receive_cq != nullptr ? *qp.receive_cq : *srq->cq, id, IBV_WC_RECV, cause);
}

}  // namespace uroce::roce
