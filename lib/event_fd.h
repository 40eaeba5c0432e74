// The descriptor of an event channel: readable while the channel's queue holds an event.
#pragma once

#include <fcntl.h>
#include <sys/eventfd.h>

#include "lib/descriptor.h"

namespace uroce::lib {

/// Its count follows the queue's length, under the queue's lock, so lower() never blocks.
class EventFd {
 public:
  [[nodiscard]] int fd() const { return descriptor_.get(); }

  void raise() const { eventfd_write(fd(), 1); }
  void lower() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }

  /// False once the program has set O_NONBLOCK.
  [[nodiscard]] bool blocks() const { return (fcntl(fd(), F_GETFL) & O_NONBLOCK) == 0; }

 private:
  Descriptor descriptor_{eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC), "cannot make an eventfd"};
};

}  // namespace uroce::lib
