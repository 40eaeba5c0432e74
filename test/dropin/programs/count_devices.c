#include <infiniband/verbs.h>
#include <stdio.h>

int main(void) {
  int count = 0;
  ibv_get_device_list(&count);
  printf("%d\n", count);
}
