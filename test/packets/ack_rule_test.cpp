// When a requester asks for an ACK, and when a responder sends one.
#include "lib/verbs/cq.h"
#include "roce/transport/scheduler.h"
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

const test::HostConfig kKeepsPolling{.device = {.flags = UROCE_DEVICE_KEEPS_POLLING}};

Packet asking(const Packet& packet, bool asks) { return packet.with(&Packet::ack_request, asks); }

void post_small_send(const Script& s, unsigned flags) {
  s.post({.sges = {s.source.sge(0, 8)}, .flags = flags});
}

/// A requester asks on every packet until it knows the round trip. This takes PSN 0.
void learn_round_trip(Script& s) {
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 0, bytes(8)), true));
  s.in(ack(0));
}

TEST(a_requester_asks_for_an_ack_only_when_a_completion_is_wanted) {
  Script s({}, {}, Manner::adaptive);
  learn_round_trip(s);
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 1, bytes(8)), false));
  post_small_send(s, IBV_SEND_SIGNALED);
  s.out(asking(send(kOnly, 2, bytes(8)), true));
  s.in(ack(2));
  s.completes(0);
}

TEST(a_requester_asks_for_an_ack_when_its_send_queue_is_half_full) {
  Script s({.cap = {.max_send_wr = 6, .max_send_sge = 1}}, {}, Manner::adaptive);
  learn_round_trip(s);
  for (int32_t psn = 1; psn <= 3; ++psn) {
    post_small_send(s, 0);
    s.out(asking(send(kOnly, psn, bytes(8)), psn == 3));
  }
  s.in(ack(3));
}

TEST(a_requester_asks_for_an_ack_with_its_last_credit) {
  Script s({}, {}, Manner::adaptive);
  learn_round_trip(s);
  s.in(ack(0).credits(2));
  for (int32_t psn = 1; psn <= 2; ++psn) {
    post_small_send(s, 0);
    s.out(asking(send(kOnly, psn, bytes(8)), psn == 2));
  }
  s.in(ack(2));
}

TEST(single_posts_ask_for_an_ack_once_in_16_packets) {
  Script s({}, {}, Manner::adaptive);
  learn_round_trip(s);
  for (int32_t psn = 1; psn <= 32; ++psn) {
    post_small_send(s, 0);
    s.out(asking(send(kOnly, psn, bytes(8)), psn % 16 == 0));
    if (psn % 16 == 0) s.in(ack(psn));
  }
}

TEST(a_run_of_single_posts_stops_for_a_new_state_or_rate_limit) {
  Script s({}, {}, Manner::adaptive);
  learn_round_trip(s);
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 1, bytes(8)), false));
  test::move_to(s.qp, IBV_QPS_SQD);
  post_small_send(s, 0);
  s.quiet();
  test::move_to(s.qp, IBV_QPS_RTS);
  s.out(asking(send(kOnly, 2, bytes(8)), false));

  ibv_qp_rate_limit_attr slow{.rate_limit = 10'000};
  test::must(ibv_modify_qp_rate_limit(s.qp, &slow));
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 3, bytes(8)), true));
  post_small_send(s, 0);
  s.quiet();
  s.in(ack(3));
  s.quiet(20us);
  s.world.run_for(50us);
  s.out(send(kOnly, 4, bytes(8)));
  s.in(ack(4));
}

TEST(a_run_of_single_posts_stops_once_another_qp_has_filled_the_shared_window) {
  Script s({}, {}, Manner::adaptive);
  post_small_send(s, 0);
  s.world.run_for(100us);
  s.out(send(kOnly, 0, bytes(8)));
  s.in(ack(0));
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 1, bytes(8)), false));

  ibv_qp* const first = std::exchange(s.qp, test::create_qp(s.host, s.config));
  s.reconnect();
  s.post_write(1, 256 * kMtu);
  s.world.run_for(150us);
  CHECK_EQ(s.take_all().size(), test::status_of(first).window);

  test::post(first, {.sges = {s.source.sge(0, 8)}});
  s.quiet(20us);
  test::move_to(std::exchange(s.qp, first), IBV_QPS_RESET);
  s.out(asking(send(kOnly, 2, bytes(8)), true));
  s.in(ack(2));
}

TEST(writes_to_a_peer_with_no_receives_ask_for_no_ack) {
  Script s({}, {}, Manner::adaptive);
  s.post_write(0, 8);
  s.out(far_write(0));
  s.in(ack(0).credits(0));
  s.completes(0);
  s.post({.opcode = IBV_WR_RDMA_WRITE, .flags = 0});
  s.out(asking(write_only(1, {}, {}), false));
  s.in(ack(1));
}

