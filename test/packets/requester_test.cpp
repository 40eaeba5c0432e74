// The RC requester when nothing is lost: its packets, its window, and what completes them.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

TEST(immediates_invalidates_and_the_solicited_bit_go_on_the_last_packet) {
  Script s;
  test::Request request{.sges = {s.source.sge(0, 2 * kMtu)},
                        .remote = far(),
                        .flags = IBV_SEND_SOLICITED,
                        .immediate = htobe32(0x01020304),
                        .key = 0x0A0B0C0D};
  const auto post = [&](ibv_wr_opcode opcode) {
    request.opcode = opcode;
    s.post(request);
  };
  const auto solicited = [](const Packet& it) { return it.with(&Packet::solicited, true).ask(); };
  post(IBV_WR_SEND_WITH_IMM);
  s.out({send(kFirst, 0, chunk(0)), solicited(send(kLast, 1, chunk(1)).immediate(0x01020304))});
  post(IBV_WR_SEND_WITH_INV);
  s.out({send(kFirst, 2, chunk(0)), solicited(send(kLast, 3, chunk(1)).invalidate(0x0A0B0C0D))});
  post(IBV_WR_RDMA_WRITE_WITH_IMM);
  s.out({write(kFirst, 4, chunk(0), far(), 2 * kMtu),
         solicited(write(kLast, 5, chunk(1)).immediate(0x01020304))});
  post(IBV_WR_RDMA_WRITE);
  s.out(write_packets(6, far(), 2));
}

TEST(atomics_carry_their_operands_and_return_the_old_value) {
  Script s;
  s.post({.id = 1,
          .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
          .sges = {s.landing.sge(8, 8)},
          .remote = far(),
          .compare_add = 3,
          .swap = 4});
  s.post_fetch_add(2);
  s.out({compare_swap(0, far(), 3, 4), fetch_add(1, far(), 1)});
  s.in({atomic_ack(0, 0x0102030405060708), atomic_ack(1, 9)});
  CHECK_EQ(s.completes(1).opcode, IBV_WC_COMP_SWAP);
  CHECK_EQ(s.completes(2).opcode, IBV_WC_FETCH_ADD);
  CHECK(s.landing.word(8) == 0x0102030405060708);
  CHECK(s.landing.word(0) == 9);
}

TEST(atomic_write_and_flush_take_a_psn_and_a_read_slot_each) {
  Script s({.send_ops = uint64_t{IBV_QP_EX_WITH_ATOMIC_WRITE} | UROCE_QP_EX_WITH_FLUSH,
            .max_rd_atomic = 1});
  ibv_qp_ex* qp = test::must(uroce_qp_to_qp_ex(s.qp));
  const Data word = bytes(8);
  ibv_wr_start(qp);
  qp->wr_flags = IBV_SEND_SIGNALED;
  qp->wr_id = 1;
  ibv_wr_atomic_write(qp, far().key, far().address, word.data());
  qp->wr_id = 2;
  uroce_wr_flush(qp, far().key, far().address, 4 * kMtu, UROCE_FLUSH_PERSISTENT, UROCE_FLUSH_MR);
  test::must(ibv_wr_complete(qp));
  s.out(atomic_write(0, far(), word));
  s.quiet();
  s.in(response(kOnly, 0));
  CHECK_EQ(s.completes(1).opcode, IBV_WC_ATOMIC_WRITE);
  s.out(flush(1, far(), 4 * kMtu, 0x12));
  s.in(response(kOnly, 1));
  s.completes(2);
}

TEST(xrc_names_the_srq_in_every_request_packet) {
  Script s({.type = IBV_QPT_XRC_SEND});
  s.post({.id = 1, .sges = {s.source.sge(0, 3 * kMtu)}, .srq_num = 0x123456});
  for (const Packet& packet : send_packets(0, 3)) s.out(packet.with(&Packet::srq, 0x123456));
  s.in(ack(2));
  s.completes(1);
}

TEST(pitfall_zero_length_requests_take_one_psn_with_no_sge_or_an_empty_one) {
  for (const std::vector<ibv_sge>& sges : {std::vector<ibv_sge>{}, std::vector<ibv_sge>(1)}) {
    Script s;
    s.post({1, IBV_WR_RDMA_READ, sges});
    s.post({2, IBV_WR_RDMA_WRITE, sges});
    s.post({3, IBV_WR_RDMA_WRITE_WITH_IMM, sges});
    s.out({read(0, {}, 0), write_only(1, {}, {}), write_only(2, {}, {}).immediate(0)});
    s.in({response(kOnly, 0), ack(2)});
    for (const uint64_t id : {1, 2, 3}) s.completes(id);
  }
}

