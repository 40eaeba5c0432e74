#include "test/support/post.h"

namespace uroce::test {
namespace {

ibv_recv_wr receive_request(uint64_t id, std::vector<ibv_sge>& sges) {
  return {.wr_id = id, .sg_list = sges.data(), .num_sge = static_cast<int>(sges.size())};
}

}  // namespace

ibv_send_wr work_request(Request& request) {
  ibv_send_wr wr{};
  wr.wr_id = request.id;
  wr.sg_list = request.sges.data();
  wr.num_sge = static_cast<int>(request.sges.size());
  wr.opcode = request.opcode;
  wr.send_flags = request.flags;
  wr.qp_type.xrc.remote_srqn = request.srq_num;
  if (wr.opcode == IBV_WR_SEND_WITH_INV || wr.opcode == IBV_WR_LOCAL_INV) {
    wr.invalidate_rkey = request.key;
  } else {
    wr.imm_data = request.immediate;
  }
  if (request.ah != nullptr) {
    wr.wr.ud = {request.ah, request.qp_num, request.qkey};
  } else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic = {request.remote.address, request.compare_add, request.swap, request.remote.key};
  } else {
    wr.wr.rdma = {request.remote.address, request.remote.key};
  }
  if (wr.opcode == IBV_WR_BIND_MW) wr.bind_mw = {request.mw, request.key, request.bind};
  return wr;
}

int try_post(ibv_qp* qp, Request request) {
  ibv_send_wr wr = work_request(request);
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &wr, &bad);
}

void post(ibv_qp* qp, Request request, Where where) {
  must(try_post(qp, std::move(request)), where);
}

void post_receive(ibv_qp* qp, uint64_t id, std::vector<ibv_sge> sges, Where where) {
  ibv_recv_wr wr = receive_request(id, sges);
  ibv_recv_wr* bad = nullptr;
  must(ibv_post_recv(qp, &wr, &bad), where);
}

void post_receive(ibv_srq* srq, uint64_t id, std::vector<ibv_sge> sges, Where where) {
  ibv_recv_wr wr = receive_request(id, sges);
  ibv_recv_wr* bad = nullptr;
  must(ibv_post_srq_recv(srq, &wr, &bad), where);
}

}  // namespace uroce::test
