// The wall-clock timestamps of completions.
#include "lib/device/wall_clock.h"

#include <map>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

Duration wall_now() { return std::chrono::system_clock::now().time_since_epoch(); }

/// Only its clock works. It runs with the machine's, and can be set.
class ClockPort final : public pmd::Port {
 public:
  wire::Link& link() override { fail("there is no link"); }
  wire::Network& network() override { fail("there is no network"); }
  void append_counters(std::vector<pmd::NamedCount>& /*counts*/) const override {}
  [[nodiscard]] Time now() const override {
    return Time(std::chrono::steady_clock::now().time_since_epoch() + ahead);
  }

  Duration ahead{};
};

TEST(equal_port_times_give_equal_wall_clock_times_in_any_cq) {
  const ClockPort port;
  lib::WallClock clock;
  const Time time = port.now();
  // A conversion that is preempted measures the offset poorly, and the next one corrects it.
  std::map<Duration, int> results;
  for (int count = 0; count < 10'000; ++count) ++results[clock.convert(port, time, {})];
  CHECK(results.size() <= 4);
}

TEST(the_wall_clock_is_followed_when_the_ports_clock_jumps) {
  ClockPort port;
  lib::WallClock clock;
  const Duration first = clock.convert(port, port.now(), {});
  port.ahead = -1h;
  CHECK(abs(clock.convert(port, port.now(), first) - wall_now()) < 1min);
  // To the conversion, this is a wall clock that has been set back.
  CHECK(abs(clock.convert(port, port.now(), first + 1h) - wall_now()) < 1min);
}

// This device's clock keeps no step with the wall clock, so the offset changes all the time.
TEST(wall_clock_timestamps_of_a_qp_never_go_back) {
  const Loopback device;
  ibv_cq_init_attr_ex attr{.cqe = 64, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
  ibv_cq_ex* cq = must(ibv_create_cq_ex(device.context, &attr));
  const QpPair pair = device.connected_pair({.send_cq = ibv_cq_ex_to_cq(cq)});
  uint64_t latest = 0;
  for (int round = 0; round < 100; ++round) {
    for (int count = 0; count < 32; ++count) post(pair.a, {.opcode = IBV_WR_RDMA_WRITE});
    for (int count = 0; count < 32;) {
      ibv_poll_cq_attr poll{};
      if (ibv_start_poll(cq, &poll) != 0) continue;
      const uint64_t stamp = ibv_wc_read_completion_wallclock_ns(cq);
      ibv_end_poll(cq);
      CHECK(stamp >= std::exchange(latest, stamp));
      ++count;
    }
  }
}

}  // namespace
}  // namespace uroce::test
