// The descriptor of an event channel: readable while the channel's queue holds an event.
#pragma once

#include <fcntl.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include <memory>

#include "pmd/kernel/descriptor.h"

namespace uroce::lib {

// As eventfd_write() and eventfd_read(), but no thread is cancelled in them.
void add_one(const Descriptor& eventfd) noexcept;
void take_count(const Descriptor& eventfd) noexcept;

/// In the child of a fork: puts a new eventfd, with the same flags, in the place of the parent's.
void replace_eventfd(Descriptor& eventfd, unsigned count, int flags) noexcept;

/// Where threads sleep as they would in read(): a signal wakes them unless its handler has
/// SA_RESTART, and they can be cancelled. poll() would ignore SA_RESTART.
class WaitQueue {
 public:
  WaitQueue() { sem_init(&wakings_, 0, 0); }
  WaitQueue(const WaitQueue&) = delete;
  WaitQueue& operator=(const WaitQueue&) = delete;
  ~WaitQueue() { sem_destroy(&wakings_); }

  /// Returns 0 or EINTR.
  int sleep() { return sem_wait(&wakings_) == 0 ? 0 : errno; }
  void wake_one() { sem_post(&wakings_); }

 private:
  sem_t wakings_{};
};

/// Its count follows the queue's length, under the queue's lock, so lower() never blocks.
class EventFd {
 public:
  [[nodiscard]] int fd() const { return descriptor_.get(); }

  void raise() const noexcept;
  void lower() const noexcept;

  /// Under the queue's lock. The next raise() wakes one sleep in the wait queue. That is shared
  /// because programs close a device while a thread of theirs still waits on it.
  [[nodiscard]] std::shared_ptr<WaitQueue> add_waiter() const;

  /// False once the program has set O_NONBLOCK.
  [[nodiscard]] bool blocks() const { return (fcntl(fd(), F_GETFL) & O_NONBLOCK) == 0; }

  /// Keeps the number and the count, and stops sharing them with the parent.
  void after_fork() noexcept { replace_eventfd(descriptor_, count_, EFD_SEMAPHORE); }

 private:
  Descriptor descriptor_ =
      opened(eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC), "cannot make an eventfd");
  std::shared_ptr<WaitQueue> waiters_ = std::make_shared<WaitQueue>();
  // These mirror what is in the kernel, which a const descriptor does not freeze either.
  mutable unsigned count_ = 0;
  mutable unsigned sleepers_ = 0;
};

}  // namespace uroce::lib
