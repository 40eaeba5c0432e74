/* For valgrind and ThreadSanitizer. It is correct in every mode but `race`.
 *
 *   poll, sleep   The program's own thread, or the library's, moves the data.
 *   handover      One thread posts, and another polls and frees what the first allocated.
 *   unset         It sends bytes that it never set, and looks at them once they have arrived.
 *   race          Two threads that both use the device write one variable. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loop.h"

enum { ROUNDS = 5 };

static struct loop loop;
static volatile int unguarded;

static void copy_while_sleeping(int value) {
  char* memory = loop.mr->addr;
  memset(memory, value, HALF);
  post_write(&loop, loop.mr, HALF);
  usleep(20000);
  CHECK(await_completion(&loop) == IBV_WC_SUCCESS);
  CHECK(memcmp(memory, memory + HALF, HALF) == 0);
}

static void post(struct ibv_sge* from, uintptr_t to, uint32_t key, void* note) {
  struct ibv_send_wr request = {.wr_id = (uintptr_t)note,
                                .sg_list = from,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.rdma = {to, key}};
  struct ibv_send_wr* refused = NULL;
  CHECK(ibv_post_send(loop.qps[0], &request, &refused) == 0);
}

static void* free_note(void* unused) {
  struct ibv_wc completion;
  while (ibv_poll_cq(loop.cq, 1, &completion) == 0) usleep(100);
  char* note = (char*)completion.wr_id; /* NOLINT(*-no-int-to-ptr) */
  CHECK(strcmp(note, "note") == 0);
  free(note);
  return unused;
}

static void hand_over(void) {
  pthread_t poller;
  CHECK(pthread_create(&poller, NULL, free_note, NULL) == 0);
  struct ibv_sge from = {(uintptr_t)loop.mr->addr, HALF, loop.mr->lkey};
  post(&from, from.addr + HALF, loop.mr->rkey, strdup("note"));
  pthread_join(poller, NULL);
}

static void copy_unset_bytes(void) {
  enum { SIZE = 5003 };
  char* memory = malloc((size_t)2 * SIZE);
  struct ibv_mr* mr = ibv_reg_mr(loop.pd, memory, (size_t)2 * SIZE,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct ibv_sge from = {(uintptr_t)memory, SIZE, mr->lkey};
  post(&from, from.addr + SIZE, mr->rkey, NULL);
  CHECK(await_completion(&loop) == IBV_WC_SUCCESS);
  for (int i = 0; i < SIZE; ++i) {
    if (memory[SIZE + i] == 1) unguarded = i;
  }
  CHECK(ibv_dereg_mr(mr) == 0);
  free(memory);
}

static void* write_and_poll(void* unused) {
  struct ibv_wc completion;
  for (int i = 0; i < ROUNDS; ++i) {
    unguarded = i;
    ibv_poll_cq(loop.cq, 1, &completion);
    usleep(1000);
  }
  return unused;
}

static void race(void) {
  pthread_t other;
  CHECK(pthread_create(&other, NULL, write_and_poll, NULL) == 0);
  write_and_poll(NULL);
  pthread_join(other, NULL);
}

int main(int count, char** words) {
  CHECK(count == 2);
  loop = make_loop(open_first_device());
  for (int round = 0; round < ROUNDS; ++round) {
    if (strcmp(words[1], "poll") == 0) write_and_compare(&loop, round);
    if (strcmp(words[1], "sleep") == 0) copy_while_sleeping(round);
    if (strcmp(words[1], "handover") == 0) hand_over();
    if (strcmp(words[1], "unset") == 0) copy_unset_bytes();
    if (strcmp(words[1], "race") == 0) race();
  }
  struct ibv_context* context = loop.context;
  destroy_loop(&loop);
  /* Many programs never close the device. */
  if (strcmp(words[1], "sleep") != 0) CHECK(ibv_close_device(context) == 0);
}
