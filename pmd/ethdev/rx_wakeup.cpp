#include "pmd/ethdev/rx_wakeup.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

namespace uroce::pmd {

Descriptor make_epoll() { return opened(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll set"); }

bool add_to_epoll(const Descriptor& epoll, int member, uint32_t events) {
  epoll_event event{.events = events};
  return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, member, &event) == 0 || errno == EEXIST;
}

RxWakeup::RxWakeup()
    : epoll_(make_epoll()),
      event_(opened(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "cannot make an eventfd")) {
  if (!add_to_epoll(epoll_, event_.get(), EPOLLIN | EPOLLET)) {
    refuse_with_errno("cannot watch an eventfd");
  }
}

void RxWakeup::watch(int source) {
  if (add_to_epoll(epoll_, source, EPOLLIN | EPOLLET)) has_source_ = true;
}

void RxWakeup::watch_level(int other) {
  if (!add_to_epoll(epoll_, other, EPOLLIN)) refuse_with_errno("cannot watch a descriptor");
}

void RxWakeup::signal() const { eventfd_write(event_.get(), 1); }

bool RxWakeup::clear() const {
  std::array<epoll_event, 8> events{};
  return epoll_wait(epoll_.get(), events.data(), events.size(), 0) > 0;
}

}  // namespace uroce::pmd
