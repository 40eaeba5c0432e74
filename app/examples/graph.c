/* uroce as two nodes of an rte_graph, on port 0, which stays the application's:
 *
 *   port_rx --> uroce_filter --> application        uroce_poll --> port_tx
 *
 * Between two walks of the graph it serves one client of the pingpong example.
 *
 *   graph EAL-OPTIONS -- 192.0.2.1/24
 */
#define ALLOW_EXPERIMENTAL_API /* DPDK 22.11's graph library */

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <rte_ethdev.h>
#include <rte_graph.h>
#include <rte_graph_worker.h>
#include <stdio.h>
#include <uroce/uroce.h>

/* A node's array of objects starts with room for more than a burst. */
enum { PORT = 0, QUEUE = 0, ENGINE = 0, BURST = 32, SERVICE_PORT = 7471 };

static struct ibv_context* context;
static uint64_t other_frames;

static void check(int holds) {
  if (!holds) errx(1, "%s", uroce_last_error());
}

static uint16_t pass_on(struct rte_graph* graph, struct rte_node* node, void** mbufs, int count) {
  if (count > 0) rte_node_enqueue(graph, node, 0, mbufs, count);
  return count;
}

static uint16_t port_rx(struct rte_graph* graph, struct rte_node* node, void** mbufs,
                        uint16_t count __rte_unused) {
  return pass_on(graph, node, mbufs,
                 rte_eth_rx_burst(PORT, QUEUE, (struct rte_mbuf**)mbufs, BURST));
}

/* Keeps the device's RoCE frames, and passes all others on. */
static uint16_t filter(struct rte_graph* graph, struct rte_node* node, void** mbufs,
                       uint16_t count) {
  pass_on(graph, node, mbufs, uroce_filter_burst(context, ENGINE, (struct rte_mbuf**)mbufs, count));
  return count;
}

/* A source node, so that the engine's timers run on each walk, with or without traffic. */
static uint16_t poll_engine(struct rte_graph* graph, struct rte_node* node, void** mbufs,
                            uint16_t count __rte_unused) {
  uroce_poll_engine(context, ENGINE);
  return pass_on(graph, node, mbufs,
                 uroce_collect_burst(context, ENGINE, (struct rte_mbuf**)mbufs, BURST));
}

/* Stands for the rest of the application's graph. */
static uint16_t application(struct rte_graph* graph __rte_unused,
                            struct rte_node* node __rte_unused, void** mbufs, uint16_t count) {
  other_frames += count;
  rte_pktmbuf_free_bulk((struct rte_mbuf**)mbufs, count);
  return count;
}

/* What a full queue drops, a reliable connection sends again. */
static uint16_t port_tx(struct rte_graph* graph __rte_unused, struct rte_node* node __rte_unused,
                        void** mbufs, uint16_t count) {
  const uint16_t sent = rte_eth_tx_burst(PORT, QUEUE, (struct rte_mbuf**)mbufs, count);
  rte_pktmbuf_free_bulk((struct rte_mbuf**)mbufs + sent, count - sent);
  return sent;
}

static struct rte_node_register rx_node = {.name = "port_rx",
                                           .flags = RTE_NODE_SOURCE_F,
                                           .process = port_rx,
                                           .nb_edges = 1,
                                           .next_nodes = {"uroce_filter"}};
static struct rte_node_register filter_node = {
    .name = "uroce_filter", .process = filter, .nb_edges = 1, .next_nodes = {"application"}};
static struct rte_node_register poll_node = {.name = "uroce_poll",
                                             .flags = RTE_NODE_SOURCE_F,
                                             .process = poll_engine,
                                             .nb_edges = 1,
                                             .next_nodes = {"port_tx"}};
static struct rte_node_register application_node = {.name = "application", .process = application};
static struct rte_node_register tx_node = {.name = "port_tx", .process = port_tx};
RTE_NODE_REGISTER(rx_node)
RTE_NODE_REGISTER(filter_node)
RTE_NODE_REGISTER(poll_node)
RTE_NODE_REGISTER(application_node)
RTE_NODE_REGISTER(tx_node)