TEST(a_requester_with_a_short_ack_timeout_always_asks) {
  Script s({.timeout = 8}, {}, Manner::adaptive);
  learn_round_trip(s);
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 1, bytes(8)), true));
  s.in(ack(1));
}

// Soft-RoCE is such a peer.
TEST(a_peer_that_acknowledges_only_on_request_is_probed_once_and_then_asked) {
  Script s({}, {}, Manner::adaptive);
  learn_round_trip(s);
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 1, bytes(8)), false));
  s.out_after(4 * roce::kAckDelay, asking(send(kOnly, 1, bytes(8)), true));
  s.in(ack(1));
  post_small_send(s, 0);
  s.out(asking(send(kOnly, 2, bytes(8)), true));
  s.in(ack(2));
  CHECK_EQ(s.counter("local_ack_timeout_err"), 0);
}

TEST(the_wait_for_a_delayed_ack_counts_from_the_latest_message) {
  Script s({}, {}, Manner::adaptive);
  learn_round_trip(s);
  for (int32_t psn = 1; psn <= 6; ++psn) {
    s.quiet(roce::kAckDelay);
    post_small_send(s, 0);
    s.out(asking(send(kOnly, psn, bytes(8)), false));
  }
  s.out_after(4 * roce::kAckDelay, asking(send(kOnly, 1, bytes(8)), true));
  s.in(ack(6));
}

TEST(a_responder_that_keeps_polling_delays_the_ack_that_nobody_asked_for) {
  Script s({}, kKeepsPolling, Manner::adaptive);
  s.in(asking(write_only(0, bytes(8), s.landing.remote()), false));
  s.out_after(roce::kAckDelay, ack(0));
  s.in(asking(write_only(1, bytes(8), s.landing.remote()), false));
  s.in(asking(write_only(2, bytes(8), s.landing.remote()), true));
  s.out(ack(2));
  s.quiet(3 * roce::kAckDelay);
}

TEST(a_responder_that_may_stop_polling_acknowledges_each_message_at_once) {
  Script s({}, {}, Manner::adaptive);
  s.in(asking(write_only(0, bytes(8), s.landing.remote()), false));
  s.out(ack(0));
}

TEST(a_delayed_ack_goes_before_any_control_verb) {
  Script s({}, kKeepsPolling, Manner::adaptive);
  s.in(asking(write_only(0, bytes(8), s.landing.remote()), false));
  test::move_to(s.qp, IBV_QPS_ERR);
  s.out(ack(0));
}

TEST(an_ack_that_was_asked_for_is_sent_before_the_program_can_see_the_message) {
  Script s({}, kKeepsPolling, Manner::adaptive);
  const lib::Cq& cq = lib::owner_of<lib::Cq>(s.host.cq);
  std::vector<uint32_t> visible_at_ack;
  s.world.fabric().set_filter([&](test::Station& /*sender*/, Frame& frame) {
    if (decode(frame).packet.is_response()) visible_at_ack.push_back(cq.size());
    return test::Fate::drop;
  });
  // A program that replies to each message is the case in which an ACK would gain by waiting.
  for (int32_t psn = 0; psn < 3; ++psn) {
    s.post_receive(1);
    s.host.station.inject(s.frame_of(send(kOnly, psn, bytes(8))));
    CHECK(s.host.poll().has_value());
    CHECK(visible_at_ack == std::vector<uint32_t>(psn + 1, 0));
    post_small_send(s, 0);
  }
}

/// A responder whose port takes one frame at a time. It notes how many completions the program
/// could see as each frame left.
struct SlowResponder : Script {
  SlowResponder() {
    host.station.limit_bursts(1);
    world.fabric().set_filter([this](test::Station& /*sender*/, Frame& /*frame*/) {
      visible_at_frame.push_back(lib::owner_of<lib::Cq>(host.cq).size());
      return test::Fate::drop;
    });
  }
  void arrive(const std::vector<Packet>& burst) {
    for (const Packet& packet : burst) host.station.inject(frame_of(packet));
    world.run_for(1ms);
  }

  std::vector<uint32_t> visible_at_frame;
};

TEST(a_message_behind_a_read_is_seen_only_after_its_ack) {
  SlowResponder s;
  s.post_receive(1);
  s.arrive({read(0, s.source.remote(), 3 * kMtu), send(kOnly, 3, bytes(8))});
  CHECK(s.visible_at_frame == std::vector<uint32_t>(4, 0));
  CHECK_EQ(s.completes(1).byte_len, 8);
}

