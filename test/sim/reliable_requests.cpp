// The good requests of a reliable connection, and what each must bring about.
#include <algorithm>

#include "test/sim/reliable_end.h"

namespace uroce::sim {
namespace {

constexpr uint32_t kWord = sizeof(uint64_t);

Data bytes_of(uint64_t word) {
  Data bytes(kWord);
  store(bytes.data(), word);
  return bytes;
}

}  // namespace

bool ReliableEnd::post_some(uint32_t& budget) {
  if (budget == 0 || !has_room()) return false;
  close_unused_window();
  for (uint32_t batch = run.dice.pick({0, 1, 1, 2, 5, 32}); batch > 0; --batch) {
    if (budget == 0 || !has_room()) break;
    submit(draw_request());
    --budget;
  }
  ring();
  if (budget == 0) signal_the_end();
  return true;
}

Work ReliableEnd::draw_request() {
  Dice& dice = run.dice;
  const bool extended = config.send_ops != 0;
  const uint32_t roll = dice.below(20);
  if (roll < 5) return send(dice.pick({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM}));
  if (roll < 9) return read();
  if (roll < 12) return atomic(dice.pick({IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD}));
  if (roll == 12 && extended) return atomic_write();
  if (roll == 13 && extended) return flush();
  if (roll == 14 && config.type == IBV_QPT_RC) return bind();
  return write(dice.pick({IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM}));
}

Work ReliableEnd::begin(ibv_wr_opcode opcode, uint32_t length) {
  Work work = new_work(opcode, length);
  if (run.dice.one_in(16)) work.request.flags |= IBV_SEND_FENCE;
  if (config.type == IBV_QPT_XRC_SEND) {
    work.request.srq_num = test::number_of(peer->inboxes()[run.dice.below(2)]->srq());
  }
  return work;
}

Work ReliableEnd::marker() { return begin(IBV_WR_RDMA_WRITE, 0); }

// Behind a fence, a request may send what the READ before it is still fetching.
Data ReliableEnd::load_or_forward(Work& work) {
  if (outstanding().empty() || outstanding().back().request.opcode != IBV_WR_RDMA_READ ||
      outstanding().back().local.any_revoked() || !run.dice.one_in(3)) {
    return load(work);
  }
  run.count("fenced forward of a READ");
  work.local = outstanding().back().local;
  work.length = outstanding().back().length;
  work.request.flags |= IBV_SEND_FENCE;
  return work.local.predicted();
}

uint32_t ReliableEnd::aim(Work& work, uint32_t alignment) {
  Dice& dice = run.dice;
  if (work.length == 0 && dice.one_in(2)) return 0;
  const bool fits = target_ && target_->size() >= work.length;
  const bool window = fits && target_->window() != nullptr;
  if (window && work.request.opcode != kFlushOpcode) {
    run.count("access through a window");
  } else if (window || !fits || dice.one_in(2)) {
    target_ = peer->node.memory.target(work.length + dice.pick({0, 0, 1, 24}));
  }
  const uint32_t offset = dice.between(0, target_->size() - work.length) / alignment * alignment;
  work.target = target_;
  work.request.remote = target_->remote(offset);
  return offset;
}

// A READ may be executed again at any time until it completes, and would then see later writes.
void ReliableEnd::fence_behind_reads(Work& work) const {
  const auto reads_target = [&work](const Work& earlier) {
    return earlier.request.opcode == IBV_WR_RDMA_READ && earlier.target == work.target;
  };
  if (std::ranges::any_of(outstanding(), reads_target)) work.request.flags |= IBV_SEND_FENCE;
}

Promise ReliableEnd::promise_write(Work& work, uint32_t offset, Bytes data) const {
  if (!work.target || has_bad_request_) return {};
  fence_behind_reads(work);
  return work.promises.emplace_back(Promise{work.target, work.target->promise(offset, data)});
}

void ReliableEnd::announce(Work& work, Message message) {
  if (has_bad_request_) return;
  Inbox* inbox = peer->inboxes().front();
  if (config.type == IBV_QPT_XRC_SEND && test::number_of(inbox->srq()) != work.request.srq_num) {
    inbox = peer->inboxes().back();
  }
  const auto exact = static_cast<uint32_t>(message.data.size());
  inbox->request(inbox->srq() != nullptr ? run.scenario.longest_message
                                         : exact + run.dice.pick({0, 0, 1, 300}));
  message.inbox = inbox;
  peer->expected_.push_back(std::move(message));
  if (run.dice.one_in(4)) work.request.flags |= IBV_SEND_SOLICITED;
  work.on_success = [this, window = work.target, sends = work.request.opcode] {
    ++acknowledged_;
    if (sends == IBV_WR_SEND_WITH_INV) closed_window_ = window;
  };
}

Work ReliableEnd::send(ibv_wr_opcode opcode) {
  Work work = begin(opcode, draw_length());
  if (target_ && target_->window() != nullptr && target_->window()->type == IBV_MW_TYPE_2) {
    work.request.opcode = IBV_WR_SEND_WITH_INV;
    work.request.key = target_->remote(0).key;
    work.target = std::move(target_);
    work.target->window_closing = true;
    fence_behind_reads(work);
  }
  Data data = load_or_forward(work);
  announce(work, Message(work, std::move(data)));
  return work;
}

Work ReliableEnd::write(ibv_wr_opcode opcode) {
  Work work = begin(opcode, draw_length());
  const Data data = load_or_forward(work);
  const uint32_t offset = aim(work);
  const Promise written = promise_write(work, offset, data);
  if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) announce(work, Message(work, {}, written));
  return work;
}

