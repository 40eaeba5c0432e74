/* A stream as an FPGA sends it: no connection manager, and every number agreed beforehand.
 *
 * Message n is an RDMA WRITE of up to STREAM_SLOT_SIZE bytes to slot n % STREAM_SLOTS of a ring at
 * address 0, with n as its immediate. */
#ifndef STREAM_H
#define STREAM_H

#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h> /* NOLINT(modernize-deprecated-headers): C includes this too */
#include <uroce/uroce.h>

enum { STREAM_QP = 0x100, STREAM_KEY = 0x1000, STREAM_SLOTS = 64, STREAM_SLOT_SIZE = 4096 };

static inline void check(bool holds) {
  if (!holds) errx(1, "%s", uroce_last_error());
}

/* NOLINTBEGIN(modernize-use-nullptr): C includes this too */
/* Both ends have the same QP number, and start at PSN 0. */
static inline struct ibv_qp* stream_connect(struct ibv_pd* pd, const char* peer) {
  struct ibv_qp_init_attr_ex shape = {
      .qp_type = IBV_QPT_RC, .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
  shape.send_cq = shape.recv_cq = uroce_create_cq(pd->context, STREAM_SLOTS, NULL, NULL, 0);
  shape.cap.max_send_wr = shape.cap.max_recv_wr = STREAM_SLOTS;
  struct ibv_qp* qp = uroce_create_qp_numbered(pd->context, &shape, STREAM_QP);
  check(qp != NULL);

  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT};
  attr.port_num = attr.ah_attr.port_num = 1;
  attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  check(uroce_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);

  /* The GID of an IPv4 address is ::ffff:a.b.c.d, and ours is at index 1. */
  uint8_t* gid = attr.ah_attr.grh.dgid.raw;
  gid[10] = gid[11] = 0xFF;
  if (inet_pton(AF_INET, peer, &gid[12]) != 1) errx(2, "the peer is not an IPv4 address");
  attr.ah_attr.is_global = attr.ah_attr.grh.sgid_index = 1;
  attr.qp_state = IBV_QPS_RTR;
  attr.path_mtu = IBV_MTU_1024;
  attr.dest_qp_num = STREAM_QP;
  attr.max_dest_rd_atomic = attr.max_rd_atomic = 4;
  attr.min_rnr_timer = 12; /* 0.64 ms */
  check(uroce_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);

  attr.qp_state = IBV_QPS_RTS;
  attr.timeout = 17; /* 0.5 s */
  attr.retry_cnt = attr.rnr_retry = 7;
  check(uroce_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
  return qp;
}
/* NOLINTEND(modernize-use-nullptr) */

#endif
