// Recovery that is better than go-back-N, and what a standard peer sees of it.
#include "test/packets/script.h"
#include "test/support/load.h"

namespace uroce::packets {
namespace {

struct Adaptive : Script {
  explicit Adaptive(const QpConfig& settings = {}, const test::HostConfig& host_config = {})
      : Script(settings, host_config, Manner::adaptive) {}

  /// Writes its PSN's chunk to a place of its own.
  [[nodiscard]] Packet small_write(int32_t psn) const {
    return write_only(psn, chunk(psn % 64, 8), landing.remote(psn % 64 * 8));
  }
  /// One WRITE and its ACK, which tell the requester the round trip.
  void learn_round_trip(Duration round_trip) {
    post_write(100, 8);
    out(far_write(0));
    quiet(round_trip);
    in(ack(0));
    completes(100);
  }
};

TEST(requests_behind_a_hole_are_held_and_run_in_order_once_it_is_filled) {
  Adaptive s;
  for (uint64_t id = 0; id < 4; ++id) s.post_receive(id, 64, id * 64);
  s.in({send(kOnly, 1, bytes(2)), send(kOnly, 2, bytes(3)), send(kOnly, 3, bytes(4))});
  s.out({ack(-1), nak(0, kSequence)});
  s.no_completion();
  CHECK(s.landing.is_zero());
  s.in(send(kOnly, 0, bytes(1)));
  s.out(ack(3).after(4));
  for (uint64_t id = 0; id < 4; ++id) CHECK_EQ(s.completes(id).byte_len, id + 1);
  CHECK_EQ(s.counter("rx_held"), 3);
}

TEST(a_hole_is_reported_once_and_the_next_as_soon_as_it_is_filled) {
  Adaptive s;
  s.in({s.small_write(1), s.small_write(3), s.small_write(4), s.small_write(5)});
  s.out({ack(-1), nak(0, kSequence)});
  s.in(s.small_write(6));
  s.quiet(1ms);
  s.in(s.small_write(0));
  s.out({ack(1), nak(2, kSequence)});
  s.in(s.small_write(2));
  s.out(ack(6));
}

TEST(slight_reordering_draws_no_nak) {
  Adaptive s;
  s.in({s.small_write(1), s.small_write(2)});
  s.quiet(2us);
  s.in(s.small_write(0));
  s.out(ack(2));
  s.quiet(1ms);
}

TEST(a_hole_with_one_packet_behind_it_is_reported_after_a_short_wait) {
  Adaptive s;
  s.in(s.small_write(1));
  s.world.run_for(20us);
  s.out({ack(-1), nak(0, kSequence)});
}

TEST(a_go_back_n_requester_is_never_acknowledged_ahead_of_its_resends) {
  Adaptive s;
  const auto message = write_packets(0, s.landing.remote(), 6);
  s.in({message[0], message[2], message[3], message[4], message[5]});
  s.out({ack(0), nak(1, kSequence)});
  s.in({message[1], message[2]});
  s.out(ack(2));
  s.in({message[3], message[4], message[5]});
  s.out(ack(5).after(1));
}

TEST(a_hole_that_is_filled_before_its_nak_leaves_is_acknowledged_whole) {
  Adaptive s;
  const auto message = write_packets(0, s.landing.remote(), 6);
  s.in({message[0], message[2], message[3], message[4], message[5], message[1]});
  s.out(ack(5).after(1));
}

TEST(packets_behind_a_hole_that_is_never_filled_are_let_go) {
  Adaptive s;
  s.in({s.small_write(1), s.small_write(2), s.small_write(3)});
  s.out({ack(-1), nak(0, kSequence)});
  s.quiet(1100ms);
  s.in(s.small_write(0));
  s.out(ack(0).after(1));
}

TEST(the_end_of_a_read_takes_the_place_of_an_ack_with_its_psn) {
  Adaptive s;
  s.in(s.small_write(0));
  s.out(ack(0));
  s.in(read(1, s.source.remote(), 8));
  s.out(response(kOnly, 1, bytes(8)));
  s.in(s.small_write(0));
  s.out(response(kOnly, 1, bytes(8)));
  s.in({s.small_write(3), s.small_write(4), s.small_write(5)});
  s.out(nak(2, kSequence));
}

TEST(no_ack_for_a_resend_follows_the_answer_to_a_later_read) {
  Adaptive s;
  const auto message = write_packets(0, s.landing.remote(), 4);
  s.in({message[0], message[2], message[3], read(4, s.source.remote(), 2 * kMtu)});
  s.out({ack(0), nak(1, kSequence)});
  s.in(message[1]);
  s.out({response(kFirst, 4, chunk(0)), response(kLast, 5, chunk(1))});
  s.in({message[2], message[3]});
  s.out(response(kLast, 5, chunk(1)));
  s.in(s.small_write(6));
  s.out(ack(6));
}

TEST(a_packet_past_the_reach_of_a_qp_is_dropped_and_counted) {
  Adaptive s;
  s.in({s.small_write(1023), s.small_write(1024)});
  s.out({ack(-1), nak(0, kSequence)});
  CHECK_EQ(s.counter("rx_held"), 1);
  CHECK_EQ(s.counter("rx_hold_overflow"), 1);
}

TEST(an_engine_holds_no_more_than_its_window_memory_and_a_reset_frees_a_qps_share) {
  constexpr size_t kMemory = 1 << 20;
  Adaptive s({}, {.device = {.window_memory = kMemory}});
  ibv_qp* first = s.qp;
  for (int qps = 0; qps < 4; ++qps) {
    if (qps != 0) s.qp = test::create_qp(s.host, s.config);
    s.reconnect();
    for (int32_t psn = 1; psn <= 1000; ++psn) {
      s.in(write_only(psn, bytes(kMtu), s.landing.remote()));
      s.take_all();
    }
  }
  const uint64_t held = s.counter("rx_held");
  CHECK(held * kMtu < kMemory);
  CHECK(held * kMtu > kMemory / 2);
  CHECK_EQ(s.counter("rx_hold_overflow"), 4000 - held);
  s.qp = first;
  s.reconnect();
  s.in(s.small_write(1));
  CHECK_EQ(s.counter("rx_held"), held + 1);
}

TEST(a_requester_goes_back_once_for_a_peer_that_sends_a_nak_for_each_hole) {
  Adaptive s;
  s.learn_round_trip(100us);
  s.post_write(1, 12 * kMtu);
  s.out(write_packets(1, far(), 12));
  s.quiet(100us);
  s.in(nak(2, kSequence));
  s.world.run_for(50us);
  s.out(write_packets(1, far(), 12, 1));
  s.in({ack(8), nak(9, kSequence)});
  s.quiet(40us);
  s.in(ack(12));
  s.completes(1);
}

TEST(a_requester_sends_the_rest_too_when_its_peer_turns_out_to_have_dropped_it) {
  Adaptive s;
  s.learn_round_trip(100us);
  s.post_write(1, 12 * kMtu);
  s.take_all();
  int32_t expected = 2;
  s.in(nak(expected, kSequence));
  for (int round_trips = 0; round_trips < 4 && expected <= 12; ++round_trips) {
    s.world.run_for(100us);
    for (const Packet& packet : s.take_all()) expected += packet.psn == expected ? 1 : 0;
    s.in(ack(expected - 1));
  }
  s.take_all();
  s.completes(1);
}

TEST(a_silent_peer_whose_round_trips_are_unsteady_gets_only_single_probes) {
  Adaptive s;
  s.learn_round_trip(100us);
  s.post_write(1, 8);
  s.world.run_for(10us);
  s.take_all();
  s.in(ack(1));
  s.completes(1);
  s.post_write(2, 12 * kMtu);
  s.world.run_for(100us);
  s.take_all();
  s.in(nak(2, kSequence));
  s.world.run_for(50us);
  CHECK_EQ(s.take_all().size(), 12);
  s.world.run_for(10ms);
  const std::vector<Packet> probes = s.take_all();
  CHECK(!probes.empty());
  for (const Packet& probe : probes) CHECK_EQ(probe.psn, 2);
}

TEST(a_silent_peer_whose_round_trips_are_steady_gets_the_window_again_only_once) {
  Adaptive s;
  s.learn_round_trip(100us);
  s.post_write(1, 12 * kMtu);
  s.world.run_for(100us);
  s.take_all();
  s.in(nak(1, kSequence));
  s.world.run_for(10ms);
  const std::vector<Packet> sent = s.take_all();
  CHECK_EQ(std::ranges::count(sent, 12, &Packet::psn), 2);
}

TEST(a_read_asks_again_only_for_its_hole_and_places_its_last_byte_last) {
  Adaptive s;
  s.post_read(1, 8 * kMtu);
  s.out(read(0, far(), 8 * kMtu));
  s.quiet(100us);
  auto answer = responses(0, 8);
  answer.erase(answer.begin() + 2);
  s.in(answer);
  s.world.run_for(20us);
  s.out(read(2, far(2 * kMtu), kMtu));
  CHECK_EQ(s.landing.bytes[8 * kMtu - 1], 0);
  s.no_completion();
  s.in(response(kOnly, 2, chunk(2)));
  s.completes(1);
  CHECK(s.landing.holds(0, Bytes(s.source.bytes).first(8 * kMtu)));
}

// Soft-RoCE would ignore a later request for the lower hole.
TEST(a_standard_responder_is_asked_only_for_the_lowest_hole_of_a_read) {
  Adaptive s;
  s.post_read(1, 8 * kMtu);
  s.out(read(0, far(), 8 * kMtu));
  s.quiet(100us);
  auto answer = responses(0, 8);
  answer.erase(answer.begin() + 5);
  answer.erase(answer.begin() + 2);
  s.in(answer);
  s.world.run_for(50us);
  s.out(read(2, far(2 * kMtu), kMtu));
  s.in(response(kOnly, 2, chunk(2)));
  s.out(read(5, far(5 * kMtu), kMtu));
  s.in(response(kOnly, 5, chunk(5)));
  s.completes(1);
}

TEST(a_lost_tail_is_probed_after_a_few_round_trips) {
  Adaptive s;
  s.learn_round_trip(20us);
  s.post_write(1, 8);
  s.out(far_write(1));
  s.quiet(60us);
  s.world.run_for(20us);
  s.out(far_write(1).ask());
  s.in(ack(1));
  s.completes(1);
  CHECK_EQ(s.counter("tail_probes"), 1);
  CHECK_EQ(s.counter("local_ack_timeout_err"), 0);
}

TEST(probes_and_the_naks_that_they_draw_spend_no_retry) {
  Adaptive s({.retry_cnt = 0});
  s.learn_round_trip(20us);
  s.post_write(1, 8);
  for (int probes = 0; probes < 3; ++probes) {
    s.world.run_for(1ms);
    s.take_all();
    s.in(nak(1, kSequence));
  }
  s.take_all();
  s.in(ack(1));
  s.completes(1);
}

TEST(a_nak_that_no_probe_drew_spends_a_retry) {
  Adaptive s({.retry_cnt = 0});
  s.post_write(1, 8);
  s.out(far_write(0));
  s.in(nak(0, kSequence));
  s.completes(1, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_probe_that_uncovers_the_next_hole_spends_no_retry) {
  Adaptive s({.retry_cnt = 0});
  s.learn_round_trip(100us);
  s.post_write(1, 5 * kMtu);
  s.world.run_for(400us);
  s.take_all();
  s.in({ack(2), nak(3, kSequence)});
  s.take_all();
  s.in(ack(5));
  s.completes(1);
}

TEST(data_from_before_a_short_read_was_repeated_is_not_placed_after_it) {
  Adaptive s;
  s.learn_round_trip(100us);
  s.post_read(1, 8);
  s.post_read(2, 2 * kMtu);
  s.world.run_for(400us);
  s.take_all();
  s.in(responses(2, 2));
  s.take_all();
  s.in(response(kOnly, 1, bytes(8)));
  s.completes(1);
  s.no_completion();
  s.take_all();
}

TEST(a_silent_peer_fails_a_qp_no_sooner_than_its_attributes_promise) {
  Adaptive s({.retry_cnt = 2});
  s.learn_round_trip(20us);
  s.post_write(1, 8);
  s.world.run_for(3 * kTimeout - 1ms);
  s.no_completion();
  CHECK(s.take_all().size() < 40);
  s.world.run_for(2ms);
  s.take_all();
  s.completes(1, IBV_WC_RETRY_EXC_ERR);
}

// These are in virtual time, so they give the same figures on any machine.

double share_kept(test::Load load, const test::Faults& faults) {
  load.duration = 4ms;
  const double lossless = run(load).gigabits_per_second;
  load.faults = faults;
  return run(load).gigabits_per_second / lossless;
}

TEST(goodput_survives_loss_and_reordering) {
  CHECK(share_kept({}, {.loss = 0.01}) >= 0.9);
  CHECK(share_kept({.opcode = IBV_WR_RDMA_READ}, {.loss = 0.01}) >= 0.8);
  CHECK(share_kept({.receiver_flags = UROCE_DEVICE_TEXTBOOK_RECOVERY}, {.loss = 0.05}) >= 0.25);
  CHECK(share_kept({}, {.reordering = 0.01}) >= 0.95);
}

}  // namespace
}  // namespace uroce::packets
