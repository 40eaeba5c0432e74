// One flow on a path that loses or sprays packets, which the controller must not take for
// congestion.
#include "test/support/load.h"
#include "test/support/world.h"

namespace uroce::packets {
namespace {

using namespace std::chrono_literals;

constexpr test::Faults kSprayed{.reordering = 1, .lateness = 50us};

TEST(the_losses_of_reads_show_late_and_a_cut_does_not_lead_to_the_next) {
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    const test::Note note("seed ", seed);
    const test::LoadResult result = run(test::Load{.opcode = IBV_WR_RDMA_READ,
                                                   .mtu = IBV_MTU_1024,
                                                   .message_size = 78'359,
                                                   .depth = 128,
                                                   .round_trip = 295us,
                                                   .faults = {.loss = 0.05},
                                                   .queue_bytes = 200'000,
                                                   .sender_megabits = 68'000,
                                                   .receiver_megabits = 17'000,
                                                   .warm_up = 8850us,
                                                   .duration = 14'750us,
                                                   .seed = seed});
    CHECK(result.share >= 0.85);
  }
}

TEST(the_loss_of_a_bad_link_is_not_taken_for_overflow_after_a_cut) {
  // So many packets a round trip that a slight error in the usual loss rate stands out.
  const test::LoadResult result = run(test::Load{.mtu = IBV_MTU_256,
                                                 .message_size = 512 * 1024,
                                                 .depth = 128,
                                                 .round_trip = 1ms,
                                                 .faults = {.loss = 0.05},
                                                 .queue_bytes = 100'000,
                                                 .receiver_megabits = 25'000,
                                                 .warm_up = 30ms,
                                                 .duration = 50ms});
  CHECK(result.share >= 0.85);
  CHECK(result.packets_per_delivery <= 1.1);
}

TEST(the_loss_of_a_bad_link_does_not_hide_that_a_shallow_queue_overflows) {
  const test::LoadResult result = run(test::Load{.message_size = 312'500,
                                                 .depth = 128,
                                                 .round_trip = 2ms,
                                                 .faults = {.loss = 0.05},
                                                 .queue_bytes = 200'000,
                                                 .sender_megabits = 40'000,
                                                 .receiver_megabits = 10'000,
                                                 .warm_up = 60ms,
                                                 .duration = 100ms});
  CHECK(result.share >= 0.85);
  CHECK(result.packets_per_delivery <= 1.1);
}

TEST(a_loss_before_the_agreement_does_not_hold_the_window_down_after_it) {
  const test::LoadResult result = run(test::Load{.mtu = IBV_MTU_1024,
                                                 .message_size = 73'218,
                                                 .depth = 128,
                                                 .round_trip = 66us,
                                                 .faults = {.loss = 0.05},
                                                 .queue_bytes = 200'000,
                                                 .sender_megabits = 284'000,
                                                 .receiver_megabits = 71'000,
                                                 .warm_up = 1980us,
                                                 .duration = 3300us,
                                                 .seed = 2});
  CHECK(result.share >= 0.85);
}

TEST(a_single_late_round_on_a_sprayed_path_does_not_stop_the_window_from_growing) {
  const test::LoadResult result = run(test::Load{.opcode = IBV_WR_RDMA_READ,
                                                 .mtu = IBV_MTU_1024,
                                                 .depth = 128,
                                                 .round_trip = 29us,
                                                 .faults = kSprayed,
                                                 .queue_bytes = 239'250,
                                                 .sender_megabits = 132'000,
                                                 .receiver_megabits = 66'000,
                                                 .warm_up = 1800us,
                                                 .duration = 25ms,
                                                 .seed = 8});
  CHECK(result.share >= 0.9);
}

// With these seeds, the first READs overflow the queue, or come so late that they seem to.
TEST(the_spread_of_the_paths_is_not_taken_for_an_incast) {
  for (const uint64_t seed : {14, 37}) {
    const test::Note note("seed ", seed);
    const test::LoadResult result = run(test::Load{.opcode = IBV_WR_RDMA_READ,
                                                   .depth = 128,
                                                   .faults = kSprayed,
                                                   .queue_bytes = 200'000,
                                                   .sender_megabits = 40'000,
                                                   .receiver_megabits = 10'000,
                                                   .warm_up = 1800us,
                                                   .duration = 25ms,
                                                   .seed = seed});
    CHECK(result.share >= 0.9);
  }
}

TEST(a_few_more_losses_by_chance_are_not_taken_for_an_incast) {
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    const test::Note note("seed ", seed);
    const test::LoadResult result = run(test::Load{.opcode = IBV_WR_RDMA_READ,
                                                   .depth = 128,
                                                   .round_trip = 159us,
                                                   .faults = {.loss = 0.05},
                                                   .queue_bytes = 200'000,
                                                   .sender_megabits = 26'000,
                                                   .receiver_megabits = 13'000,
                                                   .warm_up = 4770us,
                                                   .duration = 16ms,
                                                   .seed = seed});
    CHECK(result.share >= 0.85);
  }
}

// A full packet takes 17 us on this link. A probe or a report takes next to nothing.
TEST(the_time_that_a_packet_takes_on_a_slow_link_is_not_taken_for_a_queue) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const Duration round_trip : {20us, 200us}) {
      const test::Note note("opcode ", opcode, ", round trip ", round_trip.count(), " ns");
      const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                     .depth = 128,
                                                     .round_trip = round_trip,
                                                     .faults = {.loss = 0.05},
                                                     .queue_bytes = 200'000,
                                                     .sender_megabits = 8000,
                                                     .receiver_megabits = 2000,
                                                     .warm_up = 20ms,
                                                     .duration = 50ms});
      CHECK(result.share >= 0.8);
    }
  }
}

}  // namespace
}  // namespace uroce::packets
