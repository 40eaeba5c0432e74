/* Usage: last-message server ADDRESS _exit|exec|signal
 *        last-message client ADDRESS
 *
 * The server answers each of the client's SENDs at once, but for the last: there it ends abruptly.
 * The client asks for a completion of each, and needs every one to be a success. */
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "loop.h"

enum { MESSAGES = 50 };

static void await_success(struct ibv_cq* cq) {
  struct ibv_wc wc;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(cq, 1, &wc);
  CHECK(count == 1);
  CHECK(wc.status == IBV_WC_SUCCESS);
}

static void end_abruptly(const char* how) {
  if (strcmp(how, "exec") == 0) execlp("true", "true", NULL);
  if (strcmp(how, "signal") == 0) raise(SIGKILL);
  _exit(0);
}

/* Returns a connected id, with a receive posted for every message. */
static struct rdma_cm_id* connect_ends(bool is_server, const char* address) {
  const struct rdma_addrinfo hints = {.ai_flags = is_server ? RAI_PASSIVE : 0,
                                      .ai_port_space = RDMA_PS_TCP};
  struct ibv_qp_init_attr attr = {.cap = {2 * MESSAGES, MESSAGES, 1, 1}, .qp_type = IBV_QPT_RC};
  struct rdma_addrinfo* info = NULL;
  struct rdma_cm_id* id = NULL;
  CHECK(rdma_getaddrinfo(address, "7471", &hints, &info) == 0);
  CHECK(rdma_create_ep(&id, info, NULL, &attr) == 0);
  if (is_server) {
    CHECK(rdma_listen(id, 1) == 0);
    CHECK(write(STDOUT_FILENO, "listening\n", 10) == 10);
    CHECK(rdma_get_request(id, &id) == 0);
  }
  for (int i = 0; i < MESSAGES; ++i) CHECK(rdma_post_recvv(id, NULL, NULL, 0) == 0);
  CHECK((is_server ? rdma_accept(id, NULL) : rdma_connect(id, NULL)) == 0);
  return id;
}

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  const bool is_server = strcmp(argv[1], "server") == 0;
  struct rdma_cm_id* id = connect_ends(is_server, argv[2]);
  for (int left = MESSAGES - 1; left >= 0; --left) {
    if (is_server) {
      await_success(id->recv_cq);
      if (left == 0) end_abruptly(argv[3]);
      CHECK(rdma_post_sendv(id, NULL, NULL, 0, 0) == 0);
    } else {
      CHECK(rdma_post_sendv(id, NULL, NULL, 0, IBV_SEND_SIGNALED) == 0);
      await_success(id->send_cq);
      if (left != 0) await_success(id->recv_cq);
    }
  }
  return 0;
}
