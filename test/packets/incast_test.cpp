// Hundreds of senders into one port.
#include "test/support/load.h"
#include "test/support/world.h"

namespace uroce::packets {
namespace {

using namespace std::chrono_literals;

// Each sender has the share of one among 1,000 at 100 Gb/s, and meets a queue as long.
TEST(senders_share_the_port_though_most_of_them_start_behind_a_queue) {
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
                                                       .warm_up = 30ms,
                                                       .duration = 60ms});
        CHECK(result.share >= 0.9);
        CHECK(result.fairness >= 0.9);
        CHECK_EQ(result.failed_qps, 0);
      }
    }
  }
}

// Each window is near half a packet, and marks alone set it: the queue stays under the target.
TEST(marks_even_out_windows_below_one_packet) {
  const test::LoadResult result = run(test::Load{.mtu = IBV_MTU_1024,
                                                 .depth = 8,
                                                 .senders = 250,
                                                 .queue_bytes = 250'000,
                                                 .marking_bytes = 25'000,
                                                 .receiver_megabits = 25'000,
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
                                                 .warm_up = 30ms,
                                                 .duration = 30ms});
  CHECK(result.share >= 0.9);
  CHECK(result.fairness >= 0.9);
}

// The full queue adds 800 us, which a late sender may take for the path.
TEST(senders_that_start_behind_a_deep_queue_empty_it) {
  const test::LoadResult result = run(test::Load{.depth = 8,
                                                 .senders = 64,
                                                 .stagger = 20ms,
                                                 .queue_bytes = 1'000'000,
                                                 .receiver_megabits = 10'000,
                                                 .warm_up = 300ms,
                                                 .duration = 100ms});
  CHECK(result.share >= 0.9);
  CHECK(result.fairness >= 0.9);
  CHECK(result.packets_per_delivery <= 1.01);
}

// The path is longer than the target that the senders in a data centre share.
TEST(senders_share_the_port_at_the_end_of_a_longer_path) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const Duration round_trip : {50us, 100us}) {
      const test::Note note("opcode ", opcode, ", round trip ", round_trip.count(), " ns");
      const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                     .depth = 8,
                                                     .round_trip = round_trip,
                                                     .senders = 125,
                                                     .queue_bytes = 125'000,
                                                     .receiver_megabits = 12'500,
                                                     .warm_up = 30ms,
                                                     .duration = 60ms});
      CHECK(result.share >= 0.9);
      CHECK(result.fairness >= 0.9);
    }
  }
}

}  // namespace
}  // namespace uroce::packets
