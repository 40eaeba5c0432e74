/* As links.c, but by dlopen(). It also checks that RTLD_NEXT is still relative to the caller. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  void* library = dlopen("libibverbs.so.1", RTLD_NOW);
  const char* (*release)(void) = dlsym(library, "verbs_release");
  void** (*get_device_list)(int*) = dlsym(library, "ibv_get_device_list");
  if (dlsym(library, "ibv_alloc_pd") != NULL) return 1;
  /* The preloaded library comes next after the program, and has a close() of its own. */
  if (dlsym(RTLD_NEXT, "close") != (void*)close) return 2;
  int count = 0;
  get_device_list(&count);
  printf("%s %d\n", release(), count);
}
