// Round trips and the congestion window where a host's CPUs are busy: a standard peer that answers
// late, as Soft-RoCE does, and a requester that loses its core.
#include "test/packets/script.h"
#include "test/support/post.h"

namespace uroce::packets {
namespace {

/// How many messages complete while the responder stops 200 times, each for up to `longest_pause`.
uint32_t messages_with_a_busy_peer(ibv_wr_opcode opcode, Duration longest_pause, uint32_t flags) {
  // A little more than the initial window, so that the window limits the sender.
  constexpr uint32_t kSize = 40 * 4096;
  test::World world;
  test::Host& near = world.add_host({.device = {.flags = flags}, .buffer_size = kSize});
  test::Host& far =
      world.add_host({.device = {.flags = UROCE_DEVICE_TEXTBOOK_RECOVERY}, .buffer_size = kSize});
  const test::QpPair qps = connected_pair(near, far, {.mtu = IBV_MTU_4096, .timeout = 18});
  const auto send = [&] {
    test::post(qps.a, {0, opcode, {near.buffer.sge(0, kSize)}, far.buffer.remote(0)});
  };
  // The requester learns the round trip of the path.
  send();
  near.expect(0);

  Random random(1);
  uint32_t messages = 0;
  send();
  for (int pauses = 0; pauses < 200; ++pauses) {
    const Duration pause = longest_pause * (1 + random.below(50)) / 50;
    far.pause(pause);
    world.run_for(pause);
    // Long enough to answer what has piled up, and too short for a round trip.
    world.run_for(3us);
    while (const auto wc = near.poll()) {
      CHECK_EQ(wc->status, IBV_WC_SUCCESS);
      ++messages;
      send();
    }
  }
  return messages;
}

TEST(the_pauses_of_a_standard_peer_are_not_taken_for_congestion) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}) {
    for (const Duration pause : {500us, 50'000us}) {
      const test::Note note("opcode ", opcode, ", pauses of up to ", pause.count(), " ns");
      const uint32_t free =
          messages_with_a_busy_peer(opcode, pause, UROCE_DEVICE_NO_CONGESTION_CONTROL);
      const uint32_t controlled = messages_with_a_busy_peer(opcode, pause, 0);
      CHECK(free >= 50);
      CHECK(controlled > free / 2);
    }
  }
}

TEST(a_requester_that_loses_its_core_in_mid_poll_takes_no_round_trip_for_shorter_than_the_path) {
  constexpr Duration kPath = 200us;
  Script s({}, {}, Manner::adaptive);
  for (const int32_t psn : {0, 1}) {
    s.post_write(psn, 8);
    s.out(far_write(psn));
    s.host.station.inject(s.frame_of(ack(psn)), kPath);
    if (psn == 1) s.host.station.stall_next_receive(kPath);
    s.host.expect(psn);
  }
  uroce_qp_status status{.size = sizeof status};
  test::must(uroce_query_qp_status(s.qp, &status));
  CHECK(Duration(status.round_trip_ns) >= kPath);
}

}  // namespace
}  // namespace uroce::packets
