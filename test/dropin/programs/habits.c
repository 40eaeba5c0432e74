/* What programs do around their verbs. The argument names one habit; status 0 says it went well. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "loop.h"

static void write_data(struct loop* loop) {
  for (unsigned round = 0; round < 10; ++round) write_and_compare(loop, round);
}

static void sleep_while_written_to(struct loop* loop) {
  volatile char* bytes = loop->mr->addr;
  bytes[HALF - 1] = 1;
  post_write(loop, loop->mr, HALF);
  while (bytes[2 * HALF - 1] != 1) usleep(1000);
}

static void unmap_target(struct loop* loop) {
  CHECK(munmap((char*)loop->mr->addr + HALF, HALF) == 0);
  post_write(loop, loop->mr, HALF);
  const enum ibv_wc_status status = await_completion(loop);
  CHECK(status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR);
}

static void unmap_source(struct loop* loop) {
  CHECK(munmap(loop->mr->addr, HALF) == 0);
  post_write(loop, loop->mr, HALF);
  CHECK(await_completion(loop) == IBV_WC_LOC_PROT_ERR);
}

/* As a garbage collector may. The second loop would take the first one's memory, were that free. */
static void close_before_destroying(struct loop* loop) {
  struct loop closed = make_loop(open_first_device());
  struct ibv_mw* window = ibv_alloc_mw(closed.pd, IBV_MW_TYPE_1);
  CHECK(window != NULL);
  const int events = closed.context->async_fd;
  CHECK(ibv_close_device(closed.context) == 0);
  CHECK(fcntl(events, F_GETFD) == -1);

  struct loop later = make_loop(loop->context);
  CHECK(ibv_dealloc_mw(window) == 0);
  destroy_loop(&closed);
  write_data(&later);
  destroy_loop(&later);
}

static void crash(struct loop* loop) {
  CHECK(mprotect(loop->mr->addr, HALF, PROT_NONE) == 0);
  *(volatile char*)loop->mr->addr = 1;
}

static void ask_too_much(struct loop* loop) {
  CHECK(ibv_create_cq(loop->context, 1 << 30, NULL, NULL, 0) == NULL);
  CHECK(errno == EINVAL);
}

static atomic_int alarms;

static void count_alarm(int signal) {
  (void)signal;
  ++alarms;
}

static void* write_after_three_alarms(void* loop) {
  while (alarms < 3) usleep(1000);
  post_write(loop, ((struct loop*)loop)->mr, HALF);
  return NULL;
}