Work ReliableEnd::read() {
  Work work = begin(IBV_WR_RDMA_READ, draw_length());
  work.local = node.memory.scatter(work.length, config.cap.max_send_sge);
  const uint32_t offset = aim(work);
  if (work.target && !has_bad_request_) {
    const Data source = work.target->predicted();
    work.promises = work.local.promise(Bytes(source).subspan(offset, work.length));
  }
  return work;
}

Work ReliableEnd::atomic(ibv_wr_opcode opcode) {
  Work work = begin(opcode, kWord);
  work.local = node.memory.scatter(kWord, 1);
  const uint32_t offset = aim(work, kWord);
  const auto before = uroce::load<uint64_t>(&work.target->predicted()[offset]);
  test::Request& request = work.request;
  request.compare_add = run.dice.next();
  request.swap = run.dice.next();
  uint64_t after = before + request.compare_add;
  if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    if (!run.dice.one_in(3)) request.compare_add = before;
    after = request.compare_add == before ? request.swap : before;
  }
  if (!has_bad_request_) work.promises = work.local.promise(bytes_of(before));
  promise_write(work, offset, bytes_of(after));
  return work;
}

Work ReliableEnd::atomic_write() {
  Work work = begin(IBV_WR_ATOMIC_WRITE, kWord);
  work.copied = bytes_of(run.dice.next());
  const uint32_t offset = aim(work, kWord);
  promise_write(work, offset, work.copied);
  return work;
}

Work ReliableEnd::flush() {
  Work work = begin(kFlushOpcode, std::max(1U, draw_length()));
  aim(work);
  return work;
}

Work ReliableEnd::bind() {
  Dice& dice = run.dice;
  Work work = begin(IBV_WR_BIND_MW, 0);
  const BlockPtr block = node.memory.block(
      {run.scenario.longest_message, dice.pick({Registration::plain, Registration::chosen_iova}),
       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND});
  ibv_mw* window =
      test::must(ibv_alloc_mw(node.host.pd, dice.pick({IBV_MW_TYPE_1, IBV_MW_TYPE_2})));
  block->adopt_window(window);

  test::Request& request = work.request;
  request.mw = window;
  request.key = ibv_inc_rkey(window->rkey);
  request.bind = {block->region(), block->sge().addr, block->size(),
                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC};
  test::Remote access{request.bind.addr, request.key};
  if (window->type == IBV_MW_TYPE_2 && dice.one_in(2)) {
    request.bind.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
    access.address = 0;
  }
  work.on_success = [this, block, access]() mutable {
    if (block->window()->type == IBV_MW_TYPE_1) access.key = block->window()->rkey;
    block->set_window_access(access);
    own_windows_.push_back(block);
    peer->target_ = block;
  };
  return work;
}

void ReliableEnd::close_unused_window() {
  std::erase_if(own_windows_,
                [](const BlockPtr& it) { return it->window_closing || it->revoked(); });
  // The two holders are this list and the host's.
  const auto unused = std::ranges::find(own_windows_, 2, &BlockPtr::use_count);
  if (unused == own_windows_.end()) return;
  const BlockPtr& block = *unused;
  block->window_closing = true;
  const bool type_1 = block->window()->type == IBV_MW_TYPE_1;
  Work work = begin(type_1 ? IBV_WR_BIND_MW : IBV_WR_LOCAL_INV, 0);
  work.request.key = block->remote(0).key;
  if (type_1) {
    work.request.mw = block->window();
    work.request.bind.mr = block->region();
  }
  work.on_success = [this, block] { peer->closed_window_ = block; };
  submit(std::move(work));
}

}  // namespace uroce::sim
