#include "test/support/world.h"

#include <algorithm>

namespace uroce::test {

Host& World::add_host(HostConfig config) {
  if (config.device.seed == 0) config.device.seed = seeds_.next() | 1;
  return hosts_.emplace_back(*this, fabric_.add_station(config.station), config);
}

void World::step(Time limit) {
  Time next = fabric_.next_event();
  const Time soonest = now() + poll_interval_;
  // In a busy world this seldom looks at many hosts.
  for (auto host = hosts_.begin(); host != hosts_.end() && next > soonest; ++host) {
    next = std::min(next, host->next_work());
  }
  fabric_.advance_to(std::min(limit, std::max(next, soonest)));
  for (Host& host : hosts_) {
    if (host.next_work() <= now()) host.wake();
  }
}

void World::run_for(Duration duration) {
  const Time end = now() + duration;
  while (now() < end) step(end);
}

bool World::run_until(const std::function<bool()>& done, Duration timeout) {
  const Time end = now() + timeout;
  while (!done()) {
    if (now() >= end) return false;
    step(end);
  }
  return true;
}

}  // namespace uroce::test
