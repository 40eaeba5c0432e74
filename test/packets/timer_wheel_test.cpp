// The timer wheel beside a plain list of wake-up times.
#include "roce/transport/timer_wheel.h"

#include "roce/base/random.h"
#include "test/support/check.h"

namespace uroce::packets {
namespace {

TEST(the_wheel_wakes_each_qp_once_at_its_earliest_time) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    const test::Note note("seed ", seed);
    Random random(seed);
    // From a nanosecond to hours, so that every level is used.
    const auto any_duration = [&] { return Duration(random.next() >> (20 + random.below(44))); };
    const auto wheel = std::make_unique<roce::TimerWheel>();
    std::vector<roce::Qp> qps(50);
    std::vector<Time> expected(qps.size(), kNever);
    Time now{any_duration()};
    for (int step = 0; step < 2000; ++step) {
      const uint32_t index = random.below(qps.size());
      if (random.chance(0.1)) {
        wheel->cancel(qps[index]);
        expected[index] = kNever;
      } else if (random.chance(0.7)) {
        const Time time = now + any_duration();
        wheel->wake_by(qps[index], time);
        expected[index] = std::min(expected[index], time);
      } else {
        const bool to_next = wheel->next_expiry() != kNever && random.chance(0.8);
        now = to_next ? std::max(now, wheel->next_expiry()) : now + any_duration();
        while (const roce::Qp* qp = wheel->pop_expired(now)) {
          CHECK(std::exchange(expected[qp - qps.data()], kNever) <= now);
        }
        CHECK(std::ranges::min(expected) > now);
      }
      CHECK(wheel->next_expiry() <= std::ranges::min(expected));
    }
  }
}

}  // namespace
}  // namespace uroce::packets
