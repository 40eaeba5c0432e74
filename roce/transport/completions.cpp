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

/// Null if the SRQ has been destroyed: it takes its receives with it.
CompletionQueue* xrc_cq_of(Context& context, uint32_t srq_number, Serial serial) {
  const SharedReceiveQueue* srq = context.resources().xrc_srqs.find(srq_number);
  return srq != nullptr && srq->serial == serial ? srq->cq : nullptr;
}

}  // namespace

void report_overrun(Context& context, Qp& qp, CompletionQueue& cq) {
  context.count(Counter::cq_overruns);
  if (cq.ignores_overrun) return;
  if (const std::lock_guard held(cq.engines_lock); cq.mark_overrun())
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

[[gnu::noinline]] const ReceiveRequest* take_shared_receive(Context& context, Qp& qp,
                                                            SharedReceiveQueue& srq,
                                                            uint32_t length) {
  const std::lock_guard held(srq.engines_lock);
  const ReceiveRequest* shared = next_receive(srq.queue, length);
  if (shared == nullptr) return nullptr;
  const uint32_t slot = qp.receives.tail();
  ReceiveRequest& own = qp.receives.at(slot);
  shared->copy_to(own);
  qp.receives.publish(slot + 1);
  pop_shared_receive(context, srq);
  return &own;
}

[[gnu::noinline]] bool withhold_completion(Context& context, Qp& qp, const wire::Packet& packet,
                                           ReceivedMessage message) try {
  RareState* rare = qp.make_rare();
  if (rare == nullptr) return false;
  Completion entry{.wc = {.qp_num = value_of(qp.number)}};
  describe_receive(entry, qp, packet, message);
  rare->withheld.push_back(
      {entry, packet.bth.psn(), packet.bth.ack_request(), rare->xrc_srq, rare->xrc_srq_serial});
  return qp.responder.withholds_completions = true;
} catch (const std::bad_alloc&) {
  release_withheld_before(context, qp, qp.responder.expected);
  return false;
}

[[gnu::noinline]] void push_withheld_before(Context& context, Qp& qp, Psn end) {
  std::vector<WithheldCompletion>& withheld = qp.rare->withheld;
  auto next = withheld.begin();
  for (; next != withheld.end() && (!next->asks_for_ack || end - next->psn > 0); ++next) {
    CompletionQueue* cq = qp.receive_cq;
    if (cq == nullptr) cq = xrc_cq_of(context, next->xrc_srq, next->xrc_srq_serial);
    if (cq == nullptr) continue;
    push_completion(context, qp, *cq, [&](Completion& entry) {
      entry.wc = next->completion.wc;
      entry.vlan = next->completion.vlan;
      entry.solicited = next->completion.solicited;
    });
  }
  withheld.erase(withheld.begin(), next);
  qp.responder.withholds_completions = !withheld.empty();
}

void complete_failed_receive(Context& context, Qp& qp, Cause cause) {
  const uint64_t id = release_receive(qp, qp.receives.front());
  CompletionQueue* cq = qp.receive_cq;
  if (cq == nullptr) cq = xrc_cq_of(context, qp.rare->xrc_srq, qp.rare->xrc_srq_serial);
  if (cq == nullptr) return;
  context.count(cause == Cause::flushed ? Counter::resp_cqe_flush_error : Counter::resp_cqe_error);
  push_failure(context, qp, *cq, id, IBV_WC_RECV, cause);
}

}  // namespace uroce::roce
