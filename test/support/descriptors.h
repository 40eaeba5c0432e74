// Looking at this process's file descriptors, without opening one or allocating.
#pragma once

#include <fcntl.h>
#include <poll.h>

namespace uroce::test {

[[nodiscard]] inline bool is_open(int fd) { return fcntl(fd, F_GETFD) != -1; }

[[nodiscard]] inline bool is_readable(int fd) {
  pollfd wanted{fd, POLLIN};
  return poll(&wanted, 1, 0) == 1;
}

/// Counts only the low numbers, which is where a leak would show.
[[nodiscard]] inline int open_descriptors() {
  constexpr int kMostDescriptors = 256;
  int count = 0;
  for (int fd = 0; fd < kMostDescriptors; ++fd) count += is_open(fd) ? 1 : 0;
  return count;
}

}  // namespace uroce::test
