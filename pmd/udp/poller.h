// One descriptor that is readable whenever any of a port's sockets needs attention.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <bit>
#include <tuple>

#include "pmd/kernel/descriptor.h"

namespace uroce::udp {

/// Closing a socket removes it, once no forked child has it either.
class Poller {
 public:
  enum class Kind : uint32_t { multicast, sender, netlink, wakeup, other };

  struct Event {
    Kind kind;
    /// Tells the sources of one kind apart.
    uint32_t index = 0;
  };

  /// Throws Error.
  Poller() : epoll_(opened(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll descriptor")) {}

  [[nodiscard]] int fd() const { return epoll_.get(); }

  /// Errors on the socket count whatever `events` is. Throws Error.
  void add(const Descriptor& source, Event name, uint32_t events) const {
    if (!control(EPOLL_CTL_ADD, source, name, events)) refuse_with_errno("cannot watch a socket");
  }
  void change(const Descriptor& source, Event name, uint32_t events) const noexcept {
    std::ignore = control(EPOLL_CTL_MOD, source, name, events);
  }
  void remove(const Descriptor& source) const noexcept {
    std::ignore = control(EPOLL_CTL_DEL, source, {}, 0);
  }

  /// Calls `handle` with each that is ready. It never waits.
  void for_each_ready(const auto& handle) const {
    std::array<epoll_event, 16> ready;
    const int count = epoll_wait(fd(), ready.data(), ready.size(), 0);
    for (int i = 0; i < count; ++i) {
      // A reference cannot bind to the field, as the struct is packed.
      const uint64_t name = ready[i].data.u64;
      handle(std::bit_cast<Event>(name));
    }
  }

 private:
  [[nodiscard]] bool control(int operation, const Descriptor& source, Event name,
                             uint32_t events) const noexcept {
    epoll_event event{events, {.u64 = std::bit_cast<uint64_t>(name)}};
    return epoll_ctl(fd(), operation, source.get(), &event) == 0;
  }

  Descriptor epoll_;
};

}  // namespace uroce::udp
