/* Programs with something to report. `mistakes` makes three of its own and exits. `waits` prints
 * its QP's number, each asynchronous event, and the completion of a WRITE after each.
 * `floods` keeps posting to full queues. `clean` destroys all that it made. */
#include <stdio.h>
#include <string.h>

#include "loop.h"

static void make_mistakes(struct loop* loop) {
  CHECK(ibv_dealloc_pd(loop->pd) != 0);
  post_write(loop, loop->mr, 2 * HALF);
  CHECK(await_completion(loop) == IBV_WC_REM_ACCESS_ERR);
  destroy_qps(loop);
}

static void flood(struct loop* loop) {
  enum { POSTS = 1000 };
  struct ibv_send_wr unsignalled = {.opcode = IBV_WR_RDMA_WRITE};
  struct ibv_recv_wr receive = {0};
  struct ibv_send_wr* bad_send = NULL;
  struct ibv_recv_wr* bad_receive = NULL;
  for (int posts = 0; posts < POSTS; ++posts) {
    ibv_post_send(loop->qps[0], &unsignalled, &bad_send);
    ibv_post_recv(loop->qps[0], &receive, &bad_receive);
  }
  CHECK(bad_send != NULL);
  CHECK(bad_receive != NULL);
  destroy_loop(loop);
}

static void print_events(const struct loop* loop) {
  printf("qpn %u\n", loop->qps[0]->qp_num);
  for (struct ibv_async_event event; ibv_get_async_event(loop->context, &event) == 0;) {
    printf("event: %s\n", ibv_event_type_str(event.event_type));
    ibv_ack_async_event(&event);
    post_write(loop, loop->mr, HALF);
    printf("write: %s\n", ibv_wc_status_str(await_completion(loop)));
  }
}

int main(int count, char** words) {
  CHECK(count == 2);
  setlinebuf(stdout);
  struct loop loop = make_loop(open_first_device());
  if (strcmp(words[1], "mistakes") == 0) {
    make_mistakes(&loop);
  } else if (strcmp(words[1], "waits") == 0) {
    print_events(&loop);
  } else if (strcmp(words[1], "floods") == 0) {
    flood(&loop);
  } else {
    destroy_loop(&loop);
  }
}
