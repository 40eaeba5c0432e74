/* A program that waits on event channels for writing as well as for reading, as SPDK does. Linux
 * reports them only as readable. The argument names the function that waits. */
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <unistd.h>

#include "loop.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming): glibc's. */
int __poll_chk(struct pollfd* entries, nfds_t count, int timeout, size_t room);
int __ppoll_chk(struct pollfd* entries, nfds_t count, const struct timespec* timeout,
                const sigset_t* signals, size_t room);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */

enum { BOTH = POLLIN | POLLOUT };

static const struct timespec at_once;

static int poll_by(const char* way, struct pollfd* entry) {
  if (strcmp(way, "poll") == 0) return poll(entry, 1, 0);
  if (strcmp(way, "ppoll") == 0) return ppoll(entry, 1, &at_once, NULL);
  if (strcmp(way, "__poll_chk") == 0) return __poll_chk(entry, 1, 0, sizeof *entry);
  CHECK(strcmp(way, "__ppoll_chk") == 0);
  return __ppoll_chk(entry, 1, &at_once, NULL, sizeof *entry);
}

static int state_by_poll(const char* way, int fd) {
  struct pollfd entry = {.fd = fd, .events = BOTH};
  const int ready = poll_by(way, &entry);
  CHECK(ready == (entry.revents != 0));
  CHECK(entry.events == BOTH);
  return entry.revents;
}

static int state_by_select(const char* way, int fd) {
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(fd, &readable);
  fd_set writable = readable;
  const int ready = strcmp(way, "select") == 0
                        ? select(fd + 1, &readable, &writable, NULL, &(struct timeval){0})
                        : pselect(fd + 1, &readable, &writable, NULL, &at_once, NULL);
  CHECK(ready >= 0);
  return (FD_ISSET(fd, &readable) ? POLLIN : 0) | (FD_ISSET(fd, &writable) ? POLLOUT : 0);
}

static int state_by_epoll(int fd) {
  const int epoll = epoll_create1(0);
  struct epoll_event wanted = {.events = BOTH};
  struct epoll_event added = {0};
  struct epoll_event modified = {0};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &wanted) == 0);
  CHECK(epoll_wait(epoll, &added, 1, 0) >= 0);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &wanted) == 0);
  CHECK(epoll_wait(epoll, &modified, 1, 0) >= 0);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL) == 0);
  CHECK(wanted.events == BOTH);
  CHECK(added.events == modified.events);
  close(epoll);
  return (int)added.events;
}

/* Which of POLLIN and POLLOUT hold now. */
static int state_of(const char* way, int fd) {
  if (strcmp(way, "epoll") == 0) return state_by_epoll(fd);
  return strstr(way, "select") != NULL ? state_by_select(way, fd) : state_by_poll(way, fd);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const char* way = argv[1];
  const struct loop loop = make_loop(open_first_device());
  const struct rdma_event_channel* cm_channel = rdma_create_event_channel();
  CHECK(cm_channel != NULL);
  CHECK(state_of(way, loop.channel->fd) == 0);
  CHECK(state_of(way, loop.context->async_fd) == 0);
  CHECK(state_of(way, cm_channel->fd) == 0);
  CHECK(state_of(way, eventfd(0, 0)) == POLLOUT);

  CHECK(ibv_req_notify_cq(loop.cq, 0) == 0);
  post_write(&loop, loop.mr, HALF);
  CHECK(poll(&(struct pollfd){.fd = loop.channel->fd, .events = POLLIN}, 1, 20000) == 1);
  CHECK(state_of(way, loop.channel->fd) == POLLIN);
  return 0;
}
