/* Prints the flow records that a forwarder exports (see records.h), and sleeps between them.
 *
 *   collector EAL-OPTIONS -- 192.0.2.1/24
 */
#include <fcntl.h>
#include <inttypes.h>
#include <rte_eal.h>
#include <stdio.h>

#include "records.h"

static struct flow_record ring[STREAM_SLOTS][STREAM_SLOT_SIZE / sizeof(struct flow_record)];

/* A WRITE with immediate uses up a receive, but none of its memory. */
static void allow_message(struct ibv_qp* qp) {
  struct ibv_recv_wr request = {0};
  struct ibv_recv_wr* bad;
  check(ibv_post_recv(qp, &request, &bad) == 0);
}

static void print_message(uint32_t number, uint32_t size) {
  for (size_t i = 0; size <= STREAM_SLOT_SIZE && i < size / sizeof(struct flow_record); ++i) {
    const struct flow_record* record = &ring[number % STREAM_SLOTS][i];
    char source[INET_ADDRSTRLEN];
    char destination[INET_ADDRSTRLEN];
    printf("%s:%u > %s:%u protocol %u: %" PRIu64 " packets, %" PRIu64 " bytes\n",
           inet_ntop(AF_INET, &record->source, source, sizeof source), ntohs(record->source_port),
           inet_ntop(AF_INET, &record->destination, destination, sizeof destination),
           ntohs(record->destination_port), record->protocol, record->packets, record->bytes);
  }
  fflush(stdout);
}

/* There is one ring, so a new connection replaces the old one. Returns the current one. */
static struct rdma_cm_id* take_event(struct rdma_event_channel* channel, struct rdma_cm_id* current,
                                     struct ibv_pd* pd, struct ibv_cq* cq) {
  struct rdma_cm_event* event;
  if (uroce_cm_get_event(channel, &event) != 0) return current;
  struct rdma_cm_id* id = event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : NULL;
  uroce_cm_ack_event(event);
  if (id == NULL) return current;
  if (current != NULL) {
    uroce_cm_destroy_qp(current);
    uroce_cm_destroy_id(current);
    for (struct ibv_wc wc; ibv_poll_cq(cq, 1, &wc) == 1;) continue;
  }
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {.max_recv_wr = STREAM_SLOTS}, .qp_type = IBV_QPT_RC};
  check(uroce_cm_create_qp(id, pd, &shape) == 0);
  /* A message lands before its last packet asks for a receive, so one slot must stay spare. */
  for (int i = 1; i < STREAM_SLOTS; ++i) allow_message(id->qp);
  /* It fails if the forwarder has given up meanwhile, and will ask again. */
  uroce_cm_accept(id, NULL);
  return id;
}

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used != 2) errx(2, "usage: EAL-OPTIONS -- ADDRESS/LENGTH");
  const struct uroce_port_attr port = {
      .size = sizeof port, .address = argv[used + 1], .flags = UROCE_PORT_INTERRUPTS};
  const struct uroce_device_attr device = {.size = sizeof device,
                                           .flags = UROCE_DEVICE_SINGLE_THREADED};
  struct ibv_context* context = uroce_open_device(&port, &device);
  check(context != NULL);
  struct ibv_pd* pd = uroce_alloc_pd(context);
  struct ibv_cq* cq = uroce_create_cq(context, STREAM_SLOTS, NULL, NULL, 0);
  struct rdma_event_channel* channel = uroce_cm_create_event_channel(context);
  check(pd != NULL && cq != NULL && channel != NULL);
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  check(uroce_reg_mr_keyed(pd, ring, sizeof ring, 0, access, STREAM_KEY) != NULL);

  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(COLLECTOR_PORT)};
  struct rdma_cm_id* listener;
  check(uroce_cm_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
  check(uroce_cm_bind_addr(listener, (struct sockaddr*)&address) == 0);
  check(uroce_cm_listen(listener, 1) == 0);
  warnx("listening");

  /* Each of these calls may run the protocol and leave work for another, so the sleep is bounded.
   */
  const int64_t longest_sleep_ns = 20000000;
  for (struct rdma_cm_id* forwarder = NULL;;) {
    const int frames = uroce_poll(context);
    forwarder = take_event(channel, forwarder, pd, cq);
    for (struct ibv_wc wc; ibv_poll_cq(cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS;) {
      print_message(ntohl(wc.imm_data), wc.byte_len);
      allow_message(forwarder->qp);
    }
    if (frames == 0) uroce_wait_engine(context, 0, longest_sleep_ns);
  }
}
