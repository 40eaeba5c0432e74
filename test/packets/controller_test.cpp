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
  [[nodiscard]] uint32_t window() const { return controller.window(); }
  [[nodiscard]] Duration round_trip() const { return 100ns * std::max(window(), 1000U); }

  /// Sends one window, of which `lost` packets do not arrive.
  void run_round(uint32_t lost = 0) { run_round(round_trip(), lost); }
  /// The same with a round trip that the window does not change.
  void run_round(Duration rtt, uint32_t lost = 0, bool goes_back = false) {
    const Time sent_at = std::exchange(now_, now_ + rtt);
    controller.on_limited();
    controller.on_delivered(window() - lost);
    if (lost != 0) controller.on_loss(lost, sent_at, goes_back, now_);
    controller.on_sample({sent_at, rtt, {}}, now_);
  }

  roce::recovery::Controller controller;

 private:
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

TEST(a_slow_peer_on_a_bad_link_is_not_taken_for_an_incast) {
  for (const bool is_uroce : {false, true}) {
    ModelPath path;
    if (is_uroce) path.controller.on_agreement();
    path.run_round(300us);
    for (int round = 1; round < 500; ++round) {
      const test::Note note(is_uroce ? "uroce" : "standard", ", round ", round);
      path.run_round(round % 10 == 1 ? 5ms : 600us, round % 10 == 5 ? 1 : 0, !is_uroce);
      CHECK(path.window() >= (is_uroce ? 4 : 16));
    }
  }
}

// Jitter makes a tenth of the window seem to queue, and one round in ten loses its packet.
TEST(a_window_below_one_packet_recovers_on_a_bad_link) {
  ModelPath path;
  path.controller.on_agreement();
  path.run_round(40us);
  path.run_round(40us, path.window());
  CHECK(path.controller.interval() > 400us);
  for (int round = 1; round < 5000; ++round) {
    path.run_round(45us, round % 10 == 0 ? 1 : 0);
  }
  CHECK(path.controller.interval() < 100us);
}

TEST(a_peer_that_no_longer_answers_offers_gets_the_least_window_of_a_standard_one) {
  ModelPath path;
  path.controller.on_agreement();
  path.run_round(100us);
  for (int round = 0; round < 30; ++round) path.run_round(1ms);
  CHECK_EQ(path.window(), 1);
  path.controller.on_offers_unanswered();
  path.run_round(1ms);
  path.run_round(1ms);
  CHECK_EQ(path.window(), 32);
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
