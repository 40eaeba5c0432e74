/* Forks while other threads move data. With "refused", a child must get no device at all. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

enum { CHILDREN = 12 };

static atomic_bool done;

static void* keep_writing(void* loop) {
  for (unsigned round = 0; !done; ++round) write_and_compare(loop, round);
  return NULL;
}

static bool has_event(const struct loop* loop) {
  struct pollfd channel = {loop->channel->fd, POLLIN, 0};
  return poll(&channel, 1, 0) == 1;
}

static void check_dead(struct ibv_qp* qp) {
  struct ibv_qp_attr attr;
  struct ibv_qp_init_attr init;
  CHECK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0);
  CHECK(attr.qp_state == IBV_QPS_ERR);
}

/* New QPs on the inherited context, PD, region and CQ; the event comes with no verb called. */
static void reuse(struct loop* loop) {
  struct pollfd channel = {loop->channel->fd, POLLIN, 0};
  destroy_qps(loop);
  connect_qps(loop);
  CHECK(ibv_req_notify_cq(loop->cq, 0) == 0);
  post_write(loop, loop->mr, HALF);
  CHECK(poll(&channel, 1, -1) == 1);
  CHECK(await_completion(loop) == IBV_WC_SUCCESS);
  write_and_compare(loop, (unsigned)getpid());
}

static void be_child(int number, struct loop* busy, struct loop* quiet, bool refused) {
  if (number % 4 == 0) execlp("true", "true", NULL);
  check_dead(busy->qps[0]);
  if (refused) {
    CHECK(ibv_open_device(busy->context->device) == NULL);
  } else if (number % 4 == 1) {
    reuse(busy);
  } else if (number % 4 == 2) {
    struct loop fresh = make_loop(open_first_device());
    write_and_compare(&fresh, 1);
  }
  destroy_loop(busy);
  destroy_loop(quiet);
  exit(ibv_close_device(busy->context));
}

int main(int argc, char** argv) {
  const bool refused = argc == 2 && strcmp(argv[1], "refused") == 0;
  struct loop busy = make_loop(open_first_device());
  struct loop quiet = make_loop(busy.context);
  CHECK(ibv_req_notify_cq(quiet.cq, 0) == 0);
  write_and_compare(&quiet, 0);

  pthread_t writer;
  CHECK(pthread_create(&writer, NULL, keep_writing, &busy) == 0);
  for (int number = 0; number < CHILDREN; ++number) {
    const pid_t child = fork();
    if (child == 0) be_child(number, &busy, &quiet, refused);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
  }
  done = true;
  CHECK(pthread_join(writer, NULL) == 0);

  /* No child has taken an event of ours, or given us one of its own. */
  CHECK(has_event(&quiet));
  CHECK(!has_event(&busy));
  write_and_compare(&quiet, 1);
  return 0;
}
