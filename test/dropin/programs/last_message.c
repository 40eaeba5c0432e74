/* Usage: last-message send|write|disconnect ADDRESS [HOW]
 *
 * With HOW it is the server, and otherwise the client.
 *
 * send: the server answers each SEND at once, but for the last: there it ends as HOW says.
 * write: the server spins on a word that the client WRITEs, and then ends as HOW says.
 * In both, the client needs every completion to be a success.
 * disconnect: the client makes many connections, and exits while its port is slow. The server
 * needs a disconnect for each. */
#undef NDEBUG
#include <assert.h>
#include <fcntl.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "loop.h"

enum { MESSAGES = 50, CONNECTIONS = 100 };

static _Atomic uint64_t word;
static atomic_bool is_ack_delayed;
static atomic_bool is_port_slow;

/* An AF_PACKET port sends through this. It delays the WRITE's ACK, as a busy scheduler might. */
ssize_t slow_sendto(int fd, const void* bytes, size_t size, int flags, const void* address,
                    socklen_t address_size) __asm__("sendto");
ssize_t slow_sendto(int fd, const void* bytes, size_t size, int flags, const void* address,
                    socklen_t address_size) {
  if (word != 0 && !atomic_exchange(&is_ack_delayed, true)) usleep(50000);
  if (is_port_slow) usleep(150000);
  return syscall(SYS_sendto, fd, bytes, size, flags, address, address_size);
}

static bool is(const char* one, const char* other) { return strcmp(one, other) == 0; }

static void await_success(struct ibv_cq* cq) {
  struct ibv_wc wc;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(cq, 1, &wc);
  CHECK(count == 1);
  CHECK(wc.status == IBV_WC_SUCCESS);
}

/* The kernel sends it, as it does another process's. It is unblocked only during the wait, as it is
 * in an event loop. */
static void await_signal(int number) {
  sigset_t blocked;
  sigset_t during_wait;
  sigemptyset(&blocked);
  sigaddset(&blocked, number);
  CHECK(sigprocmask(SIG_BLOCK, &blocked, &during_wait) == 0);
  timer_t timer = NULL;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
  sigsuspend(&during_wait);
}

static void write_to_closed_pipe(void) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  close(ends[0]);
  CHECK(write(ends[1], "", 1) == 1);
}

static void end_abruptly(const char* how) {
  char* words[] = {"true", NULL};
  char* variables[] = {"STATUS=3", NULL};
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  if (is(how, "_exit")) _exit(0);
  if (is(how, "quick_exit")) quick_exit(0);
  if (is(how, "exit_group")) syscall(SYS_exit_group, 0);
  if (is(how, "execlp")) execlp("true", "true", NULL);
  if (is(how, "execle")) execle("/bin/sh", "sh", "-c", "exit $STATUS", NULL, variables);
  if (is(how, "fexecve")) fexecve(open("/bin/true", O_RDONLY), words, variables);
  if (is(how, "raise")) raise(SIGKILL);
  if (is(how, "kill")) kill(getpid(), SIGTERM);
  if (is(how, "alarm")) await_signal(SIGALRM);
  if (is(how, "restored")) {
    CHECK(signal(SIGALRM, SIG_IGN) == SIG_DFL);
    struct sigaction old;
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL) == 0);
    CHECK(sigaction(SIGALRM, NULL, &old) == 0);
    CHECK(old.sa_handler == SIG_DFL);
    await_signal(SIGALRM);
  }
  if (is(how, "realtime")) await_signal(SIGRTMIN);
  if (is(how, "pipe")) write_to_closed_pipe();
  if (is(how, "fault")) *(volatile char*)"read-only" = 0;
  if (is(how, "abort")) abort();
  assert(!is(how, "assert"));
  CHECK(false);
}

