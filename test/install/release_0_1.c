/* Written only from the manual of release 0.1. It must keep working as it stands.
 * It connects two QPs of one device, and moves a greeting by SEND, WRITE and READ. */
#include <arpa/inet.h>
#include <err.h>
#include <rte_eal.h>
#include <stdio.h>
#include <uroce/uroce.h>

enum { kSource, kSent, kWritten, kRead, kSlots };
enum { kSlotSize = 16 };
static char slots[kSlots][kSlotSize] = {"hello"};

static void check(int ok) {
  if (!ok) errx(1, "%s", uroce_last_error());
}

static struct rdma_cm_id* await(struct rdma_event_channel* channel, enum rdma_cm_event_type type) {
  struct rdma_cm_event* event = NULL;
  check(uroce_cm_get_event(channel, &event) == 0);
  if (event->event != type) {
    errx(1, "%s: %s", uroce_cm_event_str(event->event), uroce_cm_status_str(event));
  }
  struct rdma_cm_id* id = event->id;
  uroce_cm_ack_event(event);
  return id;
}

static void complete(struct ibv_cq* cq) {
  struct ibv_wc wc;
  while (ibv_poll_cq(cq, 1, &wc) == 0) continue;
  if (wc.status != IBV_WC_SUCCESS) errx(1, "%s", uroce_vendor_err_str(wc.vendor_err));
}

static void transfer(struct ibv_qp* qp, const struct ibv_mr* mr, enum ibv_wr_opcode opcode,
                     const char* local, const char* remote) {
  struct ibv_sge sge = {(uintptr_t)local, kSlotSize, mr->lkey};
  struct ibv_send_wr wr = {
      .sg_list = &sge, .num_sge = 1, .opcode = opcode, .wr.rdma = {(uintptr_t)remote, mr->rkey}};
  struct ibv_send_wr* bad = NULL;
  check(ibv_post_send(qp, &wr, &bad) == 0);
  complete(qp->send_cq);
}

int main(int argc, char** argv) {
  if (rte_eal_init(argc, argv) < 0) errx(1, "DPDK did not start");
  const struct uroce_port_attr port = {.size = sizeof port, .address = "192.0.2.1/24"};
  const struct uroce_device_attr device = {.size = sizeof device,
                                           .flags = UROCE_DEVICE_KEEPS_POLLING};
  struct ibv_context* context = uroce_open_device(&port, &device);
  check(context != NULL);
  struct ibv_pd* pd = uroce_alloc_pd(context);
  const struct ibv_mr* mr =
      uroce_reg_mr(pd, slots, sizeof slots,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
  check(mr != NULL);
  struct ibv_qp_init_attr attr = {.send_cq = uroce_create_cq(context, 256, NULL, NULL, 0),
                                  .recv_cq = uroce_create_cq(context, 256, NULL, NULL, 0),
                                  .cap = {4, 4, 1, 1, 0},
                                  .qp_type = IBV_QPT_RC,
                                  .sq_sig_all = 1};

  const struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(7471), .sin_addr = {inet_addr("192.0.2.1")}};
  struct rdma_event_channel* channel = uroce_cm_create_event_channel(context);
  struct rdma_cm_id* listener = NULL;
  struct rdma_cm_id* client = NULL;
  check(uroce_cm_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
  check(uroce_cm_bind_addr(listener, (const struct sockaddr*)&address) == 0);
  check(uroce_cm_listen(listener, 0) == 0);
  check(uroce_cm_create_id(channel, &client, NULL, RDMA_PS_TCP) == 0);
  check(uroce_cm_resolve_addr(client, NULL, (const struct sockaddr*)&address, 20000) == 0);
  await(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  check(uroce_cm_resolve_route(client, 20000) == 0);
  await(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  check(uroce_cm_create_qp(client, pd, &attr) == 0);
  check(uroce_cm_connect(client, NULL) == 0);
  struct rdma_cm_id* server = await(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
  check(uroce_cm_create_qp(server, pd, &attr) == 0);
  check(uroce_cm_accept(server, NULL) == 0);
  await(channel, RDMA_CM_EVENT_ESTABLISHED);
  await(channel, RDMA_CM_EVENT_ESTABLISHED);

  struct ibv_sge sge = {(uintptr_t)slots[kSent], kSlotSize, mr->lkey};
  struct ibv_recv_wr receive = {.sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* bad = NULL;
  check(ibv_post_recv(server->qp, &receive, &bad) == 0);
  transfer(client->qp, mr, IBV_WR_SEND, slots[kSource], NULL);
  complete(attr.recv_cq);
  transfer(client->qp, mr, IBV_WR_RDMA_WRITE, slots[kSent], slots[kWritten]);
  transfer(client->qp, mr, IBV_WR_RDMA_READ, slots[kRead], slots[kWritten]);
  printf("sent %s, wrote %s, read %s\n", slots[kSent], slots[kWritten], slots[kRead]);

  check(uroce_cm_destroy_qp(client) == 0);
  check(uroce_cm_destroy_qp(server) == 0);
  check(uroce_cm_destroy_id(client) == 0);
  check(uroce_cm_destroy_id(server) == 0);
  check(uroce_cm_destroy_id(listener) == 0);
  check(uroce_cm_destroy_event_channel(channel) == 0);
  return uroce_close_device(context);
}
