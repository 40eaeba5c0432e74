/* Runs a statically linked EAL with an lcore pinned to each CPU, and uses verbs on all of them. */
#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <sched.h>

#include "loop.h"

static int move_data(void* context) {
  struct loop loop = make_loop(context);
  for (unsigned round = 0; round < 20; ++round) write_and_compare(&loop, round);
  destroy_loop(&loop);

  cpu_set_t cpus;
  CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  CHECK(CPU_COUNT(&cpus) == 1);
  return 0;
}

int main(int argc, char** argv) {
  CHECK(rte_eal_init(argc, argv) >= 0);
  struct ibv_context* context = open_first_device();
  CHECK(rte_eal_mp_remote_launch(move_data, context, CALL_MAIN) == 0);
  rte_eal_mp_wait_lcore();
  CHECK(ibv_close_device(context) == 0);
  return rte_eal_cleanup();
}
