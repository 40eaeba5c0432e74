// The RC requester after loss: NAKs, implicit NAKs, timers and retry counts.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

/// The READ of `count` packets at `psn`, from its packet `from` on.
Packet read_again(int32_t psn, uint32_t count, uint32_t from) {
  return read(psn + from, far(from * kMtu), (count - from) * kMtu);
}

TEST(a_sequence_nak_completes_what_it_covers_and_resumes_in_mid_message) {
  Script s;
  s.post_write(1, 8);
  s.post_write(2, 4 * kMtu);
  s.post_send(3, 2 * kMtu);
  s.take_all();
  s.in(nak(3, kSequence));
  s.completes(1);
  s.out(write_packets(1, far(), 4, 2));
  s.out(send_packets(5, 2));
  CHECK_EQ(s.counter("packet_seq_err"), 1);
  CHECK_EQ(s.counter("retransmitted_packets"), 4);
  s.in(ack(6));
  for (const uint64_t id : {2, 3}) s.completes(id);
}

TEST(a_sequence_nak_beyond_an_unanswered_read_goes_back_to_the_read) {
  Script s;
  s.post_read(1, 8);
  s.post_write(2, 8);
  s.take_all();
  s.in(nak(1, kSequence));
  s.out({read(0, far(), 8), far_write(1)});
  s.no_completion();
}

TEST(a_late_ack_skips_what_was_about_to_be_resent) {
  Script s;
  s.post_write(1, 4 * kMtu);
  s.take_all();
  s.in({nak(1, kSequence), ack(3)});
  s.completes(1);
  s.post_write(2, 8);
  s.out(far_write(4));
}

TEST(the_ack_timeout_is_4096_ns_times_a_power_of_two) {
  for (const uint8_t code : {3, 8, 14, 18, 31}) {
    const test::Note note("timeout ", code);
    Script s({.timeout = code});
    s.post_write(1, 8);
    s.out(far_write(0));
    s.out_after(4096ns * (int64_t{1} << code), far_write(0));
  }
}

TEST(timeout_0_is_never) {
  Script s({.timeout = 0});
  s.post_write(1, 8);
  s.out(far_write(0));
  s.quiet(24h);
  s.in(ack(0));
  s.completes(1);
}

TEST(a_timeout_resends_from_the_first_unacknowledged_packet_and_progress_restarts_it) {
  Script s;
  s.post_send(1, 4 * kMtu);
  s.take_all();
  s.quiet(kTimeout / 2);
  s.in(ack(1));
  s.out_after(kTimeout, send(kMiddle, 2, chunk(2)));
  s.out(send(kLast, 3, chunk(3)).ask());
  s.in(ack(3));
  s.completes(1);
  s.quiet(10s);
  CHECK_EQ(s.counter("local_ack_timeout_err"), 1);
}

TEST(neither_new_requests_nor_stale_acks_put_off_the_timeout) {
  Script s;
  s.post_write(1, 8);
  s.out(far_write(0));
  s.quiet(kTimeout * 3 / 4);
  s.post_write(2, 8);
  s.out(far_write(1));
  s.in(ack(-1));
  s.world.run_for(kTimeout / 2);
  s.out({far_write(0), far_write(1)});
}

TEST(timeouts_spend_the_retry_count_and_seven_means_seven) {
  for (const uint8_t retries : {0, 1, 7}) {
    const test::Note note(retries, " retries");
    Script s({.retry_cnt = retries});
    s.post_write(1, 8);
    s.out(far_write(0));
    for (int retry = 0; retry < retries; ++retry) s.out_after(kTimeout, far_write(0));
    s.quiet(kTimeout * 3 / 4);
    s.no_completion();
    s.quiet(kTimeout / 2);
    s.completes(1, IBV_WC_RETRY_EXC_ERR);
    s.dies();
  }
}