TEST(a_read_takes_a_psn_for_each_response) {
  Script s;
  s.post_read(1, 2 * kMtu + 1);
  s.post_write(2, 8);
  s.out({read(0, far(), 2 * kMtu + 1), far_write(3)});
}

TEST(an_ack_is_requested_on_the_last_packet_and_at_least_every_16) {
  Script s;
  s.post_write(1, 100 * kMtu);
  const std::vector<Packet> sent = s.take_all();
  CHECK_EQ(sent.size(), 100);
  int32_t last_asked = -1;
  int asked = 0;
  for (const Packet& packet : sent) {
    CHECK(packet.psn - last_asked <= 16);
    if (!*packet.ack_request) continue;
    last_asked = packet.psn;
    ++asked;
  }
  CHECK_EQ(last_asked, 99);
  CHECK(asked < 25);
}

TEST(the_window_stops_the_requester_after_a_packet_that_asks) {
  for (const uint32_t window : {1, 5, 256}) {
    const test::Note note("window ", window);
    Script s({}, {.device = {.window = window == 256 ? 0 : window}});
    s.post_write(1, 400 * kMtu);
    std::vector<Packet> sent = s.take_all();
    CHECK_EQ(sent.size(), window);
    CHECK(*sent.back().ack_request);
    CHECK_EQ(std::string(test::status_of(s.qp).waiting_for), "window");
    s.in(ack(window / 2));
    sent = s.take_all();
    CHECK_EQ(sent.back().psn, window / 2 + window);
    CHECK(*sent.back().ack_request);
  }
}

TEST(a_read_longer_than_the_window_still_goes_out) {
  Script s({}, {.device = {.window = 4}});
  s.post_read(1, 10 * kMtu);
  s.out(read(0, far(), 10 * kMtu));
  s.in(responses(0, 10));
  s.completes(1);
}

TEST(an_ack_covers_all_before_it_and_only_whole_messages_complete) {
  Script s;
  s.post_write(1, 8);
  s.post_write(2, 8);
  s.post_send(3, 3 * kMtu);
  s.take_all();
  s.in(ack(3));
  for (const uint64_t id : {1, 2}) s.completes(id);
  s.no_completion();
  s.in(ack(4));
  s.completes(3);
}

TEST(a_read_or_atomic_response_covers_the_requests_before_it) {
  Script s;
  s.post_write(1, 8);
  s.post_read(2, 2 * kMtu);
  s.post_send(3, 8);
  s.post_fetch_add(4);
  s.take_all();
  s.in(response(kFirst, 1, chunk(0)));
  s.completes(1);
  s.no_completion();
  s.in({response(kLast, 2, chunk(1)), atomic_ack(4, 0)});
  for (const uint64_t id : {2, 3, 4}) s.completes(id);
}

TEST(pitfall_a_response_outside_the_outstanding_range_is_dropped) {
  Script s;
  s.post_write(1, 8);
  s.post_write(2, 8);
  s.take_all();
  s.in(ack(0));
  s.completes(1);
  uint64_t dropped = 0;
  for (const int32_t psn : {-1, -5000, 3, 5000, 1 << 23}) {
    s.in({ack(psn), nak(psn, kSequence), nak(psn, kRemoteAccess), rnr_nak(psn, 1),
          response(kOnly, psn, bytes(8)), atomic_ack(psn, 1)});
    dropped += 6;
  }
  s.in({ack(2), nak(0, kRemoteAccess), nak(2, kRemoteAccess)});
  s.quiet(1ms);
  s.no_completion();
  CHECK_EQ(s.counter("rx_unexpected_response"), dropped + 3);
  s.in(ack(1));
  s.completes(2);
}

TEST(an_ack_for_a_packet_that_the_window_holds_back_is_dropped) {
  Script s({}, {.device = {.window = 2}});
  s.post_write(1, 4 * kMtu);
  s.take_all();
  s.in(ack(3));
  s.no_completion();
}

TEST(reads_and_atomics_wait_for_a_slot_and_hold_up_what_follows) {
  Script s({.max_rd_atomic = 2});
  s.post_read(1, 2 * kMtu);
  s.post_fetch_add(2);
  s.post_read(3, 8);
  s.post_write(4, 8);
  s.out({read(0, far(), 2 * kMtu), fetch_add(2, far(), 1)});
  s.in(response(kFirst, 0, chunk(0)));
  CHECK_EQ(std::string(test::status_of(s.qp).waiting_for), "read_depth");
  s.in(response(kLast, 1, chunk(1)));
  s.out({read(3, far(), 8), far_write(4)});
}

