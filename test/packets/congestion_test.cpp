// ECN, CNPs, DCQCN and the delay window.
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
                                                   .warm_up = 3ms,
                                                   .duration = 5ms});
    CHECK(result.gigabits_per_second > 90);
    CHECK(result.fairness > 0.95);
    CHECK_EQ(result.failed_qps, 0);
  }
}

}  // namespace
}  // namespace uroce::packets
