// librdmacm's rpoll() reports POLLHUP as soon as a peer's goodbye is in the CQ, though data that
// came before it is unread. Programs then drop that data. They count on the goodbye coming later
// than they can read, which a sender on the same host, or a thread that is descheduled, defeats. So
// POLLHUP waits until the data has been read, as it does for a TCP socket whose peer has closed.
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <span>

#include "lib/dropin/interpose.h"

namespace uroce::dropin {
namespace {

bool has_unread_data(int rsocket) {
  // rrecv() does not check that it is given an rsocket, and rpoll() takes other descriptors too.
  static auto* const get_option =
      reinterpret_cast<decltype(&getsockopt)>(find_hidden("rgetsockopt"));
  static auto* const receive = reinterpret_cast<decltype(&recv)>(find_hidden("rrecv"));
  const int earlier = errno;
  int value = 0;
  socklen_t size = sizeof value;
  const bool has_data = get_option(rsocket, SOL_SOCKET, SO_RCVBUF, &value, &size) == 0 &&
                        receive(rsocket, &value, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
  errno = earlier;
  return has_data;
}

}  // namespace
}  // namespace uroce::dropin

UROCE_STAND_IN(int, rpoll, pollfd* fds, nfds_t count, int timeout) {
  constexpr short kReadableAndClosed = POLLIN | POLLHUP;
  const int ready = UROCE_HIDDEN(rpoll)(fds, count, timeout);
  for (pollfd& one : std::span(fds, ready > 0 ? count : 0)) {
    if ((one.revents & kReadableAndClosed) == kReadableAndClosed &&
        uroce::dropin::has_unread_data(one.fd)) {
      one.revents &= ~POLLHUP;
    }
  }
  return ready;
}
