/* A libibverbs that has no device, and a private symbol that the system's lacks. */
#include "library.h"

#include <stddef.h>

const char* verbs_release(void) { return "other"; }

void** ibv_get_device_list(int* count) {
  *count = 0;
  return NULL;
}