TEST(a_fence_waits_for_every_read_and_atomic_and_for_nothing_else) {
  Script s;
  s.post_read(1, 8);
  s.post_fetch_add(2);
  s.post_write(3, 8);
  s.post({4, IBV_WR_RDMA_WRITE, {s.source.sge(0, 8)}, far(), IBV_SEND_FENCE});
  s.out({read(0, far(), 8), fetch_add(1, far(), 1), far_write(2)});
  s.in(response(kOnly, 0, bytes(8)));
  CHECK_EQ(std::string(test::status_of(s.qp).waiting_for), "fence");
  s.in(atomic_ack(1, 0));
  s.out(far_write(3));
}

TEST(a_fatal_nak_completes_what_it_covers_fails_its_request_and_flushes_the_rest) {
  for (const auto& [code, status] : std::initializer_list<std::pair<uint8_t, ibv_wc_status>>{
           {kInvalidRequest, IBV_WC_REM_INV_REQ_ERR},
           {kRemoteAccess, IBV_WC_REM_ACCESS_ERR},
           {kRemoteOperation, IBV_WC_REM_OP_ERR}}) {
    Script s;
    s.post_write(1, 8);
    s.post({.id = 2, .sges = {s.source.sge(0, 3 * kMtu)}, .flags = 0});
    s.post({.id = 3, .flags = 0});
    s.take_all();
    s.in(nak(2, code));
    s.completes(1);
    CHECK(s.completes(2, status).vendor_err != 0);
    s.completes(3, IBV_WC_WR_FLUSH_ERR);
    s.dies();
    s.quiet(1s);
  }
}

TEST(a_reserved_syndrome_never_passes_for_success) {
  for (const uint8_t syndrome : {0x40, 0x5F, 0x64, 0x65, 0x7F}) {
    const test::Note note("syndrome ", syndrome);
    Script s;
    s.post_write(1, 8);
    s.take_all();
    s.in(nak(0, syndrome));
    const std::optional<ibv_wc> wc = s.host.poll();
    CHECK(!wc || wc->status != IBV_WC_SUCCESS);
  }
}

/// A device may drop the response or fail the request, but must place none of it.
void expect_rejection(Script& s, const Packet& bad) {
  const test::Note note(bad);
  s.take_all();
  s.in(bad);
  const std::optional<ibv_wc> wc = s.host.poll();
  CHECK(!wc || wc->status == IBV_WC_BAD_RESP_ERR || wc->status == IBV_WC_LOC_LEN_ERR);
  CHECK(s.landing.is_zero());
  s.take_all();
  s.reconnect();
}

TEST(a_response_of_the_wrong_kind_places_nothing) {
  Script s;
  for (const Packet& bad : {response(kOnly, 0, bytes(8)), atomic_ack(0, 1)}) {
    s.post({1, IBV_WR_RDMA_WRITE, {s.landing.sge(0, 8)}, far()});
    expect_rejection(s, bad);
  }
  s.post_read(1, 8);
  expect_rejection(s, atomic_ack(0, 1));
  s.post_fetch_add(1);
  expect_rejection(s, response(kOnly, 0, bytes(8)));
}

TEST(a_response_of_the_wrong_length_places_nothing) {
  Script s;
  for (const Packet& bad : {response(kOnly, 0, bytes(7)), response(kOnly, 0, bytes(9)),
                            response(kOnly, 0), response(kFirst, 0, chunk(0))}) {
    s.post_read(1, 8);
    expect_rejection(s, bad);
  }
  for (const Packet& bad :
       {response(kFirst, 0, bytes(kMtu - 4)), response(kOnly, 0, bytes(2 * kMtu))}) {
    s.post_read(1, 2 * kMtu);
    expect_rejection(s, bad);
  }
}

TEST(a_response_that_ends_too_soon_does_not_complete_the_read) {
  Script s;
  s.post_read(1, 2 * kMtu);
  s.take_all();
  s.in(response(kOnly, 0, chunk(0)));
  const std::optional<ibv_wc> wc = s.host.poll();
  CHECK(!wc || wc->status == IBV_WC_BAD_RESP_ERR);
}

}  // namespace
}  // namespace uroce::packets
