// What can go wrong on a reliable connection, and which errors each mishap excuses.
#include <algorithm>

#include "test/sim/reliable_end.h"

namespace uroce::sim {

bool ReliableEnd::explains(const Work& work, ibv_wc_status status) const {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
      // A bad request is refused promptly, unless the NAK can be lost.
      if (has_bad_request_ && run.lossless() && !has_alternate_path) return false;
      return run.harsh() || !peer->alive();
    case IBV_WC_REM_ACCESS_ERR:
      return work.target && work.target->revoked();
    case IBV_WC_LOC_PROT_ERR:
      return work.local.any_revoked();
    case IBV_WC_REM_OP_ERR:
      return peer->receive_excuse_ == IBV_WC_LOC_PROT_ERR;
    default:
      return false;
  }
}

void ReliableEnd::receive(const ibv_wc& wc, const Inbox& inbox, const Scatter& memory) {
  if (wc.status != IBV_WC_SUCCESS) {
    require(wc.status == receive_excuse_, describe(), ": the scenario does not explain receive ",
            test::describe(wc));
    return;
  }
  require(!expected_.empty(), "QP ", number, " received a message that was not sent");
  const Message& message = expected_.front();
  require(message.inbox == &inbox, "QP ", number, ": message ", arrived_,
          " took a receive from the wrong queue");
  require(message.matches(wc, memory.contents()), "QP ", number, ": message ", arrived_, " of ",
          message.length, " bytes arrived wrong, as opcode ", wc.opcode, " with ", wc.byte_len,
          " bytes and flags ", wc.wc_flags);
  memory.set_open(false);
  for (const Promise& promise : memory.promise(message.data)) promise.keep();
  message.written.keep();
  expected_.pop_front();
  ++arrived_;
}

void ReliableEnd::post_bad_request(Work work, ibv_wc_status status) {
  work.expected_error = status;
  has_bad_request_ = peer->may_die = true;
  submit(std::move(work));
  ring();
  signal_the_end();
}

bool ReliableEnd::post_bad_access() {
  if (!has_room()) return false;
  const ibv_wr_opcode opcode = run.dice.pick({IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ});
  Work work = begin(opcode, std::max(1U, draw_length()));
  work.local = node.memory.scatter(work.length, config.cap.max_send_sge);
  Memory& theirs = peer->node.memory;
  test::Remote& remote = work.request.remote;
  const auto aim_at = [&](const BlockPtr& block, const char* mishap) {
    run.count(mishap);
    work.target = block;
    remote = block->remote(0);
  };
  const uint32_t roll = run.dice.below(4);
  if (closed_window_) {
    aim_at(closed_window_, "mishap: closed window");
  } else if (roll == 0) {
    aim_at(theirs.target(work.length), "mishap: wrong key");
    remote.key ^= run.dice.between(1, 255);
  } else if (roll == 1) {
    aim_at(theirs.block({work.length}), "mishap: out of bounds");
    const bool overruns = run.dice.one_in(2);
    remote.address += overruns ? 1 : -1;
    // A long READ is asked for in parts, and those before the end of the region are answered.
    if (overruns && opcode == IBV_WR_RDMA_READ && work.length > run.scenario.mtu_bytes()) {
      Data shifted = work.target->contents();
      std::ranges::rotate(shifted, shifted.begin() + 1);
      work.promises = work.local.promise(shifted);
    }
  } else if (roll == 2) {
    const int right = opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    aim_at(theirs.block({.size = work.length, .access = test::kFullAccess & ~right}),
           "mishap: no right");
  } else {
    ibv_pd* other = test::must(uroce_alloc_pd(peer->node.host.context));
    aim_at(theirs.block({work.length}, other), "mishap: other PD");
  }
  post_bad_request(std::move(work), IBV_WC_REM_ACCESS_ERR);
  return true;
}

bool ReliableEnd::post_oversized_send() {
  if (!has_room() || peer->inboxes().front()->srq() != nullptr) return false;
  run.count("mishap: receive too short");
  Work work = begin(IBV_WR_SEND, std::max(1U, draw_length()));
  load(work);
  peer->inboxes().front()->request(run.dice.one_in(2) ? work.length - 1
                                                      : run.dice.below(work.length));
  peer->receive_excuse_ = IBV_WC_LOC_LEN_ERR;
  post_bad_request(std::move(work), IBV_WC_REM_INV_REQ_ERR);
  return true;
}

bool ReliableEnd::revoke_target() {
  if (outstanding().empty()) return false;
  const BlockPtr block = outstanding()[run.dice.index(outstanding().size())].target;
  if (!block || block->window_closing) return false;
  run.count(block->window() != nullptr ? "mishap: window revoked" : "mishap: target revoked");
  block->revoke();
  if (target_ == block) target_.reset();
  peer->may_die = true;
  peer->receive_excuse_ = IBV_WC_LOC_ACCESS_ERR;
  return true;
}

bool ReliableEnd::revoke_local() {
  if (outstanding().empty()) return false;
  const auto& blocks = outstanding()[run.dice.index(outstanding().size())].local.blocks;
  if (blocks.empty()) return false;
  run.count("mishap: local memory revoked");
  blocks[run.dice.index(blocks.size())]->revoke();
  return true;
}

bool ReliableEnd::revoke_receive() {
  if (config.type != IBV_QPT_RC || config.srq != nullptr || !inboxes().front()->revoke_one()) {
    return false;
  }
  run.count("mishap: receive revoked");
  may_die = true;
  receive_excuse_ = IBV_WC_LOC_PROT_ERR;
  return true;
}

}  // namespace uroce::sim
