#include "lib/device/event_wait.h"

#include <poll.h>

namespace uroce::lib {
namespace {

// When another thread polls too, the spin is bounded even under traffic: signals go unnoticed here.
/// Returns EINPROGRESS if it is time to sleep.
int spin_for_event(Device& device, const EventFd& channel, const std::function<bool()>& take,
                   Time& active) {
  constexpr Duration kSpinTime = std::chrono::microseconds(50);
  const NoCancel no_cancel;
  const Progress* progress = device.progress();
  for (bool is_first = true;; is_first = false) {
    if (!device.has(UROCE_DEVICE_DEDICATED_POLLING) && device.poll() > 0 && !progress)
      active = device.now();
    if (const auto owner = device.lock(); take()) return 0;
    if (is_first && !channel.blocks()) return EAGAIN;
    if (device.now() - active >= kSpinTime) return EINPROGRESS;
  }
}

}  // namespace

int wait_for_event(Device& device, const EventFd& channel, const std::function<bool()>& take) {
  constexpr Duration kLongestNap = std::chrono::milliseconds(1);
  Progress* progress = device.progress();
  for (Time active = device.now();;) {
    const int result = spin_for_event(device, channel, take, active);
    if (progress && result != 0) progress->take_over();
    if (result != EINPROGRESS) return result;
    if (progress || device.has(UROCE_DEVICE_DEDICATED_POLLING)) {
      std::shared_ptr<WaitQueue> waiters;
      {
        const NoCancel no_cancel;
        const auto owner = device.lock();
        if (take()) return 0;
        waiters = channel.add_waiter();
      }
      if (waiters->sleep() != 0) return EINTR;
      continue;
    }
    // Nobody else polls, and most ports have no receive interrupt.
    pollfd readable{channel.fd(), POLLIN};
    const timespec nap{0, std::min((device.now() - active) / 4, kLongestNap).count()};
    if (ppoll(&readable, 1, &nap, nullptr) < 0 && errno == EINTR) return EINTR;
  }
}

}  // namespace uroce::lib
