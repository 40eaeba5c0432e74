// The RC responder on requests that it has seen before.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

TEST(a_duplicate_send_or_write_is_acknowledged_and_not_executed) {
  Script s;
  s.post_receive(1);
  s.post_receive(2);
  s.in({send(kOnly, 0, bytes(8)), write_only(1, bytes(8), s.landing.remote(8))});
  s.out(ack(1).after(2));
  s.completes(1);
  s.landing.write(0, Data(16));
  s.in(send(kOnly, 0, bytes(8)));
  s.out(ack(1).after(2));
  s.in(write_only(1, bytes(8), s.landing.remote(8)));
  s.out(ack(1).after(2));
  s.no_completion();
  CHECK(s.landing.is_zero());
  CHECK_EQ(s.counter("duplicate_request"), 2);
}

TEST(a_message_resent_from_its_start_goes_on_where_it_was) {
  Script s;
  s.post_receive(1);
  s.in({send(kFirst, 0, chunk(0)), send(kMiddle, 1, chunk(1))});
  s.in(send_packets(0, 3));
  s.out(ack(2).after(1));
  CHECK_EQ(s.completes(1).byte_len, 3 * kMtu);
  CHECK(s.landing.holds(0, bytes(3 * kMtu)));
}

TEST(a_duplicate_read_reads_memory_again) {
  Script s;
  s.in(read(0, s.landing.remote(), 8));
  s.out(response(kOnly, 0, Data(8)).after(1));
  s.landing.write(0, bytes(8));
  s.in(read(0, s.landing.remote(), 8));
  s.out(response(kOnly, 0, bytes(8)).after(1));
  s.in(write_only(1, {}, {}));
  s.out(ack(1).after(2));
}

TEST(a_duplicate_read_may_resume_at_any_packet) {
  Script s;
  for (const uint32_t from : {0, 2, 4, 1}) {
    s.in(read(from, s.source.remote(from * kMtu), (5 - from) * kMtu));
    s.out(responses(0, 5, from));
  }
}

TEST(a_duplicate_read_that_asks_for_other_memory_is_dropped) {
  Script s;
  s.in(read(0, s.source.remote(), 2 * kMtu));
  s.out(responses(0, 2));
  s.in({read(0, s.source.remote(), 3 * kMtu), read(1, s.source.remote(kMtu), 2 * kMtu),
        read(0, s.landing.remote(), 2 * kMtu), read(-1, s.source.remote(), kMtu)});
  CHECK_EQ(s.counter("rx_forgotten_duplicate"), 4);
}

TEST(a_duplicate_read_with_another_key_for_the_same_address_is_dropped) {
  Script s;
  const Packet request = read(0, s.source.remote(), kMtu);
  s.in(request);
  s.out(responses(0, 1));
  s.in(request.with(&Packet::key, request.key ^ 1));
  CHECK_EQ(s.counter("rx_forgotten_duplicate"), 1);
}

TEST(a_saved_reply_does_not_answer_the_psn_behind_it) {
  Script s;
  s.in(fetch_add(0, s.landing.remote(), 1));
  s.out(atomic_ack(0, 0));
  s.in(write_only(1, {}, {}));
  s.out(ack(1));
  s.in(fetch_add(1, s.landing.remote(), 1));
  CHECK_EQ(s.counter("rx_forgotten_duplicate"), 1);
}

TEST(a_duplicate_read_of_a_revoked_region_gets_a_nak_and_the_qp_lives) {
  Script s;
  const Packet request = read(0, s.source.remote(), kMtu);
  s.in(request);
  s.out(responses(0, 1));
  test::must(uroce_dereg_mr(s.source.mr));
  s.in(request);
  s.out(nak(0, kRemoteAccess));
  s.in(write_only(1, {}, {}));
  s.out(ack(1));
  s.host.expect_no_event();
}

TEST(pitfall_a_read_is_replayed_in_the_middle_of_a_write) {
  Script s;
  const Packet request = read(0, s.source.remote(), 3 * kMtu);
  s.in(request);
  s.out(responses(0, 3));
  s.in(write(kFirst, 3, chunk(0), s.landing.remote(), 3 * kMtu));
  s.in(request);
  s.out(responses(0, 3));
  s.in(write_packets(3, s.landing.remote(), 3, 1));
  s.out(ack(5).after(2));
  CHECK(s.landing.holds(0, bytes(3 * kMtu)));
}

TEST(pitfall_a_fetch_add_whose_reply_was_lost_is_not_executed_again) {
  Script s;
  s.landing.set_word(0, 5);
  for (int time = 0; time < 3; ++time) {
    s.in(fetch_add(0, s.landing.remote(), 1));
    s.out(atomic_ack(0, 5).after(1));
  }
  CHECK_EQ(s.landing.word(0), 6);
}

TEST(a_duplicate_atomic_write_or_flush_is_answered_and_not_executed) {
  Script s;
  const std::vector requests{atomic_write(0, s.landing.remote(), bytes(8)),
                             flush(1, s.landing.remote(), 8)};
  s.in(requests);
  s.out({response(kOnly, 0), response(kOnly, 1)});
  CHECK(s.landing.holds(0, bytes(8)));
  s.landing.set_word(0, 0);
  s.in(requests);
  s.out({response(kOnly, 0), response(kOnly, 1)});
  CHECK(s.landing.is_zero());
}

TEST(the_last_replies_are_kept_and_older_duplicates_are_dropped) {
  // The depth is rounded up to a power of two, as Soft-RoCE's requester does.
  Script s({.max_dest_rd_atomic = 3});
  for (int32_t psn = 0; psn < 6; ++psn) {
    s.in(fetch_add(psn, s.landing.remote(), 1));
    s.out(atomic_ack(psn, psn));
  }
  for (const int32_t psn : {5, 2, 1, 0, 4, 3}) {
    s.in(fetch_add(psn, s.landing.remote(), 1));
    if (psn >= 2) s.out(atomic_ack(psn, psn));
  }
  CHECK_EQ(s.landing.word(0), 6);
  CHECK_EQ(s.counter("rx_forgotten_duplicate"), 2);
}

TEST(a_duplicate_of_another_kind_than_the_first_is_dropped) {
  Script s;
  s.in({read(0, s.source.remote(), 8), fetch_add(1, s.landing.remote(), 0)});
  s.out({response(kOnly, 0, bytes(8)), atomic_ack(1, 0)});
  s.in({fetch_add(0, s.landing.remote(), 1), read(1, s.source.remote(), 8)});
  CHECK(s.landing.is_zero());
}

TEST(a_duplicate_is_served_while_the_responder_is_silent_about_a_gap) {
  Script s;
  s.in({fetch_add(0, s.landing.remote(), 1), write_only(2, {}, {})});
  s.out({atomic_ack(0, 0), nak(1, kSequence)});
  s.in(fetch_add(0, s.landing.remote(), 1));
  s.out(atomic_ack(0, 0));
}

TEST(a_replay_loses_no_response_that_was_still_pending) {
  Script s;
  s.in(read(0, s.source.remote(), kMtu));
  s.out(responses(0, 1));
  s.in({read(1, s.source.remote(), 2 * kMtu), read(0, s.source.remote(), kMtu)});
  std::vector<int32_t> psns;
  for (const Packet& packet : s.take_all()) psns.push_back(packet.psn);
  CHECK(psns == std::vector{0, 1, 2} || psns == std::vector{1, 2, 0});
}

}  // namespace
}  // namespace uroce::packets
