#include "test/support/queue_pair.h"

namespace uroce::test {

Transition to_init(const QpConfig& config) {
  Transition move;
  move.attr.qp_state = IBV_QPS_INIT;
  move.attr.pkey_index = config.pkey_index;
  move.attr.port_num = 1;
  move.attr.qkey = config.qkey;
  move.attr.qp_access_flags = config.access;
  move.mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  move.mask |= config.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  return move;
}

Transition to_rtr(const QpConfig& config, const Peer& peer) {
  Transition move;
  move.attr.qp_state = IBV_QPS_RTR;
  move.attr.ah_attr = path_to(peer.address, config.gid);
  move.attr.path_mtu = config.mtu;
  move.attr.dest_qp_num = peer.qp_num;
  move.attr.rq_psn = peer.psn;
  move.attr.max_dest_rd_atomic = config.max_dest_rd_atomic;
  move.attr.min_rnr_timer = config.min_rnr_timer;
  if (config.type != IBV_QPT_UD) {
    move.mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  }
  if (config.type == IBV_QPT_RC || config.type == IBV_QPT_XRC_RECV) {
    move.mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  return move;
}

Transition to_rts(const QpConfig& config) {
  Transition move;
  move.attr.qp_state = IBV_QPS_RTS;
  move.attr.sq_psn = config.psn;
  move.attr.timeout = config.timeout;
  move.attr.retry_cnt = config.retry_cnt;
  move.attr.rnr_retry = config.rnr_retry;
  move.attr.max_rd_atomic = config.max_rd_atomic;
  move.mask |= IBV_QP_SQ_PSN;
  if (config.type == IBV_QPT_XRC_RECV) move.mask |= IBV_QP_TIMEOUT;
  if (config.type == IBV_QPT_RC || config.type == IBV_QPT_XRC_SEND) {
    move.mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return move;
}

ibv_gid gid_of(const IpAddress& address) { return load<ibv_gid>(address.bytes.data()); }

ibv_ah_attr path_to(const IpAddress& address, uint8_t gid) {
  return {.grh = {.dgid = gid_of(address), .sgid_index = gid, .hop_limit = 64},
          .is_global = 1,
          .port_num = 1};
}

ibv_qp* create_qp(Host& host, const QpConfig& config, Where where) {
  ibv_qp_init_attr_ex attr{};
  attr.qp_type = config.type;
  if (config.type == IBV_QPT_XRC_RECV) {
    attr.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    attr.xrcd = host.xrcd();
    return must(uroce_create_qp_ex(host.context, &attr), where);
  }
  attr.comp_mask = IBV_QP_INIT_ATTR_PD;
  attr.pd = config.pd != nullptr ? config.pd : host.pd;
  attr.cap = config.cap;
  attr.sq_sig_all = config.signal_all ? 1 : 0;
  attr.send_cq = config.send_cq != nullptr ? config.send_cq : host.cq;
  if (config.type == IBV_QPT_XRC_SEND) {
    attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
  } else {
    attr.recv_cq = config.recv_cq != nullptr ? config.recv_cq : host.cq;
    attr.srq = config.srq;
  }
  attr.send_ops_flags = config.send_ops;
  if (config.send_ops != 0) attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  return must(uroce_create_qp_ex(host.context, &attr), where);
}

void connect(ibv_qp* qp, const QpConfig& config, const Peer& peer, Where where) {
  must(to_init(config).apply(qp), where);
  must(to_rtr(config, peer).apply(qp), where);
  must(to_rts(config).apply(qp), where);
}

QpPair connected_pair(Host& a, const QpConfig& at_a, Host& b, const QpConfig& at_b, Where where) {
  const QpPair pair{create_qp(a, at_a, where), create_qp(b, at_b, where)};
  connect(pair.a, at_a, {b.station.address(at_b.gid), pair.b->qp_num, at_b.psn}, where);
  connect(pair.b, at_b, {a.station.address(at_a.gid), pair.a->qp_num, at_a.psn}, where);
  return pair;
}

QpPair connected_pair(Host& a, Host& b, const QpConfig& config, Where where) {
  QpConfig at_b = config;
  if (config.type == IBV_QPT_XRC_SEND) at_b.type = IBV_QPT_XRC_RECV;
  return connected_pair(a, config, b, at_b, where);
}

void move_to(ibv_qp* qp, ibv_qp_state state, Where where) {
  must(Transition{.attr = {.qp_state = state}}.apply(qp), where);
}

ibv_qp_attr attributes_of(ibv_qp* qp) {
  constexpr int kEveryAttribute = (IBV_QP_DEST_QPN << 1) - 1;
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  must(uroce_query_qp(qp, &attr, kEveryAttribute, &init));
  return attr;
}

ibv_qp_state state_of(ibv_qp* qp) { return attributes_of(qp).qp_state; }

uroce_qp_status status_of(ibv_qp* qp) {
  uroce_qp_status status{.size = sizeof status};
  must(uroce_query_qp_status(qp, &status));
  return status;
}

uint32_t number_of(ibv_srq* xrc_srq) {
  uint32_t number = 0;
  must(ibv_get_srq_num(xrc_srq, &number));
  return number;
}

}  // namespace uroce::test
