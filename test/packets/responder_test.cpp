// The RC responder on good requests: sequence, ACKs, MSN and RNR.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

TEST(each_kind_of_request_raises_the_msn_once) {
  Script s;
  s.post_receive(1);
  s.in(send_packets(0, 3));
  s.out(ack(2).after(1));
  s.in(write_packets(3, s.landing.remote(), 2));
  s.out(ack(4).after(2));
  s.in(read(5, s.source.remote(), 3 * kMtu));
  s.out({response(kFirst, 5, chunk(0)).after(3), response(kMiddle, 6, chunk(1)),
         response(kLast, 7, chunk(2)).after(3)});
  s.in(fetch_add(8, s.landing.remote(4096), 1));
  s.out(atomic_ack(8, 0).after(4));
  s.in(atomic_write(9, s.landing.remote(), bytes(8)));
  s.out(response(kOnly, 9).after(5));
  s.in(flush(10, s.landing.remote(), 8));
  s.out(response(kOnly, 10).after(6));
  s.in(small_write(s, 4));
  s.out(ack(10).after(6));
}

TEST(ackreq_is_answered_in_mid_message) {
  Script s;
  s.post_receive(1);
  s.in(send(kFirst, 0, chunk(0)).ask());
  s.out(ack(0).after(0));
  s.in(send(kMiddle, 1, chunk(1)));
  s.in(send(kMiddle, 2, chunk(2)).ask());
  s.out(ack(2).after(0));
  s.no_completion();
  s.in(send(kLast, 3, chunk(3, 1)));
  s.out(ack(3).after(1));
  CHECK_EQ(s.completes(1).byte_len, 3 * kMtu + 1);
  CHECK(s.landing.holds(0, bytes(3 * kMtu + 1)));
}

TEST(a_burst_gets_one_ack) {
  Script s;
  s.in({small_write(s, 0), small_write(s, 1), small_write(s, 2), small_write(s, 3)});
  s.out(ack(3).after(4));
  CHECK_EQ(s.counter("acks_sent"), 1);
}

TEST(a_message_is_delivered_even_if_it_asks_for_no_ack) {
  Script s;
  s.post_receive(1);
  s.in(send(kOnly, 0, bytes(5)).ask(false));
  s.completes(1);
  s.take_all();
  s.in(small_write(s, 1));
  s.out(ack(1).after(2));
}

TEST(no_ack_overtakes_read_data) {
  Script s;
  s.host.station.limit_bursts(1);
  s.in({read(0, s.source.remote(), 40 * kMtu), small_write(s, 40),
        fetch_add(41, s.landing.remote(8), 1), small_write(s, 42)});
  s.out(responses(0, 40));
  std::vector<Packet> rest = s.take_all();
  // The atomic's answer covers the WRITE before it, so an ACK for that is optional.
  std::erase_if(rest, [](const Packet& packet) { return packet.psn == 40; });
  CHECK(rest.size() == 2);
  CHECK(rest[0].psn == 41);
  CHECK(rest[1].psn == 42);
}

TEST(no_nak_overtakes_read_data) {
  for (const Nak code : {kSequence, kRemoteAccess}) {
    Script s;
    s.in({read(0, s.source.remote(), 40 * kMtu),
          code == kSequence ? small_write(s, 41) : write_only(40, bytes(8), far())});
    s.out(responses(0, 40));
    s.out(nak(40, code));
  }
}

TEST(a_gap_gets_one_nak_until_it_is_filled) {
  Script s;
  s.in(small_write(s, 1));
  s.out(nak(0, kSequence).after(0));
  s.in({small_write(s, 2), read(3, s.source.remote(), 8), small_write(s, 1)});
  s.quiet(1s);
  CHECK(s.landing.is_zero());
  CHECK_EQ(s.counter("nak_sequence_sent"), 1);
  s.in(small_write(s, 0));
  s.out(ack(0).after(1));
  s.in(small_write(s, 2));
  s.out(nak(1, kSequence).after(1));
}

