/* A library for a program to load with RTLD_DEEPBIND. */
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>

/* libc has this too, so the result shows whether the library still binds deeply. */
const char* gnu_get_libc_release(void) { return "own"; }

void describe(void) {
  int by_verbs = 0;
  int by_cm = 0;
  ibv_get_device_list(&by_verbs);
  rdma_get_devices(&by_cm);
  const bool has_channel = rdma_create_event_channel() != NULL;
  printf("%d %d %d %s\n", by_verbs, by_cm, has_channel, gnu_get_libc_release());
}
