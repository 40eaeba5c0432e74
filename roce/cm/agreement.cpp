#include "roce/cm/agreement.h"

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

QpAttributes to_init(const Agreement& agreement) {
  QpAttributes move = unconnected_qp_attributes(agreement.qp_type, IBV_QPS_INIT);
  move.values.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (is_reliable_responder(agreement.qp_type) && agreement.responder_resources != 0) {
    move.values.qp_access_flags |=
        IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | kAccessFlushGlobal;
  }
  return move;
}

QpAttributes to_rtr(const Agreement& agreement, const Path& path) {
  QpAttributes move{{.qp_state = IBV_QPS_RTR,
                     .path_mtu = path.mtu,
                     .rq_psn = agreement.receive_psn.value(),
                     .dest_qp_num = value_of(agreement.remote_qp),
                     .ah_attr = path.address_vector()},
                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN};
  if (is_reliable_responder(agreement.qp_type)) {
    move.values.max_dest_rd_atomic = agreement.responder_resources;
    // The longest wait, as on Linux: programs with few RNR retries count on it.
    move.values.min_rnr_timer = 0;
    move.mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  return move;
}

QpAttributes to_rts(const Agreement& agreement, const Path& path) {
  QpAttributes move{{.qp_state = IBV_QPS_RTS, .sq_psn = agreement.send_psn.value()},
                    IBV_QP_STATE | IBV_QP_SQ_PSN};
  if (agreement.qp_type != IBV_QPT_UC) {
    move.values.timeout = path.ack_timeout;
    move.mask |= IBV_QP_TIMEOUT;
  }
  if (is_reliable_requester(agreement.qp_type)) {
    move.values.retry_cnt = agreement.retry_count;
    move.values.rnr_retry = agreement.rnr_retry_count;
    move.values.max_rd_atomic = agreement.initiator_depth;
    move.mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return move;
}

void check_state(ibv_qp_state state) {
  if (state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS) {
    refuse(EINVAL, "qp_state is ", state, ": the connection manager knows only INIT, RTR and RTS");
  }
}

}  // namespace

QpAttributes Agreement::qp_attributes(ibv_qp_state state, const Path& path) const {
  check_state(state);
  if (state == IBV_QPS_INIT) return to_init(*this);
  return state == IBV_QPS_RTR ? to_rtr(*this, path) : to_rts(*this, path);
}

QpAttributes unconnected_qp_attributes(ibv_qp_type type, ibv_qp_state state) {
  check_state(state);
  QpAttributes move{{.qp_state = state}, IBV_QP_STATE};
  if (state == IBV_QPS_INIT) {
    move.values.port_num = kPortNumber;
    move.values.qkey = type == IBV_QPT_UD ? kDatagramQkey : 0;
    move.mask |=
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  } else if (type != IBV_QPT_UD) {
    refuse(EINVAL, "the attributes for RTR and RTS are known only from CONNECT_REQUEST or ",
           "CONNECT_RESPONSE until the connection ends");
  } else if (state == IBV_QPS_RTS) {
    move.mask |= IBV_QP_SQ_PSN;
  }
  return move;
}

}  // namespace uroce::cm