TEST(a_message_resumes_after_a_gap_in_its_middle) {
  Script s;
  s.post_receive(1);
  s.in({send(kFirst, 0, chunk(0)), send(kMiddle, 2, chunk(2)), send(kLast, 3, chunk(3))});
  s.out(nak(1, kSequence));
  s.in(send_packets(0, 4, 1));
  s.out(ack(3).after(1));
  s.completes(1);
  CHECK(s.landing.holds(0, bytes(4 * kMtu)));
}

TEST(half_the_psn_space_is_duplicates_and_the_rest_gaps) {
  Script s;
  s.in(small_write(s, -(1 << 23)));
  s.out(ack(-1));
  s.in(small_write(s, (1 << 23) - 1));
  s.out(nak(0, kSequence));
  CHECK(s.landing.is_zero());
}

TEST(a_send_without_a_receive_gets_an_rnr_nak_and_then_silence) {
  Script s({.min_rnr_timer = 20});
  s.in(send_packets(0, 3));
  s.out(rnr_nak(0, 20).after(0));
  s.in(small_write(s, 3));
  s.in(send_packets(0, 3));
  s.out(rnr_nak(0, 20));
  CHECK_EQ(s.counter("out_of_buffer"), 2);
  s.post_receive(1);
  s.in(send_packets(0, 3));
  s.out(ack(2).after(1));
  s.completes(1);
}

TEST(a_write_with_immediate_is_refused_at_its_last_packet) {
  Script s;
  const Packet last = write(kLast, 1, chunk(1)).immediate(0x01020304);
  s.in({write(kFirst, 0, chunk(0), s.landing.remote(), 2 * kMtu), last});
  s.out(rnr_nak(1, kRnrCode));
  s.post_receive(1, 0);
  s.in(last);
  s.out(ack(1).after(1));
  const ibv_wc wc = s.completes(1);
  CHECK_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
  CHECK_EQ(wc.byte_len, 2 * kMtu);
  CHECK_EQ(be32toh(wc.imm_data), 0x01020304);
  CHECK(s.landing.holds(0, bytes(2 * kMtu)));
}

TEST(an_empty_send_or_write_with_immediate_still_needs_a_receive) {
  for (const Packet& packet : {send(kOnly, 0), write_only(0, {}, {}).immediate(7)}) {
    Script s;
    s.in(packet);
    s.out(rnr_nak(0, kRnrCode));
    s.post_receive(1);
    s.in(packet);
    s.out(ack(0).after(1));
    CHECK_EQ(s.completes(1).byte_len, 0);
  }
}

TEST(pitfall_zero_length_requests_with_key_0_are_answered) {
  Script s;
  s.post_receive(1);
  s.in(read(0, {}, 0));
  s.out(response(kOnly, 0).after(1));
  s.in(write_only(1, {}, {}));
  s.out(ack(1).after(2));
  s.in(write_only(2, {}, {}).immediate(7));
  s.out(ack(2).after(3));
  s.completes(1);
}

TEST(atomics_work_on_a_word_in_host_order) {
  Script s;
  s.landing.set_word(8, 0x0102030405060708);
  s.in(compare_swap(0, s.landing.remote(8), 1, 2));
  s.out(atomic_ack(0, 0x0102030405060708));
  s.in(compare_swap(1, s.landing.remote(8), 0x0102030405060708, UINT64_MAX));
  s.out(atomic_ack(1, 0x0102030405060708));
  s.in(fetch_add(2, s.landing.remote(8), 3));
  s.out(atomic_ack(2, UINT64_MAX));
  CHECK_EQ(s.landing.word(8), 2);
}

TEST(an_xrc_request_names_its_srq_and_the_response_names_none) {
  Script s({.type = IBV_QPT_XRC_RECV});
  ibv_srq* srq = s.host.create_xrc_srq();
  const auto via_srq = [srq](const Packet& it) {
    return it.with(&Packet::srq, test::number_of(srq));
  };
  test::post_receive(srq, 1, {s.landing.sge(0, 2 * kMtu)});
  s.in({via_srq(send(kFirst, 0, chunk(0))), via_srq(send(kLast, 1, chunk(1)))});
  s.out(ack(1).credits(kNoCredits));
  CHECK_EQ(s.completes(1).qp_num, s.qp->qp_num);
  s.in(via_srq(read(2, s.source.remote(), 2 * kMtu)));
  s.out(responses(2, 2));
}

}  // namespace
}  // namespace uroce::packets
