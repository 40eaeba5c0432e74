#include "test/sim/work.h"

#include <algorithm>

namespace uroce::sim {
namespace {

using test::must;

bool is_inline(const Work& work) { return (work.request.flags & IBV_SEND_INLINE) != 0; }

bool binds_type_1(const Work* work) {
  return work->request.mw != nullptr && work->request.mw->type == IBV_MW_TYPE_1;
}

void post_list(ibv_qp* qp, std::span<Work* const> batch) {
  std::vector<ibv_send_wr> list;
  list.reserve(batch.size());
  for (Work* work : batch) {
    list.push_back(test::work_request(work->request));
    if (list.size() > 1) list[list.size() - 2].next = &list.back();
  }
  ibv_send_wr* bad = nullptr;
  must(ibv_post_send(qp, list.data(), &bad));
}

/// Returns whether a list of data must follow.
bool begin_request(ibv_qp_ex* qp, const Work& work) {
  const test::Request& wr = work.request;
  const auto [address, key] = wr.remote;
  if (wr.opcode == kFlushOpcode) {
    uroce_wr_flush(qp, key, address, work.length, UROCE_FLUSH_GLOBAL, wr.id % 2);
    return false;
  }
  switch (wr.opcode) {
      // clang-format off
    case IBV_WR_SEND: ibv_wr_send(qp); return true;
    case IBV_WR_SEND_WITH_IMM: ibv_wr_send_imm(qp, wr.immediate); return true;
    case IBV_WR_SEND_WITH_INV: ibv_wr_send_inv(qp, wr.key); return true;
    case IBV_WR_RDMA_WRITE: ibv_wr_rdma_write(qp, key, address); return true;
    case IBV_WR_RDMA_READ: ibv_wr_rdma_read(qp, key, address); return true;
    case IBV_WR_LOCAL_INV: ibv_wr_local_inv(qp, wr.key); return false;
    case IBV_WR_BIND_MW: ibv_wr_bind_mw(qp, wr.mw, wr.key, &wr.bind); return false;
    // clang-format on
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      ibv_wr_rdma_write_imm(qp, key, address, wr.immediate);
      return true;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      ibv_wr_atomic_cmp_swp(qp, key, address, wr.compare_add, wr.swap);
      return true;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      ibv_wr_atomic_fetch_add(qp, key, address, wr.compare_add);
      return true;
    default:
      ibv_wr_atomic_write(qp, key, address, work.copied.data());
      return false;
  }
}

void set_data(ibv_qp_ex* qp, Work& work) {
  const std::vector<ibv_sge>& sges = work.request.sges;
  if (is_inline(work)) {
    ibv_wr_set_inline_data(qp, work.copied.data(), work.copied.size());
  } else if (sges.size() == 1) {
    ibv_wr_set_sge(qp, sges[0].lkey, sges[0].addr, sges[0].length);
  } else {
    ibv_wr_set_sge_list(qp, sges.size(), sges.data());
  }
}

void post_extended(ibv_qp* plain, std::span<Work* const> batch) {
  ibv_qp_ex* qp = must(uroce_qp_to_qp_ex(plain));
  ibv_wr_start(qp);
  for (Work* work : batch) {
    const test::Request& wr = work->request;
    qp->wr_id = wr.id;
    qp->wr_flags = wr.flags;
    const bool has_data = begin_request(qp, *work);
    if (plain->qp_type == IBV_QPT_UD) ibv_wr_set_ud_addr(qp, wr.ah, wr.qp_num, wr.qkey);
    if (plain->qp_type == IBV_QPT_XRC_SEND) ibv_wr_set_xrc_srqn(qp, wr.srq_num);
    if (has_data) set_data(qp, *work);
  }
  must(ibv_wr_complete(qp));
}

}  // namespace

Message::Message(const Work& work, Data sent, Promise write)
    : opcode(work.request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM
                                                               : IBV_WC_RECV),
      length(work.length),
      data(std::move(sent)),
      written(std::move(write)) {
  if (work.request.opcode == IBV_WR_SEND_WITH_INV) {
    flags = IBV_WC_WITH_INV;
    immediate = work.request.key;
  } else if (work.request.opcode != IBV_WR_SEND) {
    flags = IBV_WC_WITH_IMM;
    immediate = work.request.immediate;
  }
}

bool Message::matches(const ibv_wc& wc, Bytes received, uint32_t header) const {
  return wc.opcode == opcode && wc.byte_len == header + length &&
         (wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)) == flags &&
         (flags == 0 || wc.imm_data == immediate) && header + data.size() <= received.size() &&
         std::equal(data.begin(), data.end(), received.data() + header);
}

const OpcodeFacts& facts_of(ibv_wr_opcode opcode) {
  static const std::map<ibv_wr_opcode, OpcodeFacts> kFacts = {
      {IBV_WR_SEND, {"SEND", IBV_WC_SEND}},
      {IBV_WR_SEND_WITH_IMM, {"SEND with immediate", IBV_WC_SEND}},
      {IBV_WR_SEND_WITH_INV, {"SEND with invalidate", IBV_WC_SEND}},
      {IBV_WR_RDMA_WRITE, {"WRITE", IBV_WC_RDMA_WRITE}},
      {IBV_WR_RDMA_WRITE_WITH_IMM, {"WRITE with immediate", IBV_WC_RDMA_WRITE}},
      {IBV_WR_RDMA_READ, {"READ", IBV_WC_RDMA_READ}},
      {IBV_WR_ATOMIC_CMP_AND_SWP, {"compare-swap", IBV_WC_COMP_SWAP}},
      {IBV_WR_ATOMIC_FETCH_AND_ADD, {"fetch-add", IBV_WC_FETCH_ADD}},
      {IBV_WR_LOCAL_INV, {"local invalidate", IBV_WC_LOCAL_INV}},
      {IBV_WR_BIND_MW, {"bind", IBV_WC_BIND_MW}},
      {IBV_WR_ATOMIC_WRITE, {"ATOMIC WRITE", IBV_WC_ATOMIC_WRITE}},
      {kFlushOpcode, {"FLUSH", static_cast<ibv_wc_opcode>(UROCE_WC_FLUSH)}},
  };
  return kFacts.at(opcode);
}

void post_all(ibv_qp* qp, bool extended, std::span<Work* const> batch) {
  for (std::span rest = batch; !rest.empty();) {
    // A type 1 window has a verb of its own, which cuts the batch.
    const auto count = static_cast<size_t>(std::ranges::find_if(rest, binds_type_1) - rest.begin());
    if (count == 0) {
      const test::Request& wr = rest.front()->request;
      ibv_mw_bind bind{wr.id, wr.flags, wr.bind};
      must(ibv_bind_mw(qp, wr.mw, &bind));
    } else {
      (extended ? post_extended : post_list)(qp, rest.first(count));
    }
    rest = rest.subspan(std::max<size_t>(count, 1));
  }
  for (Work* work : batch) std::ranges::fill(work->copied, 0);
}

}  // namespace uroce::sim