TEST(sequence_naks_spend_the_retry_count_and_progress_refills_it) {
  Script s({.retry_cnt = 2});
  s.post_write(1, 8);
  s.post_write(2, 8);
  s.take_all();
  for (int retry = 0; retry < 2; ++retry) {
    s.in(nak(0, kSequence));
    s.out({far_write(0), far_write(1)});
  }
  s.in(ack(0));
  s.completes(1);
  for (int retry = 0; retry < 2; ++retry) {
    s.in(nak(1, kSequence));
    s.out(far_write(1));
  }
  s.in(nak(1, kSequence));
  s.completes(2, IBV_WC_RETRY_EXC_ERR);
}

TEST(an_implicit_nak_spends_a_retry) {
  Script s({.retry_cnt = 0});
  s.post_read(1, 2 * kMtu);
  s.take_all();
  s.in(response(kLast, 1, chunk(1)));
  s.completes(1, IBV_WC_RETRY_EXC_ERR);
}

TEST(each_rnr_timer_code_has_its_wait) {
  constexpr std::array kMicroseconds = {
      655360, 10,    20,    30,    40,    60,     80,     120,    160,    240,   320,
      480,    640,   960,   1280,  1920,  2560,   3840,   5120,   7680,   10240, 15360,
      20480,  30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520};
  // The ACK timeout is shorter than many of these, and must not cut them short.
  Script s({.timeout = 8, .retry_cnt = 0});
  s.post_send(1, 8);
  s.take_all();
  for (size_t code = 0; code < kMicroseconds.size(); ++code) {
    const test::Note note("code ", code);
    s.in(rnr_nak(0, code));
    s.out_after(1us * kMicroseconds[code], send(kOnly, 0, bytes(8)));
  }
  s.in(ack(0));
  s.completes(1);
}

TEST(an_rnr_nak_covers_what_came_before_and_holds_back_new_requests) {
  Script s;
  s.post_write(1, 8);
  s.post_send(2, 8);
  s.take_all();
  s.in(rnr_nak(1, kRnrCode));
  s.completes(1);
  s.post_write(3, 8);
  s.out_after(kRnrWait, send(kOnly, 1, bytes(8)));
  s.out(far_write(2));
}

TEST(an_rnr_nak_of_a_write_with_immediate_resends_only_its_last_packet) {
  Script s;
  s.post({1, IBV_WR_RDMA_WRITE_WITH_IMM, {s.source.sge(0, 3 * kMtu)}, far()});
  s.take_all();
  s.in(rnr_nak(2, kRnrCode));
  s.out_after(kRnrWait, write(kLast, 2, chunk(2)).immediate(0));
}

TEST(a_sequence_nak_behind_an_rnr_nak_neither_cuts_the_wait_nor_spends_a_retry) {
  Script s({.retry_cnt = 0});
  s.post_send(1, 2 * kMtu);
  s.take_all();
  for (int round = 0; round < 10; ++round) {
    s.in({rnr_nak(0, kRnrCode), nak(0, kSequence)});
    s.out_after(kRnrWait, send(kFirst, 0, chunk(0)));
    s.out(send(kLast, 1, chunk(1)));
  }
  s.in(ack(1));
  s.completes(1);
}

TEST(an_rnr_nak_refills_the_retry_count) {
  Script s({.retry_cnt = 1});
  const Packet packet = send(kOnly, 0, bytes(8));
  s.post_send(1, 8);
  s.out(packet);
  for (int round = 0; round < 3; ++round) {
    s.out_after(kTimeout, packet);
    s.in(rnr_nak(0, kRnrCode));
    s.out_after(kRnrWait, packet);
  }
}

TEST(pitfall_with_rnr_retry_2_the_third_nak_is_fatal_and_progress_refills) {
  Script s({.rnr_retry = 2});
  for (const int32_t psn : {0, 1}) {
    s.post_send(psn, 8);
    s.take_all();
    for (int retry = 0; retry < 2; ++retry) {
      s.in(rnr_nak(psn, kRnrCode));
      s.out_after(kRnrWait, send(kOnly, psn, bytes(8)));
    }
    s.in(psn == 0 ? ack(psn) : rnr_nak(psn, kRnrCode));
  }
  s.completes(0);
  s.completes(1, IBV_WC_RNR_RETRY_EXC_ERR);
  s.dies();
}

