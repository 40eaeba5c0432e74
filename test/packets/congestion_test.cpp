// ECN, CNPs, DCQCN and the congestion window.
#include "test/packets/script.h"
#include "test/support/load.h"

namespace uroce::packets {
namespace {

constexpr uint8_t kEcnCapable = 2;
constexpr uint8_t kEcnCongested = 3;

TEST(packets_are_ecn_capable_and_keep_their_dscp_unless_congestion_control_is_off) {
  for (const Manner manner : {Manner::adaptive, Manner::textbook}) {
    Script s({}, {}, manner);
    s.reconnect(IBV_QPS_INIT);
    test::Transition rtr = test::to_rtr(s.config, s.peer_end());
    rtr.attr.ah_attr.grh.traffic_class = 26 << 2;
    test::must(uroce_modify_qp(s.qp, &rtr.attr, rtr.mask));
    test::Transition rts = test::to_rts(s.config);
    test::must(uroce_modify_qp(s.qp, &rts.attr, rts.mask));
    s.post_write(1, 8);
    s.out(far_write(0));
    CHECK_EQ(s.last_envelope.traffic_class,
             26 << 2 | (manner == Manner::adaptive ? kEcnCapable : 0));
  }
}

TEST(marked_packets_draw_one_cnp_for_a_burst_in_the_class_of_cnps) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    Script s({.gid = gid}, {}, Manner::adaptive);
    s.envelope.traffic_class = kEcnCongested;
    const auto message = write_packets(0, s.landing.remote(), 3);
    s.in({message[0], message[1]});
    const std::vector<Packet> sent = s.take_all();
    CHECK_EQ(sent.size(), 1);
    CHECK_EQ(sent[0].opcode, cnp().opcode);
    CHECK_EQ(sent[0].qp.value(), kPeerQp);
    CHECK_EQ(s.last_envelope.traffic_class, 48 << 2);
    CHECK_EQ(s.counter("np_ecn_marked_roce_packets"), 2);
  }
}

TEST(with_congestion_control_off_marks_and_cnps_are_only_counted) {
  Script s;
  s.envelope.traffic_class = kEcnCongested;
  s.in({write_only(0, bytes(8), s.landing.remote()), cnp()});
  s.out(ack(0));
  CHECK_EQ(s.counter("np_ecn_marked_roce_packets"), 1);
  CHECK_EQ(s.counter("rp_cnp_ignored"), 1);
}

TEST(cnps_cut_the_rate_and_a_quiet_time_restores_it) {
  Script s({.type = IBV_QPT_UC}, {}, Manner::adaptive);
  const auto time_to_send = [&s] {
    const Time start = s.world.now();
    s.post_write(1, 16 * kMtu);
    s.host.expect(1);
    s.take_all();
    return s.world.now() - start;
  };
  const Duration free = time_to_send();
  for (int cuts = 0; cuts < 10; ++cuts) {
    s.in(cnp());
    s.quiet(5us);
  }
  CHECK_EQ(s.counter("rp_cnp_handled"), 10);
  CHECK(time_to_send() > free + 50us);
  s.quiet(100ms);
  CHECK(time_to_send() < free + 5us);
}

TEST(a_fast_sender_does_not_flood_a_slow_receiver_behind_a_shallow_queue) {
  const test::LoadResult result = run(
      test::Load{.qps = 8, .queue_bytes = 200'000, .receiver_megabits = 10'000, .duration = 20ms});
  CHECK(result.gigabits_per_second > 9);
  CHECK(result.packets_per_delivery < 1.05);
  CHECK(result.fairness > 0.95);
}

