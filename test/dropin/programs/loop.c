#include "loop.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PORT = 1, GID_INDEX = 1, ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

void check(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: not true: %s (errno %d)\n", file, line, condition, errno);
  _exit(1);
}

struct ibv_context* open_first_device(void) {
  struct ibv_device** list = ibv_get_device_list(NULL);
  CHECK(list != NULL);
  CHECK(list[0] != NULL);
  struct ibv_context* context = ibv_open_device(list[0]);
  CHECK(context != NULL);
  CHECK(context->device == list[0]);
  ibv_free_device_list(list);
  return context;
}

struct loop make_loop(struct ibv_context* context) {
  struct loop loop = {.context = context};
  CHECK((loop.pd = ibv_alloc_pd(context)) != NULL);
  void* memory = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK((loop.mr = ibv_reg_mr(loop.pd, memory, 2 * HALF, ACCESS)) != NULL);
  CHECK((loop.channel = ibv_create_comp_channel(context)) != NULL);
  CHECK((loop.cq = ibv_create_cq(context, 16, NULL, loop.channel, 0)) != NULL);
  connect_qps(&loop);
  return loop;
}

void destroy_loop(struct loop* loop) {
  destroy_qps(loop);
  CHECK(ibv_destroy_cq(loop->cq) == 0);
  CHECK(ibv_destroy_comp_channel(loop->channel) == 0);
  munmap(loop->mr->addr, loop->mr->length);
  CHECK(ibv_dereg_mr(loop->mr) == 0);
  CHECK(ibv_dealloc_pd(loop->pd) == 0);
}

static void connect_qp(struct ibv_qp* qp, uint32_t peer) {
  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_INIT,
      .qp_access_flags = ACCESS,
      .port_num = PORT,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = peer,
      .ah_attr = {.is_global = 1,
                  .grh = {.sgid_index = GID_INDEX, .hop_limit = 1},
                  .port_num = PORT},
      .timeout = 18,
      .retry_cnt = 7,
  };
  CHECK(ibv_query_gid(qp->context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid) == 0);
  CHECK(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
  attr.qp_state = IBV_QPS_RTR;
  CHECK(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
  attr.qp_state = IBV_QPS_RTS;
  CHECK(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

void connect_qps(struct loop* loop) {
  struct ibv_qp_init_attr attr = {
      .send_cq = loop->cq,
      .recv_cq = loop->cq,
      .cap = {.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1,
  };
  for (int i = 0; i < 2; ++i) CHECK((loop->qps[i] = ibv_create_qp(loop->pd, &attr)) != NULL);
  for (int i = 0; i < 2; ++i) connect_qp(loop->qps[i], loop->qps[1 - i]->qp_num);
}

void destroy_qps(struct loop* loop) {
  for (int i = 0; i < 2; ++i) CHECK(ibv_destroy_qp(loop->qps[i]) == 0);
}

void post_write(const struct loop* loop, const struct ibv_mr* target, size_t offset) {
  struct ibv_sge sge = {(uintptr_t)loop->mr->addr, HALF, loop->mr->lkey};
  struct ibv_send_wr wr = {.sg_list = &sge,
                           .num_sge = 1,
                           .opcode = IBV_WR_RDMA_WRITE,
                           .wr.rdma = {(uintptr_t)target->addr + offset, target->rkey}};
  struct ibv_send_wr* bad = NULL;
  CHECK(ibv_post_send(loop->qps[0], &wr, &bad) == 0);
}

enum ibv_wc_status await_completion(const struct loop* loop) {
  struct ibv_wc wc;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(loop->cq, 1, &wc);
  CHECK(count == 1);
  return wc.status;
}

void write_and_compare(const struct loop* loop, unsigned seed) {
  unsigned char* bytes = loop->mr->addr;
  for (unsigned i = 0; i < HALF; ++i) bytes[i] = (unsigned char)(seed + i + i / 251);
  post_write(loop, loop->mr, HALF);
  CHECK(await_completion(loop) == IBV_WC_SUCCESS);
  CHECK(memcmp(bytes, bytes + HALF, HALF) == 0);
}
