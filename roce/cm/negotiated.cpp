#include "roce/cm/negotiated.h"

#include "roce/base/error.h"

namespace uroce::cm {
namespace {

/// IBV_ACCESS_FLUSH_GLOBAL, which the headers of rdma-core 44 lack.
constexpr unsigned kAccessFlushGlobal = 1U << 8;

bool is_reliable_requester(ibv_qp_type type) {
  return type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
}

bool is_reliable_responder(ibv_qp_type type) {
  return type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;
}

QpAttributes to_init(const Negotiated& negotiated) {
  QpAttributes transition = unconnected_qp_attributes(negotiated.qp_type, IBV_QPS_INIT);
  transition.values.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (is_reliable_responder(negotiated.qp_type) && negotiated.responder_resources != 0) {
    transition.values.qp_access_flags |=
        IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | kAccessFlushGlobal;
  }
  return transition;
}

QpAttributes to_rtr(const Negotiated& negotiated, const Path& path) {
  QpAttributes transition{
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = path.mtu,
       .rq_psn = negotiated.receive_psn.value(),
       .dest_qp_num = value_of(negotiated.remote_qp),
       .ah_attr = path.address_vector()},
      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN};
  if (is_reliable_responder(negotiated.qp_type)) {
    transition.values.max_dest_rd_atomic = negotiated.responder_resources;
    // 0 is the longest wait, 655 ms, as in Linux. Programs with few RNR retries depend on that.
    transition.values.min_rnr_timer = 0;
    transition.mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  return transition;
}

QpAttributes to_rts(const Negotiated& negotiated, const Path& path) {
  QpAttributes transition{{.qp_state = IBV_QPS_RTS, .sq_psn = negotiated.send_psn.value()},
                          IBV_QP_STATE | IBV_QP_SQ_PSN};
  if (negotiated.qp_type != IBV_QPT_UC) {
    transition.values.timeout = path.ack_timeout;
    transition.mask |= IBV_QP_TIMEOUT;
  }
  if (is_reliable_requester(negotiated.qp_type)) {
    transition.values.retry_cnt = negotiated.retry_count;
    transition.values.rnr_retry = negotiated.rnr_retry_count;
    transition.values.max_rd_atomic = negotiated.initiator_depth;
    transition.mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return transition;
}

void check_state(ibv_qp_state state) {
  if (state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS) {
    refuse(EINVAL, "qp_state is ", state, ": the connection manager knows only INIT, RTR and RTS");
  }
}

}  // namespace

QpAttributes Negotiated::qp_attributes(ibv_qp_state state, const Path& path) const {
  check_state(state);
  if (state == IBV_QPS_INIT) return to_init(*this);
  return state == IBV_QPS_RTR ? to_rtr(*this, path) : to_rts(*this, path);
}

QpAttributes unconnected_qp_attributes(ibv_qp_type type, ibv_qp_state state) {
  check_state(state);
  QpAttributes transition{{.qp_state = state}, IBV_QP_STATE};
  if (state == IBV_QPS_INIT) {
    transition.values.port_num = kPortNumber;
    transition.values.qkey = type == IBV_QPT_UD ? kDatagramQkey : 0;
    transition.mask |=
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  } else if (type != IBV_QPT_UD) {
    refuse(EINVAL, "the attributes for RTR and RTS are known only from CONNECT_REQUEST or ",
           "CONNECT_RESPONSE until the connection ends");
  } else if (state == IBV_QPS_RTS) {
    transition.mask |= IBV_QP_SQ_PSN;
  }
  return transition;
}

}  // namespace uroce::cm
