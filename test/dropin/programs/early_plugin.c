/* A library that opens the device in its constructor, and closes it in its destructor. The loader
 * holds its lock during both. */
#include <infiniband/verbs.h>
#include <stdio.h>

static struct ibv_context* context;

__attribute__((constructor)) static void open_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  puts(context != NULL ? "opened" : "not opened");
}

__attribute__((destructor)) static void close_device(void) {
  puts(ibv_close_device(context) == 0 ? "closed" : "not closed");
}