TEST(an_ack_completes_neither_a_read_nor_an_atomic) {
  for (const bool reads : {true, false}) {
    Script s;
    reads ? s.post_read(1, 8) : s.post_fetch_add(1);
    s.post_write(2, 8);
    const std::vector<Packet> requests = s.take_all();
    s.in(ack(1));
    s.no_completion();
    s.out(requests);
    CHECK_EQ(s.counter("implied_nak_seq_err"), 1);
    s.in({reads ? response(kOnly, 0, bytes(8)) : atomic_ack(0, 5), ack(1)});
    for (const uint64_t id : {1, 2}) s.completes(id);
  }
}

TEST(a_resumed_read_may_be_answered_from_first_or_go_on_with_middle_and_last) {
  for (const uint32_t from : {1, 3}) {
    for (const bool restarts : {true, false}) {
      Script s;
      s.post_read(1, 4 * kMtu);
      s.take_all();
      const std::vector<Packet> all = responses(0, 4);
      s.in(std::vector(all.begin(), all.begin() + from));
      s.out_after(kTimeout, read_again(0, 4, from));
      s.in(restarts ? responses(0, 4, from) : std::vector(all.begin() + from, all.end()));
      s.completes(1);
      CHECK(s.landing.holds(0, bytes(4 * kMtu)));
    }
  }
}

TEST(a_response_that_comes_twice_is_placed_once) {
  Script s;
  s.post_read(1, 2 * kMtu);
  s.take_all();
  s.in({response(kFirst, 0, chunk(0)), response(kFirst, 0, chunk(7)), response(kLast, 1, chunk(1)),
        response(kLast, 1, chunk(7))});
  s.completes(1);
  CHECK(s.landing.holds(0, bytes(2 * kMtu)));
}

std::vector<Packet> without(std::vector<Packet> packets, int32_t lost_psn) {
  std::erase_if(packets, [lost_psn](const Packet& packet) { return packet.psn == lost_psn; });
  return packets;
}

void post_write_read_write(Script& s) {
  s.post_write(1, 8);
  s.post_read(2, 8 * kMtu);
  s.post_write(3, 8);
  s.out({far_write(0), read(1, far(), 8 * kMtu), far_write(9)});
}

TEST(pitfall_losing_read_response_3_then_6_asks_only_for_what_is_missing) {
  Script s;
  post_write_read_write(s);
  s.in(without(responses(1, 8), 4));
  s.out({read_again(1, 8, 3), far_write(9)});
  s.in(ack(9));
  s.in(without(responses(1, 8, 3), 7));
  s.out({read_again(1, 8, 6), far_write(9)});
  s.completes(1);
  s.no_completion();
  s.in(responses(1, 8, 6));
  s.in(ack(9));
  for (const uint64_t id : {2, 3}) s.completes(id);
  CHECK(s.landing.holds(0, bytes(8 * kMtu)));
}

TEST(pitfall_losing_every_read_response_but_not_the_last_ack) {
  Script s;
  post_write_read_write(s);
  s.in(ack(9));
  s.completes(1);
  s.no_completion();
  s.out({read_again(1, 8, 0), far_write(9)});
  s.in(responses(1, 8));
  s.in(ack(9));
  for (const uint64_t id : {2, 3}) s.completes(id);
  CHECK(s.landing.holds(0, bytes(8 * kMtu)));
}

TEST(pitfall_losing_response_2_of_a_64_packet_read_costs_one_retry) {
  Script s;
  s.post_read(1, 64 * kMtu);
  s.take_all();
  for (const Packet& packet : without(responses(0, 64), 2)) {
    s.in(packet);
    if (packet.psn == 3) s.out(read_again(0, 64, 2));
  }
  s.in(responses(0, 64, 2));
  s.completes(1);
  CHECK(s.landing.holds(0, bytes(64 * kMtu)));
}

TEST(a_slow_read_is_not_timed_out_while_its_responses_keep_coming) {
  Script s;
  s.post_read(1, 8 * kMtu);
  s.take_all();
  for (const Packet& packet : responses(0, 8)) {
    s.quiet(kTimeout / 2);
    s.in(packet);
  }
  s.completes(1);
}

}  // namespace
}  // namespace uroce::packets
