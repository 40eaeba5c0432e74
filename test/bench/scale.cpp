// How the time to make, connect and destroy RC QPs grows with their number. It asserts no speed.
#include <malloc.h>

#include <cstdio>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kRounds = 7;
constexpr std::array kPhases = {"create", "connect", "destroy"};

using Milliseconds = std::array<double, kPhases.size()>;

Milliseconds measure(size_t count) {
  // So that each run pays for fresh pages, as a program that starts does.
  malloc_trim(0);
  const Loopback device;
  const QpConfig config{.cap = {4, 4, 1, 1}, .max_dest_rd_atomic = 1};
  std::vector<ibv_qp*> qps(count);
  const auto timed = [&](auto act) {
    const Clock::time_point start = Clock::now();
    for (ibv_qp*& qp : qps) act(qp);
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  };
  return {timed([&](ibv_qp*& qp) { qp = device.create_qp(config); }),
          timed([&](ibv_qp* qp) { connect(qp, config, {loopback_address(), qp->qp_num}); }),
          timed([&](ibv_qp* qp) { must(uroce_destroy_qp(qp)); })};
}

double median(const std::array<Milliseconds, kRounds>& rounds, size_t phase) {
  std::array<double, kRounds> times{};
  std::ranges::transform(rounds, times.begin(),
                         [&](const Milliseconds& round) { return round[phase]; });
  std::ranges::sort(times);
  return times[kRounds / 2];
}

TEST(ten_times_the_qps) {
  std::array<Milliseconds, kRounds> few{};
  std::array<Milliseconds, kRounds> many{};
  for (size_t round = 0; round < kRounds; ++round) {
    few[round] = measure(10'000);
    many[round] = measure(100'000);
  }
  for (size_t phase = 0; phase < kPhases.size(); ++phase) {
    std::printf("# %-7s 10,000 in %.1f ms, 100,000 in %.1f ms: ratio %.1f\n", kPhases[phase],
                median(few, phase), median(many, phase), median(many, phase) / median(few, phase));
  }
}

}  // namespace
}  // namespace uroce::test
