/* Prints which libibverbs it has loaded, and how many devices it finds. */
#include <stdio.h>

#include "library.h"

int main(void) {
  int count = 0;
  ibv_get_device_list(&count);
  printf("%s %d\n", verbs_release(), count);
}
