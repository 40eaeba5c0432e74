/* cm-crowd COUNT [USER]: that many processes connect to this one and sleep, until all are killed.
 * With USER it becomes that user once it listens, and then forks one more client. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

enum { TIMEOUT_MS = 20000 };

static struct sockaddr_in server_address(void) {
  return (struct sockaddr_in){AF_INET, htons(7471), {htonl(INADDR_LOOPBACK)}, {0}};
}

static struct rdma_cm_id* expect(struct rdma_event_channel* channel, enum rdma_cm_event_type type) {
  struct rdma_cm_event* event = NULL;
  CHECK(rdma_get_cm_event(channel, &event) == 0);
  CHECK(event->event == type);
  struct rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

static struct rdma_cm_id* create_id(void) {
  struct rdma_cm_id* id = NULL;
  struct rdma_event_channel* channel = rdma_create_event_channel();
  CHECK(channel != NULL);
  CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  return id;
}

static void create_qp(struct rdma_cm_id* id) {
  struct ibv_cq* cq = ibv_create_cq(id->verbs, 2, NULL, NULL, 0);
  struct ibv_qp_init_attr attr = {
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  CHECK(rdma_create_qp(id, NULL, &attr) == 0);
}

/* Each byte in the one pipe lets a client connect, and the end of the other kills them all. */
static int turns[2];
static int lives[2];

static void run_client(void) {
  char byte = 0;
  close(turns[1]);
  close(lives[1]);
  CHECK(read(turns[0], &byte, 1) == 1);
  struct sockaddr_in address = server_address();
  struct rdma_cm_id* id = create_id();
  CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr*)&address, TIMEOUT_MS) == 0);
  expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  CHECK(rdma_resolve_route(id, TIMEOUT_MS) == 0);
  expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  create_qp(id);
  CHECK(rdma_connect(id, NULL) == 0);
  expect(id->channel, RDMA_CM_EVENT_ESTABLISHED);
  CHECK(read(lives[0], &byte, 1) == 0);
  raise(SIGKILL);
}

static void fork_client(void) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) run_client();
}

int main(int argc, char** argv) {
  CHECK(argc >= 2);
  CHECK(pipe(turns) == 0);
  CHECK(pipe(lives) == 0);
  long count = strtol(argv[1], NULL, 10);
  for (long i = 0; i < count; ++i) fork_client();

  struct sockaddr_in address = server_address();
  struct rdma_cm_id* listener = create_id();
  CHECK(rdma_bind_addr(listener, (struct sockaddr*)&address) == 0);
  CHECK(rdma_listen(listener, 1) == 0);
  if (argc > 2) {
    CHECK(setuid((uid_t)strtol(argv[2], NULL, 10)) == 0);
    fork_client();
    ++count;
  }
  for (long i = 0; i < count; ++i) {
    CHECK(write(turns[1], "", 1) == 1);
    struct rdma_cm_id* id = expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    create_qp(id);
    CHECK(rdma_accept(id, NULL) == 0);
    expect(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
  }
  close(lives[1]);
  for (long i = 0; i < count; ++i) expect(listener->channel, RDMA_CM_EVENT_DISCONNECTED);
  for (int status = 0; wait(&status) > 0;) CHECK(WTERMSIG(status) == SIGKILL);
  return 0;
}
