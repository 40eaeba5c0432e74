/* Prints which libibverbs it has loaded, and how many devices it finds. */
#include <stdio.h>

const char* verbs_release(void);
void** ibv_get_device_list(int* count);

int main(void) {
  int count = 0;
  ibv_get_device_list(&count);
  printf("%s %d\n", verbs_release(), count);
}
