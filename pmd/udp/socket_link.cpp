#include "pmd/udp/socket_link.h"

#include <sys/eventfd.h>

#include "pmd/kernel/no_cancel.h"
#include "pmd/udp/receive_socket.h"

namespace uroce::udp {
namespace {

/// Looking for errors and for the kernel's news is a system call, so most polls leave it out.
constexpr Duration kEventInterval = std::chrono::microseconds(200);
constexpr Duration kRetryInterval = std::chrono::milliseconds(20);

}  // namespace

SocketLink::SocketLink(const Endpoint& endpoint, const Options& options, Descriptor socket,
                       Counters& counters)
    : socket_(std::move(socket)),
      wakeup_(opened(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "cannot make an eventfd")),
      network_(endpoint, options, receive_capacity(socket_), poller_, counters),
      receiver_(network_, counters),
      sender_(endpoint, options, network_, poller_, counters) {
  report_backlog_by(sender_.has_backlog());
  watch(socket_);
  poller_.add(wakeup_, {Poller::Kind::wakeup}, EPOLLIN);
}

std::span<const wire::RxFrame> SocketLink::receive(Time now) {
  flush(now);
  if (!receiver_.has_datagrams()) {
    groups_turn_ = !groups_turn_ && network_.has_groups();
    if (groups_turn_ || now >= next_events_) handle_events(now);
  }
  if (!receiver_.has_datagrams()) receiver_.read(socket_.get());
  return receiver_.next_burst();
}

void SocketLink::transmit(size_t count, Time now) {
  sender_.queue(count);
  if (!may_hold_ || count < wire::kBurstSize || sender_.reserve().empty()) sender_.flush(now);
}

void SocketLink::handle_events(Time now) {
  const NoCancel no_cancel;
  next_events_ = now + kEventInterval;
  poller_.for_each_ready([this](const Poller::Event& event) {
    switch (event.kind) {
      case Poller::Kind::multicast:
        if (const Descriptor* socket = network_.group_socket(event.index);
            socket != nullptr && !receiver_.has_datagrams()) {
          receiver_.read(socket->get());
        }
        break;
      case Poller::Kind::sender:
        sender_.read_errors(event.index);
        break;
      case Poller::Kind::netlink:
        network_is_stale_ = true;
        break;
      case Poller::Kind::wakeup: {
        eventfd_t count = 0;
        eventfd_read(wakeup_.get(), &count);
        break;
      }
      case Poller::Kind::other:
        break;
    }
  });
  if (network_is_stale_) network_is_stale_ = !network_.follow_kernel();
}

pmd::Rest SocketLink::rest(Time now) {
  flush(now);
  // The next poll must read the poller's events, since one of them may have ended the sleep.
  next_events_ = {};
  if (receiver_.has_datagrams()) return {poller_.fd(), now};
  return {poller_.fd(),
          std::min(sender_.deadline(), network_is_stale_ ? now + kRetryInterval : kNever)};
}

void SocketLink::wake() {
  const NoCancel no_cancel;
  eventfd_write(wakeup_.get(), 1);
}

}  // namespace uroce::udp
