// The congestion controller alone, on a model of one bottleneck.
#include "roce/recovery/controller.h"

#include "roce/recovery/round_trip.h"
#include "test/support/check.h"

namespace uroce::packets {
namespace {

using namespace std::chrono_literals;

/// A sender that always fills its window, on a path of 100 us that holds 1,000 packets.
class ModelPath {
 public:
  [[nodiscard]] uint32_t window() const { return controller_.window(); }
  [[nodiscard]] Duration round_trip() const { return 100ns * std::max(window(), 1000U); }

  /// Sends one window, of which `lost` packets do not arrive.
  void run_round(uint32_t lost = 0) {
    const Duration rtt = round_trip();
    const Time sent_at = std::exchange(now_, now_ + rtt);
    controller_.on_limited();
    controller_.on_delivered(window() - lost);
    if (lost != 0) controller_.on_loss(lost, sent_at, false, now_);
    controller_.on_sample({sent_at, rtt, {}}, now_);
  }

 private:
  roce::recovery::Controller controller_;
  Time now_{1s};
};

TEST(no_drain_undoes_a_cut_for_loss_in_whichever_round_that_comes) {
  for (int rounds = 10; rounds < 200; ++rounds) {
    const test::Note note("loss after ", rounds, " rounds");
    ModelPath path;
    for (int round = 0; round < rounds; ++round) path.run_round();
    const uint32_t before = path.window();
    path.run_round(before * 2 / 5);
    // The round after a cut lasts two round trips.
    for (int round = 0; round < 2; ++round) path.run_round();
    CHECK(path.window() < before * 7 / 8);
  }
}

TEST(the_queue_empties_again_and_again_and_the_path_stays_nearly_full) {
  ModelPath path;
  for (int round = 0; round < 30; ++round) path.run_round();
  for (int period = 0; period < 10; ++period) {
    uint32_t least = UINT32_MAX;
    for (int round = 0; round < 100; ++round) {
      path.run_round();
      least = std::min(least, path.window());
    }
    CHECK(least < 1000);
    CHECK(least > 900);
  }
}

TEST(a_slow_standard_peer_on_a_bad_link_is_not_taken_for_an_incast) {
  roce::recovery::Controller controller;
  Time now{1s};
  for (int round = 0; round < 500; ++round) {
    const test::Note note("round ", round);
    const Duration late = round % 10 == 1 ? 5ms : 600us;
    const Duration rtt = round == 0 ? 300us : late;
    const Time sent_at = std::exchange(now, now + rtt);
    controller.on_limited();
    controller.on_delivered(controller.window());
    if (round % 10 == 5) controller.on_loss(1, sent_at, true, now);
    controller.on_sample({sent_at, rtt, {}}, now);
    CHECK(controller.window() >= 4);
  }
}

TEST(the_timeouts_of_many_qps_back_the_probe_off_only_so_far) {
  roce::recovery::RoundTripEstimator rtt;
  rtt.add(100us);
  const Duration before = rtt.overdue_after();
  for (int qp = 0; qp < 1000; ++qp) rtt.back_off();
  CHECK(rtt.overdue_after() > before);
  CHECK(rtt.overdue_after() < 2ms);
}

}  // namespace
}  // namespace uroce::packets