TEST(an_incast_shares_the_port_with_ecn_and_without) {
  for (const size_t marking_bytes : {size_t{100'000}, SIZE_MAX}) {
    const test::Note note("marking from ", marking_bytes);
    const test::LoadResult result = run(test::Load{.senders = 16,
                                                   .queue_bytes = 1'000'000,
                                                   .marking_bytes = marking_bytes,
                                                   .is_bottleneck_inside = true,
                                                   .warm_up = 3ms,
                                                   .duration = 5ms});
    CHECK(result.gigabits_per_second > 90);
    CHECK(result.fairness > 0.95);
    CHECK_EQ(result.failed_qps, 0);
  }
}

TEST(a_late_sender_finds_that_the_queue_is_not_the_path) {
  const test::LoadResult result = run(test::Load{.senders = 8,
                                                 .stagger = 20ms,
                                                 .queue_bytes = 250'000,
                                                 .receiver_megabits = 25'000,
                                                 .is_bottleneck_inside = true,
                                                 .warm_up = 30ms,
                                                 .duration = 20ms});
  CHECK(result.fairness >= 0.9);
}

TEST(a_few_senders_share_a_longer_path_whenever_they_start) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const Duration stagger : {0ms, 10ms}) {
      const test::Note note("opcode ", opcode, ", starts over ", stagger.count(), " ns");
      const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                     .round_trip = 100us,
                                                     .senders = 8,
                                                     .stagger = stagger,
                                                     .queue_bytes = 250'000,
                                                     .receiver_megabits = 25'000,
                                                     .is_bottleneck_inside = true,
                                                     .warm_up = 30ms,
                                                     .duration = 20ms});
      CHECK(result.share >= 0.9);
      CHECK(result.fairness >= 0.9);
    }
  }
}

TEST(slow_start_on_a_slow_link_does_not_hold_up_a_small_send) {
  const std::vector<Duration> times =
      send_latencies({.queue_bytes = 200'000, .receiver_megabits = 10'000, .warm_up = 300us}, 300,
                     test::Bulk::same_host);
  CHECK(times[times.size() * 99 / 100] < 100us);
}

TEST(beside_tcp_neither_gets_under_a_quarter_of_the_link_whichever_starts_first) {
  // Queues of half a bandwidth-delay product to four.
  for (const size_t queue_bytes : {25'000, 50'000, 100'000, 150'000, 200'000}) {
    // Behind TCP, the minimum RTT includes its queue, and each cut gets just under the target.
    for (const Duration lead : {-2s, 0s, 2s, 3s}) {
      for (const Duration duration : {6s, 30s}) {
        const test::Note note("a queue of ", queue_bytes, ", TCP first by ", lead.count(),
                              " ns, for ", duration.count(), " ns");
        const test::LoadResult result = run(test::Load{.mtu = IBV_MTU_1024,
                                                       .message_size = 16 * 1024,
                                                       .round_trip = 20ms,
                                                       .tcp_segment = 1448,
                                                       .tcp_lead = lead,
                                                       .queue_bytes = queue_bytes,
                                                       .receiver_megabits = 20,
                                                       .warm_up = 3s,
                                                       .duration = duration});
        CHECK(result.share > 0.25);
        CHECK(result.tcp_share > 0.25);
      }
    }
  }
}

// A latecomer's slow start can look like TCP. Senders that kept competing would overflow the queue.
TEST(senders_that_have_taken_each_other_for_tcp_stop_competing) {
  for (const uint32_t senders : {3, 5, 6, 8}) {
    const test::Note note(senders, " senders");
    const test::LoadResult result = run(test::Load{.mtu = IBV_MTU_1024,
                                                   .message_size = 16 * 1024,
                                                   .depth = 128,
                                                   .round_trip = 20ms,
                                                   .senders = senders,
                                                   .stagger = 4s,
                                                   .queue_bytes = 100'000,
                                                   .receiver_megabits = 20,
                                                   .is_bottleneck_inside = true,
                                                   .warm_up = 40s,
                                                   .duration = 20s});
    CHECK(result.share >= 0.9);
    CHECK(result.packets_per_delivery < 1.001);
  }
}

TEST(resends_to_a_textbook_peer_do_not_time_out_behind_their_own_first_copies) {
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    const test::Note note("seed ", seed);
    const test::LoadResult result = run(test::Load{.faults = {.loss = 0.01},
                                                   .receiver_flags = UROCE_DEVICE_TEXTBOOK_RECOVERY,
                                                   .duration = 30ms,
                                                   .seed = seed});
    CHECK(result.share >= 0.7);
  }
}

}  // namespace
}  // namespace uroce::packets