static struct rte_mempool* start_port(void) {
  const struct rte_eth_conf conf = {0};
  struct rte_mempool* pool =
      rte_pktmbuf_pool_create("frames", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
  if (pool == NULL || rte_eth_dev_configure(PORT, 1, 1, &conf) != 0 ||
      rte_eth_rx_queue_setup(PORT, QUEUE, 1024, SOCKET_ID_ANY, NULL, pool) != 0 ||
      rte_eth_tx_queue_setup(PORT, QUEUE, 1024, SOCKET_ID_ANY, NULL) != 0 ||
      rte_eth_dev_start(PORT) != 0) {
    errx(1, "cannot start port 0");
  }
  return pool;
}

static struct rte_graph* create_graph(void) {
  /* The nodes that these two lead to come along. */
  const char* sources[] = {"port_rx", "uroce_poll"};
  struct rte_graph_param shape = {
      .socket_id = SOCKET_ID_ANY, .nb_node_patterns = RTE_DIM(sources), .node_patterns = sources};
  if (rte_graph_create("worker", &shape) == RTE_GRAPH_ID_INVALID) errx(1, "cannot make the graph");
  return rte_graph_lookup("worker");
}

static struct rdma_cm_id* await(struct rte_graph* graph, struct rdma_event_channel* channel) {
  struct rdma_cm_event* event;
  while (uroce_cm_get_event(channel, &event) != 0) rte_graph_walk(graph);
  struct rdma_cm_id* id = event->id;
  uroce_cm_ack_event(event);
  return id;
}

static void post_receive(struct ibv_qp* qp, const struct ibv_mr* inbox) {
  struct ibv_sge sge = {(uintptr_t)inbox->addr, inbox->length, inbox->lkey};
  struct ibv_recv_wr request = {.sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* bad;
  check(ibv_post_recv(qp, &request, &bad) == 0);
}

static void answer(struct ibv_qp* qp, const struct ibv_mr* inbox) {
  const uint64_t number = *(uint64_t*)inbox->addr + 1;
  struct ibv_sge sge = {(uintptr_t)&number, sizeof number, 0};
  struct ibv_send_wr request = {
      .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
  struct ibv_send_wr* bad;
  post_receive(qp, inbox);
  check(ibv_post_send(qp, &request, &bad) == 0);
}

int main(int argc, char** argv) {
  enum { ROUNDS = 1000 };
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used != 2) errx(2, "usage: EAL-OPTIONS -- ADDRESS/LENGTH");
  struct rte_mempool* pool = start_port();
  const struct uroce_port_attr port = {
      .size = sizeof port, .address = argv[used + 1], .port_id = PORT, .pools = &pool};
  /* The engine then runs in its own node, and polling a CQ only reads the CQ. */
  const struct uroce_device_attr device = {.size = sizeof device,
                                           .flags = UROCE_DEVICE_DEDICATED_POLLING};
  context = uroce_open_device(&port, &device);
  check(context != NULL);
  struct rte_graph* graph = create_graph();

  uint64_t number = 0;
  struct ibv_pd* pd = uroce_alloc_pd(context);
  struct ibv_cq* cq = uroce_create_cq(context, 16, NULL, NULL, 0);
  struct rdma_event_channel* channel = uroce_cm_create_event_channel(context);
  check(pd != NULL && cq != NULL && channel != NULL);
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  struct ibv_mr* inbox = uroce_reg_mr(pd, &number, sizeof number, IBV_ACCESS_LOCAL_WRITE);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(SERVICE_PORT)};
  struct rdma_cm_id* id;
  check(inbox != NULL && uroce_cm_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  check(uroce_cm_bind_addr(id, (struct sockaddr*)&address) == 0 && uroce_cm_listen(id, 1) == 0);
  warnx("listening");

  id = await(graph, channel);
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {8, 1, 1, 1, sizeof number}, .qp_type = IBV_QPT_RC};
  check(uroce_cm_create_qp(id, pd, &shape) == 0);
  post_receive(id->qp, inbox);
  check(uroce_cm_accept(id, NULL) == 0);
  await(graph, channel);

  for (int answered = 0; answered < ROUNDS;) {
    rte_graph_walk(graph);
    struct ibv_wc wc;
    if (ibv_poll_cq(cq, 1, &wc) == 0) continue;
    if (wc.status != IBV_WC_SUCCESS) errx(1, "%s", uroce_vendor_err_str(wc.vendor_err));
    answer(id->qp, inbox);
    ++answered;
  }
  /* The last answer goes out before the disconnect flushes the QP. */
  rte_graph_walk(graph);
  check(uroce_cm_disconnect(id) == 0);
  await(graph, channel);
  printf("answered %d, and passed on %" PRIu64 " other frames\n", ROUNDS, other_frames);
  return uroce_close_device(context);
}