static struct rdma_cm_id* create_endpoint(bool is_server, const char* address) {
  const struct rdma_addrinfo hints = {.ai_flags = is_server ? RAI_PASSIVE : 0,
                                      .ai_port_space = RDMA_PS_TCP};
  struct ibv_qp_init_attr attr = {.cap = {2 * MESSAGES, MESSAGES, 1, 1, sizeof word},
                                  .qp_type = IBV_QPT_RC};
  struct rdma_addrinfo* info = NULL;
  struct rdma_cm_id* id = NULL;
  CHECK(rdma_getaddrinfo(address, "7471", &hints, &info) == 0);
  CHECK(rdma_create_ep(&id, info, NULL, &attr) == 0);
  rdma_freeaddrinfo(info);
  if (is_server) {
    CHECK(rdma_listen(id, 1) == 0);
    CHECK(write(STDOUT_FILENO, "listening\n", 10) == 10);
  }
  return id;
}

/* Returns a connected id, with a receive posted for every message. The server's private data is an
 * ibv_sge for its word. */
static struct rdma_cm_id* connect_ends(bool is_server, const char* address) {
  struct rdma_cm_id* id = create_endpoint(is_server, address);
  if (is_server) CHECK(rdma_get_request(id, &id) == 0);
  for (int i = 0; i < MESSAGES; ++i) CHECK(rdma_post_recvv(id, NULL, NULL, 0) == 0);
  const struct ibv_mr* mr = rdma_reg_write(id, (void*)&word, sizeof word);
  CHECK(mr != NULL);
  const struct ibv_sge place = {(uintptr_t)&word, sizeof word, mr->rkey};
  struct rdma_conn_param reply = {&place, sizeof place, .rnr_retry_count = 7};
  CHECK((is_server ? rdma_accept(id, &reply) : rdma_connect(id, NULL)) == 0);
  return id;
}

static void trade_sends(struct rdma_cm_id* id, const char* how) {
  for (int left = MESSAGES - 1; left >= 0; --left) {
    if (how != NULL) {
      await_success(id->recv_cq);
      if (left == 0) end_abruptly(how);
      CHECK(rdma_post_sendv(id, NULL, NULL, 0, 0) == 0);
    } else {
      CHECK(rdma_post_sendv(id, NULL, NULL, 0, IBV_SEND_SIGNALED) == 0);
      await_success(id->send_cq);
      if (left != 0) await_success(id->recv_cq);
    }
  }
}

/* The server's SEND says that it calls no more verbs, so its progress thread takes the WRITE. */
static void trade_a_write(struct rdma_cm_id* id, const char* how) {
  if (how != NULL) {
    CHECK(rdma_post_sendv(id, NULL, NULL, 0, 0) == 0);
    while (!is_ack_delayed) usleep(100);
    end_abruptly(how);
  }
  const struct ibv_sge* place = id->event->param.conn.private_data;
  uint64_t value = 1;
  await_success(id->recv_cq);
  CHECK(rdma_post_write(id, NULL, &value, sizeof value, NULL, IBV_SEND_SIGNALED | IBV_SEND_INLINE,
                        place->addr, place->lkey) == 0);
  await_success(id->send_cq);
}

static void await_disconnects(const char* address) {
  struct rdma_cm_id* listener = create_endpoint(true, address);
  struct rdma_event_channel* channel = rdma_create_event_channel();
  CHECK(rdma_migrate_id(listener, channel) == 0);
  struct rdma_conn_param reply = {.qp_num = 2};
  for (int left = CONNECTIONS; left > 0;) {
    struct rdma_cm_event* event = NULL;
    CHECK(rdma_get_cm_event(channel, &event) == 0);
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      ++reply.qp_num;
      CHECK(rdma_accept(event->id, &reply) == 0);
    }
    left -= event->event == RDMA_CM_EVENT_DISCONNECTED;
    rdma_ack_cm_event(event);
  }
}

static void connect_many(const char* address) {
  for (int i = 0; i < CONNECTIONS; ++i) {
    CHECK(rdma_connect(create_endpoint(false, address), NULL) == 0);
  }
  is_port_slow = true;
}

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  const char* how = argv[3];
  if (is(argv[1], "disconnect")) {
    (how != NULL ? await_disconnects : connect_many)(argv[2]);
  } else {
    (is(argv[1], "send") ? trade_sends : trade_a_write)(connect_ends(how != NULL, argv[2]), how);
  }
  return 0;
}
