// Work requests in one line.
#pragma once

#include "test/support/queue_pair.h"

namespace uroce::test {

/// What ibv_send_wr holds, without its unions. Each opcode reads only the fields that it needs.
struct Request {
  uint64_t id = 0;
  ibv_wr_opcode opcode = IBV_WR_SEND;
  std::vector<ibv_sge> sges;
  Remote remote;
  unsigned int flags = IBV_SEND_SIGNALED;
  /// In network order.
  uint32_t immediate = 0;
  /// The key to invalidate, or the new key of a bind.
  uint32_t key = 0;
  uint64_t compare_add = 0;
  uint64_t swap = 0;

  // UD
  ibv_ah* ah = nullptr;
  uint32_t qp_num = 0;
  uint32_t qkey = kQkey;

  // XRC
  uint32_t srq_num = 0;

  // IBV_WR_BIND_MW
  ibv_mw* mw = nullptr;
  ibv_mw_bind_info bind{};
};

/// It points into `request`.
ibv_send_wr work_request(Request& request);

/// Returns what ibv_post_send() did.
[[nodiscard]] int try_post(ibv_qp* qp, Request request);
void post(ibv_qp* qp, Request request, Where where = {});

void post_receive(ibv_qp* qp, uint64_t id, std::vector<ibv_sge> sges = {}, Where where = {});
void post_receive(ibv_srq* srq, uint64_t id, std::vector<ibv_sge> sges = {}, Where where = {});

}  // namespace uroce::test
