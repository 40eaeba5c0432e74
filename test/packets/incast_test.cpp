// Hundreds of senders into one bottleneck. If it lies inside the network, only their controllers
// can share it. If it is the receiver's port, the receiver helps.
#include "test/support/load.h"
#include "test/support/world.h"

namespace uroce::packets {
namespace {

using namespace std::chrono_literals;

// Each sender has the share of one among 1,000 at 100 Gb/s, and meets a queue as long.
TEST(senders_share_a_link_though_most_of_them_start_behind_a_queue) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const size_t marking_bytes : {size_t{25'000}, SIZE_MAX}) {
      for (const Duration stagger : {0ms, 20ms}) {
        const test::Note note("opcode ", opcode, ", marking from ", marking_bytes, ", starts over ",
                              stagger.count(), " ns");
        const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                       .depth = 8,
                                                       .senders = 250,
                                                       .stagger = stagger,
                                                       .queue_bytes = 250'000,
                                                       .marking_bytes = marking_bytes,
                                                       .receiver_megabits = 25'000,
                                                       .is_bottleneck_inside = true,
                                                       .warm_up = 30ms,
                                                       .duration = 60ms});
        CHECK(result.share >= 0.9);
        CHECK(result.fairness >= 0.9);
        CHECK_EQ(result.failed_qps, 0);
      }
    }
  }
}

// The queue overflows after 16 us, which is under the controllers' target.
TEST(a_receiver_divides_its_port_among_senders_that_overflow_a_shallow_queue) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const uint32_t senders : {2, 16, 250}) {
      const test::Note note("opcode ", opcode, ", ", senders, " senders");
      const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                     .depth = 8,
                                                     .senders = senders,
                                                     .stagger = 5ms,
                                                     .queue_bytes = 50'000,
                                                     .receiver_megabits = 25'000,
                                                     .warm_up = 30ms,
                                                     .duration = 60ms});
      CHECK(result.share >= 0.9);
      CHECK(result.fairness >= 0.9);
      CHECK(result.packets_per_delivery <= 1.03);
      CHECK_EQ(result.failed_qps, 0);
    }
  }
}

TEST(a_standard_sender_is_never_told_its_share) {
  test::Load load{
      .faults = {.loss = 0.002}, .window = 16, .senders = 8, .receiver_megabits = 25'000};
  CHECK(run(load).shares_sent > 0);
  load.sender_flags = UROCE_DEVICE_TEXTBOOK_RECOVERY;
  CHECK_EQ(run(load).shares_sent, 0);
}

// Each window is near half a packet, and marks alone set it: the queue stays under the target.
TEST(marks_even_out_windows_below_one_packet) {
  const test::LoadResult result = run(test::Load{.mtu = IBV_MTU_1024,
                                                 .depth = 8,
                                                 .senders = 250,
                                                 .queue_bytes = 250'000,
                                                 .marking_bytes = 25'000,
                                                 .receiver_megabits = 25'000,
                                                 .is_bottleneck_inside = true,
                                                 .warm_up = 30ms,
                                                 .duration = 60ms});
  CHECK(result.share >= 0.9);
  CHECK(result.fairness >= 0.9);
}

// Late senders lose their offers in the full queue, and so go back N as towards a standard peer.
TEST(a_sender_that_goes_back_does_not_keep_a_full_queue_to_itself) {
  const test::LoadResult result = run(test::Load{.opcode = IBV_WR_SEND,
                                                 .mtu = IBV_MTU_1024,
                                                 .message_size = 16 * 1024,
                                                 .senders = 84,
                                                 .stagger = 20ms,
                                                 .queue_bytes = 100'000,
                                                 .receiver_megabits = 10'000,
                                                 .is_bottleneck_inside = true,
                                                 .warm_up = 30ms,
                                                 .duration = 30ms});
  CHECK(result.share >= 0.9);
  CHECK(result.fairness >= 0.9);
}

/// The full queue adds 800 us, which a late sender may take for the path.
test::LoadResult start_behind_a_deep_queue(uint32_t senders, bool is_bottleneck_inside) {
  return run(test::Load{.depth = 8,
                        .senders = senders,
                        .stagger = 20ms,
                        .queue_bytes = 1'000'000,
                        .receiver_megabits = 10'000,
                        .is_bottleneck_inside = is_bottleneck_inside,
                        .warm_up = 300ms,
                        .duration = 100ms});
}

TEST(senders_that_start_behind_a_deep_queue_empty_it) {
  const test::LoadResult result = start_behind_a_deep_queue(64, false);
  CHECK(result.share >= 0.9);
  CHECK(result.fairness >= 0.9);
  CHECK(result.packets_per_delivery <= 1.01);
}

// About one such crowd in eight is too slow, and its first sender takes the others for TCP.
TEST(most_crowds_empty_a_deep_queue_without_the_help_of_the_receiver) {
  int emptied = 0;
  for (const uint32_t senders : {48, 64, 80}) {
    const test::LoadResult result = start_behind_a_deep_queue(senders, true);
    CHECK(result.share >= 0.9);
    emptied += result.fairness >= 0.9 && result.packets_per_delivery <= 1.01 ? 1 : 0;
  }
  CHECK(emptied >= 2);
}

// The path is longer than the target that the senders in a data centre share.
TEST(senders_share_a_link_at_the_end_of_a_longer_path) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const Duration round_trip : {50us, 100us}) {
      const test::Note note("opcode ", opcode, ", round trip ", round_trip.count(), " ns");
      const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                     .depth = 8,
                                                     .round_trip = round_trip,
                                                     .senders = 125,
                                                     .queue_bytes = 125'000,
                                                     .receiver_megabits = 12'500,
                                                     .is_bottleneck_inside = true,
                                                     .warm_up = 30ms,
                                                     .duration = 60ms});
      CHECK(result.share >= 0.9);
      CHECK(result.fairness >= 0.9);
    }
  }
}

}  // namespace
}  // namespace uroce::packets
