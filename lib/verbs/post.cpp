// ibv_post_send, ibv_post_recv and their kin: write the ring, then tell the engine.
#include "lib/base/log.h"
#include "lib/verbs/operations.h"
#include "lib/verbs/request_writer.h"

namespace uroce::lib {
namespace {

const void* address_of(const ibv_sge& sge) {
  return reinterpret_cast<const void*>(sge.addr);  // NOLINT(*-int-to-ptr)
}

/// For the opcodes that come after IBV_WR_RDMA_READ.
int write_special_operands(const Qp& qp, roce::SendRequest& request, const ibv_send_wr& wr) {
  const uint32_t srq = wr.qp_type.xrc.remote_srqn;
  const auto& atomic = wr.wr.atomic;
  switch (static_cast<int>(wr.opcode)) {
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      request.remote = {atomic.remote_addr, MemoryKey{atomic.rkey}, srq, atomic.swap,
                        atomic.compare_add};
      return check_atomic_length(request);
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      request.remote = {atomic.remote_addr, MemoryKey{atomic.rkey}, srq, atomic.compare_add};
      return check_atomic_length(request);
    case IBV_WR_BIND_MW: {
      const int error = set_binding(qp, request, wr.bind_mw.mw, IBV_MW_TYPE_2, wr.bind_mw.rkey,
                                    wr.bind_mw.bind_info);
      if (error == 0) update_window_key(request);
      return error;
    }
    case IBV_WR_ATOMIC_WRITE:
    case roce::kWrFlush:
      return reject("ATOMIC WRITE and FLUSH are posted with the ibv_wr_* calls only");
    default:
      return 0;
  }
}

int write_data(const Qp& qp, roce::SendRequest& request, const ibv_send_wr& wr) {
  // Hardware ignores the inline flag where it makes no sense, and programs rely on that.
  const auto count = static_cast<uint32_t>(wr.num_sge);
  if (usually((wr.send_flags & IBV_SEND_INLINE) == 0) || !request.kind().sends_data() ||
      count > qp.sends.max_sges()) {
    return set_sges(qp, request, wr.sg_list, count);
  }
  for (const ibv_sge& sge : std::span(wr.sg_list, count)) {
    if (const int error = append_inline(qp, request, address_of(sge), sge.length)) return error;
  }
  return 0;
}

roce::SendRequest& start_request(const Qp& qp, uint32_t slot, const ibv_send_wr& wr) {
  roce::SendRequest& request = start_request(qp, slot, wr.wr_id, wr.opcode, wr.send_flags);
  request.extra = wr.imm_data;
  static_assert(offsetof(roce::RemoteOperands, key) == offsetof(decltype(wr.wr.rdma), rkey));
  std::memcpy(&request.remote, &wr.wr.rdma, sizeof wr.wr.rdma);
  return request;
}

/// For all but RC's SENDs, WRITEs and READs.
[[gnu::noinline]] int write_other_request(const Qp& qp, uint32_t slot, const ibv_send_wr& wr) {
  if (const int error = check_request(qp, slot, wr.opcode, wr.send_flags)) return error;
  roce::SendRequest& request = start_request(qp, slot, wr);
  request.remote.xrc_srq = wr.qp_type.xrc.remote_srqn;
  if (!request.kind().is_local()) {
    if (const int error = write_data(qp, request, wr)) return error;
  }
  if (wr.opcode > IBV_WR_RDMA_READ) return write_special_operands(qp, request, wr);
  if (qp.type != IBV_QPT_UD) return 0;
  return set_target(qp, request, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
}

int write_request(const Qp& qp, uint32_t slot, const ibv_send_wr& wr) {
  if (seldom(static_cast<uint32_t>(wr.opcode) > IBV_WR_RDMA_READ) ||
      seldom(qp.transport != wire::Transport::rc)) {
    return write_other_request(qp, slot, wr);
  }
  if (const int error = check_flags_and_room(qp, slot, wr.send_flags)) return error;
  return write_data(qp, start_request(qp, slot, wr), wr);
}

[[gnu::flatten]] int post_send(ibv_qp* verbs, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  Qp& qp = Qp::of(verbs);
  qp.send_lock.lock();
  const uint32_t first = qp.sends.tail();
  uint32_t end = first;
  int error = check_can_send(qp);
  while (error == 0 && wr != nullptr && (error = write_request(qp, end, *wr)) == 0) {
    wr = wr->next;
    ++end;
  }
  qp.sends.publish(end);
  qp.send_lock.unlock();
  if (seldom(error != 0) && bad_wr != nullptr) *bad_wr = wr;
  if (end != first) qp.device.ring(qp);
  return error;
}

int bind_window(ibv_qp* verbs, ibv_mw* window, ibv_mw_bind* bind) {
  Qp& qp = Qp::of(verbs);
  std::unique_lock guard(qp.send_lock);
  const uint32_t slot = qp.sends.tail();
  const uint32_t key = ibv_inc_rkey(window->rkey);
  int error = check_can_send(qp);
  if (error == 0) error = check_request(qp, slot, IBV_WR_BIND_MW, bind->send_flags);
  if (error == 0) {
    roce::SendRequest& request =
        start_request(qp, slot, bind->wr_id, IBV_WR_BIND_MW, bind->send_flags);
    error = set_binding(qp, request, window, IBV_MW_TYPE_1, key, bind->bind_info);
  }
  if (error != 0) return error;
  update_window_key(qp.sends.at(slot));
  qp.sends.publish(slot + 1);
  guard.unlock();
  qp.device.ring(qp);
  return 0;
}

// A post of receives makes calls only as its last step, and so need not save any registers.

/// Calls `kPost`, which unlocks `lock`, once it has the lock.
template <auto kPost>
[[gnu::noinline]] int wait_and_post(auto& owner, ibv_recv_wr* wr, ibv_recv_wr** bad_wr,
                                    SpinLock& lock) {
  lock.lock();
  return kPost(owner, wr, bad_wr);
}

/// Writes the list into the queue, and leaves `wr` at the first request that does not fit. Returns
/// the new tail.
uint32_t write_receives(roce::ReceiveQueue& queue, ibv_recv_wr*& wr) {
  uint32_t end = queue.tail();
  for (; wr != nullptr; wr = wr->next, ++end) {
    const auto count = static_cast<uint32_t>(wr->num_sge);
    if (seldom(count > queue.max_sges()) || seldom(!queue.has_room_for(end))) break;
    roce::ReceiveRequest& request = queue.at(end);
    request.id = wr->wr_id;
    request.sge_count = count;
    const uint64_t length = roce::copy_sges(request.tail(), {wr->sg_list, count});
    request.length = static_cast<uint32_t>(std::min<uint64_t>(length, wire::kMaxMessageSize));
  }
  return end;
}

[[gnu::noinline]] int refuse_receive(uint32_t max_sges, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  if (bad_wr != nullptr) *bad_wr = wr;
  return static_cast<uint32_t>(wr->num_sge) > max_sges
             ? reject("num_sge is over the queue's max_recv_sge")
             : queue_is_full(QueueKind::receive);
}

[[gnu::noinline]] int refuse_list(const char* why, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  if (bad_wr != nullptr) *bad_wr = wr;
  return reject(why);
}

[[gnu::noinline]] int flush_receives(Qp& qp, ibv_recv_wr* refused, ibv_recv_wr** bad_wr) {
  qp.device.ring(qp);
  return refused == nullptr ? 0 : refuse_receive(qp.receives.max_sges(), refused, bad_wr);
}

int post_and_unlock_qp(Qp& qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const uint32_t end = write_receives(qp.receives, wr);
  // An engine that enters ERR meanwhile must see these receives, or we must see that state.
  if (qp.device.needs_locks()) {
    qp.receives.publish_and_fence(end);
  } else {
    qp.receives.publish(end);
  }
  qp.receive_lock.unlock();
  if (qp.state == IBV_QPS_ERR) return flush_receives(qp, wr, bad_wr);
  return wr == nullptr ? 0 : refuse_receive(qp.receives.max_sges(), wr, bad_wr);
}

[[gnu::flatten]] int post_receive(ibv_qp* verbs, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  Qp& qp = Qp::of(verbs);
  if (qp.srq != nullptr || qp.receive_cq == nullptr) {
    return refuse_list("the QP has no receive queue of its own", wr, bad_wr);
  }
  if (qp.state == IBV_QPS_RESET) {
    return refuse_list("the QP is in RESET, and takes no receives", wr, bad_wr);
  }
  if (usually(qp.receive_lock.try_lock())) return post_and_unlock_qp(qp, wr, bad_wr);
  return wait_and_post<post_and_unlock_qp>(qp, wr, bad_wr, qp.receive_lock);
}

int post_and_unlock_srq(Srq& srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  srq.queue.publish(write_receives(srq.queue, wr));
  // Once the lock is free, another thread may resize the queue.
  const uint32_t max_sges = wr == nullptr ? 0 : srq.queue.max_sges();
  srq.post_lock.unlock();
  return wr == nullptr ? 0 : refuse_receive(max_sges, wr, bad_wr);
}

[[gnu::flatten]] int post_shared_receive(ibv_srq* verbs, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  Srq& srq = owner_of<Srq>(verbs);
  if (usually(srq.post_lock.try_lock())) return post_and_unlock_srq(srq, wr, bad_wr);
  return wait_and_post<post_and_unlock_srq>(srq, wr, bad_wr, srq.post_lock);
}

}  // namespace

[[gnu::noinline]] void log_refusal(const char* why) noexcept { report_error(EINVAL, why); }

// Logged once for each kind, and not as an error: many programs post until they meet it.
[[gnu::noinline]] void note_full_queue(QueueKind kind) noexcept {
  static constinit std::array<std::atomic<bool>, 2> is_logged{};
  const char* why = kind == QueueKind::send ? "the send queue is full: signal a request and poll "
                                              "for its completion, or raise max_send_wr"
                                            : "the receive queue is full: poll for completions, or "
                                              "raise max_recv_wr (max_wr for an SRQ)";
  if (auto& flag = is_logged[static_cast<size_t>(kind)]; !flag && !flag.exchange(true)) {
    log_failed_call(why, Level::info);
  }
  note_error(ENOMEM, why);
}

void offer_posting(verbs_context& context) {
  context.context.ops.post_send = post_send;
  context.context.ops.post_recv = post_receive;
  context.context.ops.post_srq_recv = post_shared_receive;
  context.context.ops.bind_mw = bind_window;
}

}  // namespace uroce::lib
