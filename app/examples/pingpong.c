/* Two programs connect through the connection manager, and bounce a number.
 *
 *   pingpong EAL-OPTIONS -- 192.0.2.1/24              the server
 *   pingpong EAL-OPTIONS -- 192.0.2.2/24 192.0.2.1    the client
 */
#include <arpa/inet.h>
#include <err.h>
#include <rte_cycles.h>
#include <rte_eal.h>
#include <stdio.h>
#include <uroce/uroce.h>

enum { ROUNDS = 1000, SERVICE_PORT = 7471, TIMEOUT_MS = 5000 };

static void check(int holds) {
  if (!holds) errx(1, "%s", uroce_last_error());
}

static struct rdma_cm_id* await(struct rdma_event_channel* channel, enum rdma_cm_event_type type) {
  struct rdma_cm_event* event;
  check(uroce_cm_get_event(channel, &event) == 0);
  if (event->event != type) {
    errx(1, "%s: %s", uroce_cm_event_str(event->event), uroce_cm_status_str(event));
  }
  struct rdma_cm_id* id = event->id;
  uroce_cm_ack_event(event);
  return id;
}

/* Returns an id that is ready for its QP. */
static struct rdma_cm_id* meet(struct rdma_event_channel* channel, const char* server) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(SERVICE_PORT)};
  struct rdma_cm_id* id;
  check(uroce_cm_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  if (server == NULL) {
    check(uroce_cm_bind_addr(id, (struct sockaddr*)&address) == 0 && uroce_cm_listen(id, 1) == 0);
    warnx("listening");
    return await(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
  }
  if (inet_pton(AF_INET, server, &address.sin_addr) != 1)
    errx(2, "the server is not an IPv4 address");
  check(uroce_cm_resolve_addr(id, NULL, (struct sockaddr*)&address, TIMEOUT_MS) == 0);
  await(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  check(uroce_cm_resolve_route(id, TIMEOUT_MS) == 0);
  return await(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static void post_receive(struct ibv_qp* qp, const struct ibv_mr* inbox) {
  struct ibv_sge sge = {(uintptr_t)inbox->addr, inbox->length, inbox->lkey};
  struct ibv_recv_wr request = {.sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* bad;
  check(ibv_post_recv(qp, &request, &bad) == 0);
}

static void send_number(struct ibv_qp* qp, uint64_t number) {
  struct ibv_sge sge = {(uintptr_t)&number, sizeof number, 0};
  struct ibv_send_wr request = {
      .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
  struct ibv_send_wr* bad;
  check(ibv_post_send(qp, &request, &bad) == 0);
}

/* Polling an empty CQ also runs the protocol. */
static uint64_t receive_number(struct ibv_qp* qp, const struct ibv_mr* inbox) {
  struct ibv_wc wc;
  while (ibv_poll_cq(qp->recv_cq, 1, &wc) == 0) continue;
  if (wc.status != IBV_WC_SUCCESS) errx(1, "%s", uroce_vendor_err_str(wc.vendor_err));
  const uint64_t number = *(uint64_t*)inbox->addr;
  post_receive(qp, inbox);
  return number;
}

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used < 2) errx(2, "usage: EAL-OPTIONS -- ADDRESS/LENGTH [SERVER]");
  const char* server = argv[used + 2];
  const struct uroce_port_attr port = {.size = sizeof port, .address = argv[used + 1]};
  struct ibv_context* context = uroce_open_device(&port, NULL);
  check(context != NULL);

  uint64_t number = 0;
  struct ibv_pd* pd = uroce_alloc_pd(context);
  struct ibv_cq* cq = uroce_create_cq(context, 16, NULL, NULL, 0);
  struct rdma_event_channel* channel = uroce_cm_create_event_channel(context);
  check(pd != NULL && cq != NULL && channel != NULL);
  struct ibv_mr* inbox = uroce_reg_mr(pd, &number, sizeof number, IBV_ACCESS_LOCAL_WRITE);
  struct rdma_cm_id* id = meet(channel, server);
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {8, 1, 1, 1, sizeof number}, .qp_type = IBV_QPT_RC};
  check(inbox != NULL && uroce_cm_create_qp(id, pd, &shape) == 0);
  post_receive(id->qp, inbox);
  check((server != NULL ? uroce_cm_connect(id, NULL) : uroce_cm_accept(id, NULL)) == 0);
  await(channel, RDMA_CM_EVENT_ESTABLISHED);

  const uint64_t start = rte_get_timer_cycles();
  uint64_t ball = 0;
  for (int round = 0; round < ROUNDS; ++round) {
    if (server != NULL) send_number(id->qp, ball + 1);
    ball = receive_number(id->qp, inbox);
    if (server == NULL) send_number(id->qp, ball + 1);
  }
  printf("received %d after %d round trips of %.1f us\n", (int)ball, ROUNDS,
         1e6 * (rte_get_timer_cycles() - start) / rte_get_timer_hz() / ROUNDS);

  if (server != NULL) check(uroce_cm_disconnect(id) == 0);
  await(channel, RDMA_CM_EVENT_DISCONNECTED);
  if (server == NULL) check(uroce_cm_disconnect(id) == 0);
  return uroce_close_device(context);
}
