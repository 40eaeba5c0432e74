// Looking at a descriptor without waiting.
#pragma once

#include <fcntl.h>
#include <poll.h>

#include "pmd/kernel/descriptor.h"

namespace uroce::testpmd {

/// Also true at the end of the file.
inline bool is_readable(int fd) {
  pollfd wanted{fd, POLLIN};
  return poll(&wanted, 1, 0) > 0;
}

inline void make_non_blocking(int fd) {
  if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0) refuse_with_errno("fcntl");
}

}  // namespace uroce::testpmd
