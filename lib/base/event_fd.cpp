#include "lib/base/event_fd.h"

#include <sys/syscall.h>

namespace uroce::lib {

void add_one(const Descriptor& eventfd) noexcept {
  const eventfd_t one = 1;
  syscall(SYS_write, eventfd.get(), &one, sizeof one);
}

void take_count(const Descriptor& eventfd) noexcept {
  eventfd_t count = 0;
  syscall(SYS_read, eventfd.get(), &count, sizeof count);
}

void replace_eventfd(Descriptor& eventfd, unsigned count, int flags) noexcept {
  if ((fcntl(eventfd.get(), F_GETFL) & O_NONBLOCK) != 0) flags |= EFD_NONBLOCK;
  eventfd.reopen([=] { return ::eventfd(count, flags | EFD_CLOEXEC); });
}

void EventFd::raise() const noexcept {
  add_one(descriptor_);
  ++count_;
  for (; sleepers_ != 0; --sleepers_) waiters_->wake_one();
}

void EventFd::lower() const noexcept {
  take_count(descriptor_);
  --count_;
}

std::shared_ptr<WaitQueue> EventFd::add_waiter() const {
  ++sleepers_;
  return waiters_;
}

}  // namespace uroce::lib