static void mask_alarm(int how) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGALRM);
  CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static void repeat_alarm(int flags, long microseconds) {
  const struct sigaction action = {.sa_handler = count_alarm, .sa_flags = flags};
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  CHECK(sigaction(SIGALRM, &action, NULL) == 0);
  CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static int await_cq_event(struct loop* loop) {
  struct ibv_cq* cq = NULL;
  void* cookie = NULL;
  if (ibv_get_cq_event(loop->channel, &cq, &cookie) != 0) return errno;
  ibv_ack_cq_events(cq, 1);
  return 0;
}

static void interrupt_waits(struct loop* loop) {
  struct ibv_async_event event;
  repeat_alarm(0, 10000);
  CHECK(await_cq_event(loop) == EINTR);
  CHECK(ibv_get_async_event(loop->context, &event) == -1);
  CHECK(errno == EINTR);
  repeat_alarm(0, 0);
}

static void restart_wait(struct loop* loop) {
  pthread_t writer;
  CHECK(ibv_req_notify_cq(loop->cq, 0) == 0);
  mask_alarm(SIG_BLOCK);
  CHECK(pthread_create(&writer, NULL, write_after_three_alarms, loop) == 0);
  mask_alarm(SIG_UNBLOCK);
  repeat_alarm(SA_RESTART, 10000);
  CHECK(await_cq_event(loop) == 0);
  CHECK(alarms >= 3);
  CHECK(pthread_join(writer, NULL) == 0);
  repeat_alarm(0, 0);
}

/* The signal would end the program if any thread but this one could take it. */
static void block_a_signal(struct loop* loop) {
  mask_alarm(SIG_BLOCK);
  CHECK(kill(getpid(), SIGALRM) == 0);
  write_data(loop);
  usleep(20000);
  sigset_t pending;
  CHECK(sigpending(&pending) == 0);
  CHECK(sigismember(&pending, SIGALRM) == 1);
}

static void* wait_for_ever(void* loop) {
  await_cq_event(loop);
  return NULL;
}

static void cancel_waits(struct loop* loop) {
  for (useconds_t delay = 0; delay < 5000; delay = 2 * delay + 10) {
    pthread_t waiter;
    void* result = NULL;
    CHECK(pthread_create(&waiter, NULL, wait_for_ever, loop) == 0);
    usleep(delay);
    CHECK(pthread_cancel(waiter) == 0);
    CHECK(pthread_join(waiter, &result) == 0);
    CHECK(result == PTHREAD_CANCELED);
  }
  write_data(loop);
}

static void poll_the_channel(struct loop* loop) {
  struct pollfd channel = {loop->channel->fd, POLLIN, 0};
  CHECK(fcntl(channel.fd, F_SETFL, O_NONBLOCK) == 0);
  CHECK(ibv_req_notify_cq(loop->cq, 0) == 0);
  CHECK(await_cq_event(loop) == EAGAIN);
  post_write(loop, loop->mr, HALF);
  CHECK(poll(&channel, 1, -1) == 1);
  CHECK(await_cq_event(loop) == 0);
  CHECK(poll(&channel, 1, 0) == 0);
}

static void leave_at_once(int signal) {
  (void)signal;
  exit(0); /* NOLINT(bugprone-signal-handler): programs do this, perftest among them. */
}

static void exit_from_a_handler(struct loop* loop) {
  signal(SIGALRM, leave_at_once);
  ualarm(20000, 0);
  for (;;) {
    post_write(loop, loop->mr, HALF);
    await_completion(loop);
  }
}

/* These verbs are later than the headers may be. */
static void use_a_device_buffer(struct loop* loop) {
  void* (*allocate)(struct ibv_pd*, size_t, void**) =
      dlvsym(RTLD_DEFAULT, "ibv_alloc_buf", "IBVERBS_1.17");
  struct ibv_mr* (*enrol)(struct ibv_pd*, void*, void*, size_t, int) =
      dlvsym(RTLD_DEFAULT, "ibv_reg_buf_mr", "IBVERBS_1.17");
  void (*release)(void*) = dlvsym(RTLD_DEFAULT, "ibv_free_buf", "IBVERBS_1.17");
  const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  void* buffer = NULL;
  char* bytes = allocate(loop->pd, HALF, &buffer);
  CHECK(enrol(loop->pd, buffer, bytes + 1, HALF, access) == NULL);
  CHECK(errno == EINVAL);
  struct ibv_mr* mr = enrol(loop->pd, buffer, bytes, HALF, access);
  memset(loop->mr->addr, 'x', HALF);
  post_write(loop, mr, 0);
  CHECK(await_completion(loop) == IBV_WC_SUCCESS);
  CHECK(bytes[HALF - 1] == 'x');
  CHECK(ibv_dereg_mr(mr) == 0);
  release(buffer);
}

static void resolve_own_address(struct loop* loop) {
  struct ibv_qp_attr attr;
  struct ibv_qp_init_attr init;
  uint8_t mac[6] = {0};
  uint16_t vlan = 0;
  CHECK(ibv_query_qp(loop->qps[0], &attr, IBV_QP_AV, &init) == 0);
  CHECK(ibv_resolve_eth_l2_from_gid(loop->context, &attr.ah_attr, mac, &vlan) == 0);
  const __be64 guid = ibv_get_device_guid(loop->context->device);
  CHECK(vlan == 0xffff);
  CHECK(memcmp(mac + 3, (const char*)&guid + 5, 3) == 0);
}

static const struct {
  const char* name;
  void (*run)(struct loop*);
} habits[] = {
    {"write", write_data},
    {"sleep-while-written-to", sleep_while_written_to},
    {"unmap-target", unmap_target},
    {"unmap-source", unmap_source},
    {"crash", crash},
    {"ask-too-much", ask_too_much},
    {"close-before-destroying", close_before_destroying},
    {"interrupt-waits", interrupt_waits},
    {"restart-wait", restart_wait},
    {"block-a-signal", block_a_signal},
    {"cancel-waits", cancel_waits},
    {"poll-the-channel", poll_the_channel},
    {"exit-from-a-handler", exit_from_a_handler},
    {"use-a-device-buffer", use_a_device_buffer},
    {"resolve-own-address", resolve_own_address},
};

/* What opening and using the device must leave alone. */
struct surroundings {
  cpu_set_t cpus;
  sigset_t blocked;
  struct rlimit files;
};

static void look_around(struct surroundings* seen) {
  memset(seen, 0, sizeof *seen);
  CHECK(sched_getaffinity(0, sizeof seen->cpus, &seen->cpus) == 0);
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &seen->blocked) == 0);
  CHECK(getrlimit(RLIMIT_NOFILE, &seen->files) == 0);
}

int main(int argc, char** argv) {
  size_t chosen = 0;
  CHECK(argc == 2);
  while (strcmp(habits[chosen].name, argv[1]) != 0)
    CHECK(++chosen < sizeof habits / sizeof *habits);

  struct surroundings before;
  struct surroundings after;
  look_around(&before);
  struct loop loop = make_loop(open_first_device());
  look_around(&after);
  CHECK(memcmp(&before, &after, sizeof before) == 0);

  habits[chosen].run(&loop);
  destroy_loop(&loop);
  return ibv_close_device(loop.context);
}
