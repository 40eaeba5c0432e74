#include "test/sim/node.h"

#include <fcntl.h>
#include <poll.h>

#include "test/sim/endpoint.h"

namespace uroce::sim {
namespace {

using test::must;

/// More than all the queues of a host hold.
constexpr uint32_t kCqEntries = 1024;
/// A QP that is destroyed in mid-message takes a receive with it, so leave some to spare.
constexpr uint32_t kSrqDepth = 24;

}  // namespace

Node::Node(Run& run, const test::HostConfig& config)
    : host(run.world.add_host(config)), memory(run, host.pd), run_(run) {
  if (run.dice.one_in(4)) {
    channel_ = must(uroce_create_comp_channel(host.context));
    must(fcntl(channel_->fd, F_SETFL, O_NONBLOCK));
  }
  ibv_cq_init_attr_ex attr{.cqe = kCqEntries,
                           .channel = channel_,
                           .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM |
                                       IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_SRC_QP |
                                       IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  if (run.dice.one_in(2)) {
    cq = must(uroce_create_cq(host.context, kCqEntries, nullptr, channel_, 0));
  } else {
    extended_cq_ = must(ibv_create_cq_ex(host.context, &attr));
    cq = ibv_cq_ex_to_cq(extended_cq_);
  }
  if (channel_ != nullptr) arm();
}

std::optional<ibv_wc> Node::poll_extended() {
  ibv_cq_ex* from = extended_cq_;
  ibv_poll_cq_attr attr{};
  const int result = ibv_start_poll(from, &attr);
  if (result == ENOENT) return std::nullopt;
  must(result);
  ibv_wc wc{.wr_id = from->wr_id, .status = from->status};
  wc.vendor_err = ibv_wc_read_vendor_err(from);
  wc.qp_num = ibv_wc_read_qp_num(from);
  if (wc.status == IBV_WC_SUCCESS) {
    wc.opcode = ibv_wc_read_opcode(from);
    wc.byte_len = ibv_wc_read_byte_len(from);
    wc.wc_flags = ibv_wc_read_wc_flags(from);
    wc.imm_data = ibv_wc_read_imm_data(from);
    wc.src_qp = ibv_wc_read_src_qp(from);
  }
  ibv_end_poll(from);
  return wc;
}

Endpoint& Node::endpoint_of(uint32_t qp_num) {
  require(endpoints_.contains(qp_num), "news came of QP ", qp_num, ", which is gone");
  return *endpoints_[qp_num];
}

bool Node::take_completions() {
  bool any = false;
  while (const auto wc = extended_cq_ != nullptr ? poll_extended() : host.poll(cq)) {
    event_due_ |= channel_ != nullptr && (!solicited_only_ || wc->status != IBV_WC_SUCCESS);
    endpoint_of(wc->qp_num).complete(*wc);
    any = true;
  }
  return any;
}

void Node::arm() {
  event_due_ = false;
  solicited_only_ = run_.dice.one_in(10);
  must(ibv_req_notify_cq(cq, solicited_only_ ? 1 : 0));
}

void Node::take_completion_event() {
  run_.count("completion event");
  ibv_cq* fired = nullptr;
  void* cq_context = nullptr;
  require(uroce_get_cq_event(channel_, &fired, &cq_context) == 0,
          "an armed CQ got an entry and gave no event");
  require(fired == cq, "the event names another CQ");
  uroce_ack_cq_events(cq, 1);
  require(uroce_get_cq_event(channel_, &fired, &cq_context) != 0, "one arming gave two events");
}

bool Node::drain() {
  bool any = take_completions();
  if (event_due_) {
    take_completion_event();
    // Only an entry that comes after the arming causes an event.
    take_completions();
    arm();
  }
  while (const auto event = host.poll_event()) {
    const ibv_event_type type = event->event_type;
    if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR) continue;
    if (type == IBV_EVENT_SRQ_LIMIT_REACHED) {
      run_.count("SRQ limit reached");
      require(std::exchange(srq_armed_, false), "an SRQ that was not armed reached its limit");
      continue;
    }
    require(type != IBV_EVENT_CQ_ERR &&
                (type <= IBV_EVENT_PATH_MIG_ERR || type == IBV_EVENT_QP_LAST_WQE_REACHED),
            "event ", type, " came");
    endpoint_of(event->element.qp->qp_num).notify(type);
    any = true;
  }
  // Asking for events has moved the engine.
  return take_completions() || any;
}

void Node::drain_all() {
  pollfd events{.fd = host.context->async_fd, .events = POLLIN};
  drain();
  while (poll(&events, 1, 0) > 0) drain();
}

void Node::resize_cq() {
  run_.count("CQ resized");
  must(uroce_resize_cq(cq, static_cast<int>(run_.dice.between(kCqEntries, 2 * kCqEntries))));
}

void Node::modify_srq() {
  if (!shared_inbox_) return;
  run_.count("SRQ resized");
  drain_all();
  ibv_srq_attr attr{};
  must(uroce_query_srq(shared_inbox_->srq(), &attr));
  require((attr.srq_limit != 0) == srq_armed_, "the SRQ's limit and its events disagree");
  attr.max_wr = run_.dice.between(kSrqDepth, 3 * kSrqDepth);
  attr.srq_limit = run_.dice.between(1, kSrqDepth);
  must(uroce_modify_srq(shared_inbox_->srq(), &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
  srq_armed_ = true;
}

Inbox& Node::shared_inbox() {
  if (shared_inbox_) return *shared_inbox_;
  return shared_inbox_.emplace(
      run_, memory,
      Inbox::Queue{nullptr, host.create_srq(kSrqDepth, kMaxSges), kSrqDepth, kMaxSges});
}

std::vector<Inbox*> Node::xrc_inboxes() {
  while (xrc_inboxes_.size() < 2) {
    ibv_srq* srq = host.create_xrc_srq(kSrqDepth, kMaxSges, cq);
    xrc_inboxes_.emplace_back(run_, memory, Inbox::Queue{nullptr, srq, kSrqDepth, kMaxSges});
  }
  return {&xrc_inboxes_.front(), &xrc_inboxes_.back()};
}

}  // namespace uroce::sim
