// The functions of libc that wait for a descriptor to become ready.
//
// Linux never reports an event channel as writable, so programs such as SPDK ask for that along
// with reading. Our channels are eventfds, which are always writable, and such a program would
// spin. A pipe would do, but takes two descriptors for each channel. So these functions drop the
// wish to write.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <span>

#include "lib/dropin/cm_files.h"
#include "lib/dropin/interpose.h"
#include "lib/dropin/own_descriptors.h"

namespace uroce::dropin {
namespace {

/// A program is given no descriptor of ours but a channel's. The library itself waits to write only
/// to sockets.
bool is_event_channel(int fd) {
  return is_cm_file(fd) || (is_own_descriptor(fd) && isfdtype(fd, S_IFSOCK) == 0);
}

bool waits_to_write_to_channel(const pollfd& entry) {
  return (entry.events & POLLOUT) != 0 && is_event_channel(entry.fd);
}

/// `wait` is given the entries to poll. They may be a copy, as the program's `events` must not
/// change.
int poll_channels_for_reading(std::span<pollfd> entries, auto wait) {
  if (std::ranges::none_of(entries, waits_to_write_to_channel)) return wait(entries.data());

  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would throw into C code.
  const std::unique_ptr<pollfd[]> copy(new (std::nothrow) pollfd[entries.size()]);
  if (!copy) {
    errno = ENOMEM;
    return -1;
  }
  std::ranges::transform(entries, copy.get(), [](pollfd entry) {
    if (waits_to_write_to_channel(entry)) entry.events &= ~POLLOUT;
    return entry;
  });
  const int ready = wait(copy.get());
  for (size_t i = 0; i < entries.size(); ++i) entries[i].revents = copy[i].revents;
  return ready;
}

void remove_channels(fd_set* writable, int count) {
  if (writable == nullptr) return;
  for (int fd = 0; fd < std::min(count, FD_SETSIZE); ++fd) {
    if (FD_ISSET(fd, writable) && is_event_channel(fd)) FD_CLR(fd, writable);
  }
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

UROCE_STAND_IN(int, epoll_ctl, int epoll, int operation, int fd, epoll_event* event) {
  if (operation == EPOLL_CTL_DEL || event == nullptr || !is_event_channel(fd)) {
    return UROCE_HIDDEN(epoll_ctl)(epoll, operation, fd, event);
  }
  epoll_event reading = *event;
  reading.events &= ~EPOLLOUT;
  return UROCE_HIDDEN(epoll_ctl)(epoll, operation, fd, &reading);
}

UROCE_STAND_IN(int, poll, pollfd* entries, nfds_t count, int timeout) {
  return poll_channels_for_reading(
      {entries, count}, [&](pollfd* asked) { return UROCE_HIDDEN(poll)(asked, count, timeout); });
}
UROCE_STAND_IN(int, ppoll, pollfd* entries, nfds_t count, const timespec* timeout,
               const sigset_t* signals) {
  return poll_channels_for_reading({entries, count}, [&](pollfd* asked) {
    return UROCE_HIDDEN(ppoll)(asked, count, timeout, signals);
  });
}

// The variants that _FORTIFY_SOURCE calls.
UROCE_STAND_IN(int, __poll_chk, pollfd* entries, nfds_t count, int timeout, size_t room) {
  return poll_channels_for_reading({entries, count}, [&](pollfd* asked) {
    return UROCE_HIDDEN(__poll_chk)(asked, count, timeout, room);
  });
}
UROCE_STAND_IN(int, __ppoll_chk, pollfd* entries, nfds_t count, const timespec* timeout,
               const sigset_t* signals, size_t room) {
  return poll_channels_for_reading({entries, count}, [&](pollfd* asked) {
    return UROCE_HIDDEN(__ppoll_chk)(asked, count, timeout, signals, room);
  });
}

UROCE_STAND_IN(int, select, int count, fd_set* readable, fd_set* writable, fd_set* exceptional,
               timeval* timeout) {
  remove_channels(writable, count);
  return UROCE_HIDDEN(select)(count, readable, writable, exceptional, timeout);
}
UROCE_STAND_IN(int, pselect, int count, fd_set* readable, fd_set* writable, fd_set* exceptional,
               const timespec* timeout, const sigset_t* signals) {
  remove_channels(writable, count);
  return UROCE_HIDDEN(pselect)(count, readable, writable, exceptional, timeout, signals);
}
