// Devices on a simulated network, and the loop that runs them in virtual time.
//
//   World world;
//   Host& a = world.add_host();
//   Host& b = world.add_host();
//   const auto [from, to] = connected_pair(a, b);
//   post_receive(to, 1, {b.buffer.sge(0, 64)});
//   post(from, {.id = 2, .sges = {a.buffer.sge(0, 5)}});
//   CHECK_EQ(b.expect(1).byte_len, 5);
//   a.expect(2);
#pragma once

#include <deque>
#include <functional>

#include "test/support/fabric.h"
#include "test/support/host.h"

namespace uroce::test {

using namespace std::chrono_literals;

/// For one thread. A device is polled when a frame is due or its deadline has come, as a sleeping
/// one would be, and by ibv_poll_cq().
class World {
 public:
  /// Longer than seven RNR waits of the longest kind.
  static constexpr Duration kTimeout = 10s;

  explicit World(uint64_t seed = 1) : fabric_(seed), seeds_(~seed) {}

  Host& add_host(HostConfig config = {});
  Fabric& fabric() { return fabric_; }
  [[nodiscard]] Time now() const { return fabric_.now(); }

  /// The least that a step takes. A longer one gives larger bursts.
  void set_poll_interval(Duration interval) { poll_interval_ = interval; }

  /// Moves to the next event, or to `limit` if that is sooner, and polls the devices that are due.
  void step(Time limit);
  void run_for(Duration duration);
  /// Asks after each step. False if `timeout` ran out first.
  [[nodiscard]] bool run_until(const std::function<bool()>& done, Duration timeout = kTimeout);

 private:
  Fabric fabric_;
  Random seeds_;
  Duration poll_interval_ = 200ns;
  std::deque<Host> hosts_;
};

}  // namespace uroce::test
