/* What daemons do to descriptors that they did not open. The argument names one way. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

enum { FIRST = 3, END = 128 };

static int entries_in(const char* folder) {
  DIR* stream = opendir(folder);
  CHECK(stream != NULL);
  int count = 0;
  while (readdir(stream) != NULL) ++count;
  closedir(stream);
  return count;
}

static void check_that_nothing_is_held(int descriptors) {
  CHECK(entries_in("/proc/self/fd") == descriptors);
  /* A thread stays in the list for a moment after it has been joined. */
  for (int tries = 0; entries_in("/proc/self/task") != 3; usleep(1000)) CHECK(++tries < 5000);
}

/* Sleeps for the completion, so the library's threads and event descriptors all take part. */
static void use_device(struct loop* loop) {
  struct ibv_cq* cq = NULL;
  void* cookie = NULL;
  usleep(5000);
  CHECK(ibv_req_notify_cq(loop->cq, 0) == 0);
  post_write(loop, loop->mr, HALF);
  CHECK(ibv_get_cq_event(loop->channel, &cq, &cookie) == 0);
  ibv_ack_cq_events(cq, 1);
  CHECK(await_completion(loop) == IBV_WC_SUCCESS);
}

static void use_and_close(struct loop* loop) {
  use_device(loop);
  destroy_loop(loop);
  CHECK(ibv_close_device(loop->context) == 0);
}

static void list(void) {
  const int before = entries_in("/proc/self/fd");
  struct ibv_device** devices = ibv_get_device_list(NULL);
  CHECK(ibv_get_device_guid(devices[0]) != 0);
  ibv_free_device_list(devices);
  CHECK(access("/sys/class/infiniband/uroce0/ports/1/gids/1", R_OK) == 0);
  check_that_nothing_is_held(before);
}

static void reopen(void) {
  const int before = entries_in("/proc/self/fd");
  for (int round = 0; round < 3; ++round) {
    struct loop first = make_loop(open_first_device());
    struct loop second = make_loop(open_first_device());
    use_and_close(&first);
    use_and_close(&second);
    check_that_nothing_is_held(before);
  }
}

static void close_standard_streams(void) {
  for (int fd = 0; fd < FIRST; ++fd) close(fd);
  struct loop loop = make_loop(open_first_device());
  for (int fd = 0; fd < FIRST; ++fd) CHECK(open("/dev/null", O_RDWR) == fd);
  use_and_close(&loop);
}

static void by_closefrom(void) { closefrom(FIRST); }
static void by_close_range(void) { CHECK(close_range(FIRST, ~0U, 0) == 0); }
static void by_syscall(void) { CHECK(syscall(SYS_close_range, FIRST, ~0U, 0) == 0); }

static void by_close(void) {
  for (int fd = FIRST; fd < END; ++fd) close(fd);
}

static void by_dup2(void) {
  const int file = memfd_create("replacement", 0);
  for (int fd = FIRST; fd < END; ++fd) CHECK(dup2(file, fd) == fd);
  for (int fd = FIRST; fd < END; ++fd) CHECK(close(fd) == 0);
}

static void by_closefrom_in_a_child(void) {
  int status = -1;
  if (fork() == 0) return closefrom(FIRST);
  CHECK(wait(&status) > 0);
  _exit(status == 0 ? 0 : 1);
}

/* Every number that is free afterwards leads to one file, which must stay empty and open. */
static void take_descriptors(void (*clear)(void)) {
  const int own = open("/dev/null", O_RDONLY);
  struct loop loop = make_loop(open_first_device());
  use_device(&loop);
  clear();
  CHECK(fcntl(own, F_GETFD) == -1);
  int files[END] = {memfd_create("precious", 0)};
  for (int i = 1; i < END; ++i) CHECK((files[i] = dup(files[0])) >= 0);

  destroy_qps(&loop);
  connect_qps(&loop);
  struct loop later = make_loop(open_first_device());
  use_and_close(&later);
  use_and_close(&loop);
  struct stat found;
  for (int i = 0; i < END; ++i) CHECK(fstat(files[i], &found) == 0);
  CHECK(found.st_size == 0);
}

static const struct {
  const char* name;
  void (*run)(void);
  bool clears;
} ways[] = {
    {"list", list, false},
    {"reopen", reopen, false},
    {"close-standard-streams", close_standard_streams, false},
    {"closefrom", by_closefrom, true},
    {"close_range", by_close_range, true},
    {"syscall", by_syscall, true},
    {"close", by_close, true},
    {"dup2", by_dup2, true},
    {"closefrom-in-a-child", by_closefrom_in_a_child, true},
};

int main(int argc, char** argv) {
  size_t chosen = 0;
  CHECK(argc == 2);
  while (strcmp(ways[chosen].name, argv[1]) != 0) CHECK(++chosen < sizeof ways / sizeof *ways);
  ways[chosen].clears ? take_descriptors(ways[chosen].run) : ways[chosen].run();
  return 0;
}
