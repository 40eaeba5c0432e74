// The calls of uroce/embed.h that let an lcore sleep.
#include <poll.h>
#include <uroce/embed.h>

#include "lib/device/context.h"
#include "lib/ethdev/presence.h"

namespace uroce::lib {
namespace {

using namespace std::chrono_literals;

/// The longest sleep when frames raise no interrupt.
constexpr Duration kSleepWithoutInterrupts = 1ms;
/// The longest sleep when another thread may post work. Posting signals nobody, to stay fast.
constexpr Duration kSleepBesideThreads = 4ms;

/// Null, with the reason reported, if there is no such engine on a DPDK port.
pmd::EthdevPort* port_with_engine(const Device& device, unsigned int engine) {
  if (DpdkPresence::engine_of(device, engine) != nullptr) return &DpdkPresence::port_of(device);
  report_error(EINVAL, "there is no such engine, or the device is not on a DPDK port");
  return nullptr;
}

// This engine may have handed frames over to one that is asleep.
void wake_engines_with_work(Device& device, pmd::EthdevPort& port, size_t except) {
  for (const auto& engine : device.engines()) {
    if (engine->index() == except) continue;
    const std::unique_lock owner(engine->lock, std::try_to_lock);
    if (owner && engine->next_deadline() <= device.now()) port.wake(engine->index());
  }
}

pmd::Rest prepare_to_sleep(Device& device, pmd::EthdevPort& port, LockedEngine& engine) {
  const std::lock_guard owner(engine.lock);
  const Time now = device.now();
  pmd::Rest rest = port.rest_of(engine.index(), now);
  rest.until = std::min(rest.until, engine.next_deadline());
  if (rest.fd < 0) {
    rest.until = std::min(rest.until, now + kSleepWithoutInterrupts);
  } else {
    engine.note_sleep();
  }
  if (device.needs_locks()) rest.until = std::min(rest.until, now + kSleepBesideThreads);
  return rest;
}

}  // namespace
}  // namespace uroce::lib

using namespace uroce;
using namespace uroce::lib;

int64_t uroce_engine_timeout(ibv_context* context, unsigned int engine) {
  Device& device = Device::of(context);
  pmd::EthdevPort* port = port_with_engine(device, engine);
  if (port == nullptr) return -EINVAL;
  LockedEngine& asked = *device.engines()[engine];
  const std::lock_guard owner(asked.lock);
  const Time now = device.now();
  return (std::max(now, std::min(asked.next_deadline(), port->deadline_of(engine, now))) - now)
      .count();
}

int uroce_wait_engine(ibv_context* context, unsigned int engine, int64_t timeout_ns) {
  Device& device = Device::of(context);
  pmd::EthdevPort* port = port_with_engine(device, engine);
  if (port == nullptr) return EINVAL;
  if (device.progress() != nullptr) {
    return report_error(EINVAL, "the device has a progress thread: wait for a CQ event instead");
  }
  wake_engines_with_work(device, *port, engine);
  const pmd::Rest rest = prepare_to_sleep(device, *port, *device.engines()[engine]);
  const Time now = device.now();
  if (rest.until <= now) return 0;
  const Duration left = rest.until - now;
  const Duration longest = timeout_ns < 0 ? left : std::min(left, Duration(timeout_ns));
  const timespec timeout{longest / 1s, (longest % 1s).count()};
  pollfd readable{rest.fd, POLLIN};
  return ppoll(&readable, 1, &timeout, nullptr) < 0 ? errno : 0;
}