TEST(the_response_to_a_later_read_releases_the_messages_before_it_in_order) {
  SlowResponder s;
  s.post_receive(1);
  s.post_receive(2);
  s.arrive({read(0, s.source.remote(), 2 * kMtu), send(kOnly, 2, bytes(8)),
            read(3, s.source.remote(), 2 * kMtu), send(kOnly, 5, bytes(8)).ask(false)});
  CHECK(s.visible_at_frame == std::vector<uint32_t>({0, 0, 0, 2}));
  s.completes(1);
  s.completes(2);
}

TEST(an_ack_that_a_read_follows_does_not_wait_behind_other_qps) {
  test::World world;
  test::Host& sender = world.add_host();
  test::Host& receiver = world.add_host();
  const test::QpPair other = test::connected_pair(sender, receiver);
  const auto [from, to] = test::connected_pair(sender, receiver);
  const test::Request small_read{.opcode = IBV_WR_RDMA_READ,
                                 .sges = {sender.buffer.sge(0, 8)},
                                 .remote = receiver.buffer.remote(),
                                 .flags = 0};
  test::post_receive(to, 1, {});
  test::post(other.a, small_read);
  test::post(from, {.id = 2});
  test::post(from, small_read);
  // The receiver finds all three in one burst, and ends after its first completion.
  receiver.station.limit_bursts(1);
  receiver.pause(1s);
  world.run_for(100us);
  CHECK(receiver.poll().has_value());
  sender.expect(2);
}

TEST(an_ack_goes_ahead_of_a_later_response_that_the_rate_limit_holds) {
  Script s;
  ibv_qp_rate_limit_attr one_megabit{.rate_limit = 1000};
  test::must(ibv_modify_qp_rate_limit(s.qp, &one_megabit));
  s.post_receive(1);
  s.in(read(0, s.source.remote(), kMtu));
  s.out(responses(0, 1));
  s.in({send(kOnly, 1, bytes(8)), read(2, s.source.remote(), kMtu)});
  s.out(ack(1).after(2));
  s.completes(1);
  s.world.run_for(10ms);
  s.out(responses(2, 1));
}

TEST(an_ack_goes_ahead_of_the_answer_to_a_later_duplicate) {
  Script s;
  s.post_receive(1);
  const Packet long_read = read(0, s.source.remote(), 3 * kMtu);
  s.in(long_read);
  s.out(responses(0, 3));
  s.in({send(kOnly, 3, bytes(8)), long_read});
  s.out(ack(3));
  s.out(responses(0, 3));
  s.out(ack(3));
  s.completes(1);
}

/// The port is full, and a message has come.
struct FullPort : Script {
  FullPort() {
    post_receive(1);
    host.station.limit_bursts(0);
    host.station.inject(frame_of(send(kOnly, 0, bytes(8))));
    CHECK(!host.poll().has_value());
  }

  /// A new QP, whose one receive has been flushed into `cq`.
  ibv_qp* flush_into(ibv_cq* cq) {
    ibv_qp* failed = test::create_qp(host, {.send_cq = cq, .recv_cq = cq});
    test::connect(failed, {}, peer_end());
    test::post_receive(failed, 2, {});
    test::move_to(failed, IBV_QPS_ERR);
    return failed;
  }
};

TEST(a_control_verb_shows_no_message_whose_ack_the_port_has_no_room_for) {
  const std::vector<std::function<void(Script&)>> verbs = {
      [](Script& s) { test::must(ibv_req_notify_cq(s.host.cq, 0)); },
      [](Script& s) { test::must(uroce_resize_cq(s.host.cq, 5000)); },
      [](Script& s) { s.modify({.min_rnr_timer = 1}, IBV_QP_MIN_RNR_TIMER); },
      [](Script& s) { test::move_to(s.qp, IBV_QPS_ERR); },
  };
  for (const auto& verb : verbs) {
    FullPort s;
    verb(s);
    CHECK(!s.host.poll().has_value());
    s.host.station.limit_bursts(1);
    s.out(ack(0));
    s.completes(1);
  }
}

TEST(a_reset_takes_out_the_completions_that_wait_for_an_ack) {
  FullPort s;
  s.reconnect();
  s.host.station.limit_bursts(1);
  s.quiet(1ms);
  s.no_completion();
}

TEST(a_cq_may_be_destroyed_while_completions_wait_for_an_ack) {
  FullPort s;
  ibv_cq* cq = s.host.create_cq();
  test::must(uroce_destroy_qp(s.flush_into(cq)));
  test::must(uroce_destroy_cq(cq));
  s.host.station.limit_bursts(1);
  s.out(ack(0));
  s.completes(1);
}

TEST(no_cq_shows_its_completions_early_however_many_wait) {
  FullPort s;
  std::vector<ibv_cq*> cqs(600);
  for (ibv_cq*& cq : cqs) s.flush_into(cq = s.host.create_cq());
  CHECK(!s.host.poll().has_value());
  s.host.station.limit_bursts(1);
  s.out(ack(0));
  s.completes(1);
  for (ibv_cq* cq : cqs) s.host.expect(2, IBV_WC_WR_FLUSH_ERR, cq);
}

