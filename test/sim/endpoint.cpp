#include "test/sim/endpoint.h"

#include <algorithm>

namespace uroce::sim {
namespace {

using test::must;

test::QpConfig completing_on(test::QpConfig config, ibv_cq* cq) {
  config.send_cq = config.recv_cq = cq;
  return config;
}

}  // namespace

Endpoint::Endpoint(Run& its_run, Node& its_node, const test::QpConfig& settings, ibv_qp* reused)
    : run(its_run),
      node(its_node),
      config(completing_on(settings, node.cq)),
      qp(reused != nullptr ? reused : test::create_qp(node.host, config)),
      number(qp->qp_num) {
  node.route(number, *this);
  if (config.type == IBV_QPT_XRC_RECV) {
    inboxes_ = node.xrc_inboxes();
  } else if (config.type == IBV_QPT_RC && config.srq != nullptr) {
    inboxes_ = {&node.shared_inbox()};
  } else if (config.type != IBV_QPT_XRC_SEND) {
    const Inbox::Queue queue{qp, config.srq, config.cap.max_recv_wr, config.cap.max_recv_sge};
    inboxes_ = {&own_inbox_.emplace(run, node.memory, queue)};
  }
}

Work Endpoint::new_work(ibv_wr_opcode opcode, uint32_t length) {
  Work work{.request = {.id = ++run.last_id, .opcode = opcode}, .length = length};
  if (run.dice.one_in(3)) work.request.flags = 0;
  work.request.immediate = run.dice.word();
  return work;
}

Data Endpoint::load(Work& work) {
  if (work.length == 0 || work.length > config.cap.max_inline_data || run.dice.one_in(2)) {
    work.local = node.memory.scatter(work.length, config.cap.max_send_sge);
    return work.local.predicted();
  }
  run.count("inline");
  work.request.flags |= IBV_SEND_INLINE;
  work.copied = test::pattern(work.length, run.dice.next());
  work.request.sges = {{reinterpret_cast<uintptr_t>(work.copied.data()), work.length, 0}};
  return work.copied;
}

void Endpoint::submit(Work work) {
  test::Request& request = work.request;
  if (request.sges.empty()) request.sges = work.local.sges();
  // Only a completion frees the slots of the unsignalled requests before it.
  if (sent_.size() + 1 == config.cap.max_send_wr) request.flags |= IBV_SEND_SIGNALED;
  work.held = paused_;
  run.trace("QP ", number, " posts ", request.id, ": ", facts_of(request.opcode).name, " of ",
            work.length, " bytes, flags ", request.flags);
  sent_.push_back(std::move(work));
  ++unposted_;
}

void Endpoint::ring() {
  std::vector<Work*> batch;
  for (; unposted_ > 0; --unposted_) batch.push_back(&sent_[sent_.size() - unposted_]);
  post_all(qp, config.send_ops != 0, batch);
  if (!config.signal_all) return;
  for (Work* work : batch) work->request.flags |= IBV_SEND_SIGNALED;
}

void Endpoint::signal_the_end() {
  if (sent_.empty() || sent_.back().signalled()) return;
  Work last = marker();
  last.request.flags |= IBV_SEND_SIGNALED;
  submit(std::move(last));
  ring();
}

void Endpoint::complete(const ibv_wc& wc) {
  if (run.tracing) run.trace("QP ", number, " completes ", test::describe(wc));
  if (wc.status != IBV_WC_SUCCESS) {
    run.count(text("completion status ", wc.status));
    failed_ = true;
  }
  if ((wc.wr_id & kReceiveBit) != 0) {
    complete_receive(wc);
  } else {
    complete_send(wc);
  }
}

void Endpoint::complete_send(const ibv_wc& wc) {
  const auto complain_unless = [&](bool holds, const char* complaint) {
    if (!holds) require(false, describe(), ": ", test::describe(wc), " ", complaint);
  };
  while (!sent_.empty() && sent_.front().request.id < wc.wr_id) {
    complain_unless(!sent_.front().signalled() && !flushing_, "overtook an earlier request");
    succeed();
  }
  complain_unless(!sent_.empty() && sent_.front().request.id == wc.wr_id, "is not outstanding");
  Work& work = sent_.front();
  if (flushing_) {
    complain_unless(wc.status == IBV_WC_WR_FLUSH_ERR, "follows an error but is no flush");
  } else if (wc.status != IBV_WC_SUCCESS) {
    complain_unless(wc.status == work.expected_error ||
                        (wc.status == IBV_WC_WR_FLUSH_ERR && may_die) || explains(work, wc.status),
                    "is an error that the scenario does not explain");
  } else {
    complain_unless(work.signalled(), "was not signalled");
    complain_unless(wc.opcode == facts_of(work.request.opcode).completion, "has the wrong opcode");
    complain_unless(wc.opcode != IBV_WC_RDMA_READ || wc.byte_len == work.length,
                    "has the wrong length");
    return succeed();
  }
  flushing_ = true;
  paused_ = false;
  abandoned_.push_back(std::move(work));
  sent_.pop_front();
}

void Endpoint::succeed() {
  const Work& work = sent_.front();
  require(!work.expected_error, "QP ", number, ": the bad request ", work.request.id, " succeeded");
  require(!work.held, "QP ", number, ": request ", work.request.id, " ran in SQD");
  run.count(facts_of(work.request.opcode).name);
  for (const Promise& promise : work.promises) promise.keep();
  if (work.on_success) work.on_success();
  sent_.pop_front();
}

void Endpoint::complete_receive(const ibv_wc& wc) {
  const auto inbox = std::ranges::find_if(inboxes_, [&](Inbox* it) { return it->holds(wc.wr_id); });
  require(inbox != inboxes_.end(), "QP ", number, ": receive ", wc.wr_id & ~kReceiveBit,
          " is not outstanding");
  const Scatter memory = (*inbox)->take(wc.wr_id);
  if (wc.status != IBV_WC_WR_FLUSH_ERR) return receive(wc, **inbox, memory);
  require(test::state_of(qp) == IBV_QPS_ERR, "QP ", number, " flushed a receive outside ERR");
}

void Endpoint::notify(ibv_event_type event) {
  run.count(text("event ", event));
  if (event == IBV_EVENT_SQ_DRAINED) {
    drained_event_ = true;
  } else if (event == IBV_EVENT_QP_LAST_WQE_REACHED) {
    require(!alive(), "QP ", number, " reached its last receive outside ERR");
  } else if (event != IBV_EVENT_PATH_MIG) {
    require(may_die, describe(), ": the scenario does not explain event ", event);
    failed_ = true;
  }
}

// A move may lose the race with an error, and only with that.
bool Endpoint::try_move(test::Transition move) const {
  if (move.apply(qp) == 0) return true;
  const std::string reason = uroce_last_error();
  const ibv_qp_state state = test::state_of(qp);
  require(state == IBV_QPS_ERR || state == IBV_QPS_SQE, describe(), ": ", reason);
  return false;
}

bool Endpoint::tend() {
  if (vanished_) return false;
  bool busy = false;
  for (Inbox* inbox : inboxes_) busy |= inbox->post_requested();
  if (paused_ && !alive()) paused_ = false;
  if (!paused_ || !drained_event_) return busy;
  if (run.dice.one_in(4)) {
    node.drain_all();
    paused_ = false;
    if (try_move({.attr = {.qp_state = IBV_QPS_RTS}})) {
      for (Work& work : sent_) work.held = false;
    }
  }
  return true;
}

void Endpoint::fidget() {
  if (failed_ || paused_ || sent_.empty()) return;
  if (run.dice.one_in(100)) {
    drained_event_ = false;
    paused_ = try_move({.attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                        .mask = IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY});
    run.trace("QP ", number, " moves to SQD");
  } else if (run.dice.one_in(200) && test::state_of(qp) == IBV_QPS_RTS) {
    run.count("rate limit");
    ibv_qp_rate_limit_attr kilobits{.rate_limit = run.dice.pick({0U, 100'000U, 2'000'000U})};
    must(ibv_modify_qp_rate_limit(qp, &kilobits));
  }
}

void Endpoint::move_to_error() {
  if (vanished_) return;
  run.trace("QP ", number, " moves to ERR");
  may_die = failed_ = true;
  test::move_to(qp, IBV_QPS_ERR);
}

void Endpoint::reset() {
  // Whether RESET takes a QP's entries out of its CQs is up to the device.
  node.drain_all();
  test::move_to(qp, IBV_QPS_RESET);
  vanish();
}

void Endpoint::destroy() {
  if (qp == nullptr) return;
  // Entries that went with the QP would leave a shared queue's count in doubt.
  if (!own_inbox_) node.drain();
  must(uroce_destroy_qp(std::exchange(qp, nullptr)));
  vanish();
}

void Endpoint::vanish() {
  run.trace("QP ", number, " is reset or destroyed");
  node.forget(number);
  std::ranges::move(sent_, std::back_inserter(abandoned_));
  sent_.clear();
  vanished_ = failed_ = true;
  paused_ = false;
}

bool Endpoint::flushed() const {
  return vanished_ ||
         (drained() && (!own_inbox_ || own_inbox_->srq() != nullptr || own_inbox_->posted() == 0));
}

bool Endpoint::alive() const { return !vanished_ && test::state_of(qp) != IBV_QPS_ERR; }

std::string Endpoint::describe() const {
  if (vanished_) return text("QP ", number, " (gone)");
  const uroce_qp_status status = test::status_of(qp);
  return text("QP ", number, " (type ", config.type, ", state ", test::state_of(qp), ", ",
              sent_.size(), " requests, timeout ", config.timeout, ", ", config.retry_cnt,
              " retries, waiting for ", status.waiting_for, paused_ ? ", paused" : "",
              ", last error: ", uroce_vendor_err_str(status.vendor_err), ")");
}

}  // namespace uroce::sim