TEST(a_message_is_acknowledged_though_its_qp_fails_in_the_same_burst) {
  Script s;
  s.post_receive(1);
  s.post_write(2, 8);
  s.out(far_write(0));
  s.in({send(kOnly, 0, bytes(8)), nak(0, kRemoteAccess)});
  s.out(ack(0));
  s.completes(1);
  s.completes(2, IBV_WC_REM_ACCESS_ERR);
}

TEST(a_cq_does_not_shrink_below_the_completions_that_wait_for_an_ack) {
  Script s;
  ibv_cq* cq = s.host.create_cq();
  const test::QpPair unreliable = test::connected_pair(s.host, {.type = IBV_QPT_UC, .send_cq = cq},
                                                       s.world.add_host(), {.type = IBV_QPT_UC});
  // The port is full after each burst.
  s.world.fabric().set_filter([&](test::Station& /*sender*/, Frame& /*frame*/) {
    s.host.station.limit_bursts(0);
    return test::Fate::drop;
  });
  s.host.station.limit_bursts(0);
  for (uint64_t id = 0; id < 3; ++id) test::post(unreliable.a, {.id = id});
  s.host.station.inject(s.frame_of(read(0, s.source.remote(), 2 * kMtu)));
  s.host.station.inject(s.frame_of(write_only(2, bytes(8), s.landing.remote())));
  CHECK(!s.host.poll().has_value());
  // One message and one response go.
  for (int turn = 0; turn < 2; ++turn) {
    s.host.station.limit_bursts(1);
    CHECK(!s.host.poll().has_value());
  }

  // The resize sends the other two messages and the last response, and has no room for the ACK.
  s.host.station.limit_bursts(3);
  CHECK_EQ(uroce_resize_cq(cq, 1), EINVAL);
  s.host.station.limit_bursts(1);
  for (uint64_t id = 0; id < 3; ++id) s.host.expect(id, IBV_WC_SUCCESS, cq);
}

TEST(a_message_is_not_seen_while_its_ack_waits_for_the_next_hop) {
  Script s;
  s.post_receive(1);
  s.host.station.set_neighbour(s.peer.address(), wire::NextHop::State::pending);
  s.in(send(kOnly, 0, bytes(8)));
  s.quiet(1ms);
  s.no_completion();
  s.host.station.set_neighbour(s.peer.address(), wire::NextHop::State::resolved);
  s.out(ack(0));
  s.completes(1);
}

TEST(a_held_message_is_not_seen_while_its_ack_stays_behind_the_resends) {
  Script s({}, {}, Manner::adaptive);
  s.post_receive(1, 8 * kMtu);
  const std::vector<Packet> message = send_packets(0, 8);
  s.in(std::vector(message.begin() + 1, message.end()));
  s.out({ack(-1), nak(0, kSequence)});
  s.in(std::vector(message.begin(), message.end() - 1));
  s.out(ack(6));
  s.no_completion();
  s.in(message.back());
  s.out(ack(7));
  s.completes(1);
}

TEST(a_qp_that_fails_completes_the_messages_that_it_had_withheld) {
  Script s;
  s.post_receive(1);
  s.post_receive(2);
  s.host.station.set_neighbour(s.peer.address(), wire::NextHop::State::pending);
  s.in(send(kOnly, 0, bytes(8)));
  test::move_to(s.qp, IBV_QPS_ERR);
  s.completes(1);
  s.completes(2, IBV_WC_WR_FLUSH_ERR);
}

TEST(a_message_is_not_seen_while_the_port_has_no_room_for_its_ack) {
  FullPort s;
  s.host.station.limit_bursts(1);
  s.out(ack(0));
  s.completes(1);
}

TEST(acks_that_need_several_bursts_are_all_sent_before_the_program_can_see_a_message) {
  test::World world;
  test::Host& sender = world.add_host();
  test::Host& receiver = world.add_host();
  constexpr uint64_t kQps = 20;
  receiver.station.limit_bursts(3);
  for (uint64_t id = 0; id < kQps; ++id) {
    const auto [from, to] = test::connected_pair(sender, receiver);
    test::post_receive(to, id, {});
    test::post(from, {.id = id});
  }
  // The receiver finds all the messages in one burst, and ends after its first completion.
  receiver.pause(1s);
  world.run_for(100us);
  CHECK(receiver.poll().has_value());
  for (uint64_t id = 0; id < kQps; ++id) sender.expect(id);
}

}  // namespace
}  // namespace uroce::packets
