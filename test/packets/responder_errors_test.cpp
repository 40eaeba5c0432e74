// The RC responder on bad requests: the NAK, the report, and no harm to memory.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

/// The last packet of `burst` is refused, the QP goes to ERR, and it says no more.
void refuses(Script& s, const std::vector<Packet>& burst, Nak code,
             std::optional<ibv_event_type> event, Where where = {}) {
  const test::Note note(burst.back());
  s.in(burst, where);
  s.out(nak(burst.back().psn, code), where);
  s.dies(event, where);
  s.in(write_only(burst.back().psn, {}, {}), where);
  s.quiet(0ns, where);
  s.reconnect();
}

TEST(an_unknown_opcode_is_an_invalid_request) {
  Script s;
  for (const uint8_t opcode : {0x15, 0x18, 0x19, 0x1A, 0x1B, 0x1E, 0x1F}) {
    refuses(s, {Packet{.opcode = opcode}}, kInvalidRequest, IBV_EVENT_QP_REQ_ERR);
  }
  CHECK_EQ(s.counter("nak_invalid_request_sent"), 7);
}

TEST(an_unknown_opcode_out_of_sequence_does_no_harm) {
  Script s;
  s.in(Packet{.opcode = 0x1F, .psn = 1});
  s.out(nak(0, kSequence));
  s.in(Packet{.opcode = 0x1F, .psn = -1});
  s.take_all();
  CHECK_EQ(test::state_of(s.qp), IBV_QPS_RTS);
}

TEST(a_middle_or_last_without_a_first_is_an_invalid_request) {
  Script s;
  for (const Place place : {kMiddle, kLast}) {
    refuses(s, {send(place, 0, chunk(0))}, kInvalidRequest, IBV_EVENT_QP_REQ_ERR);
    refuses(s, {write(place, 0, chunk(0))}, kInvalidRequest, IBV_EVENT_QP_REQ_ERR);
  }
  CHECK(s.landing.is_zero());
}

TEST(only_its_own_rest_may_follow_a_write_first) {
  Script s;
  const Packet first = write(kFirst, 0, chunk(0), s.landing.remote(), 3 * kMtu);
  for (const Packet& next :
       {first.with(&Packet::psn, 1), write_only(1, {}, {}), send(kMiddle, 1, chunk(1)),
        send(kLast, 1, chunk(1)), send(kOnly, 1), read(1, s.source.remote(), 8),
        fetch_add(1, s.landing.remote(kMtu), 1)}) {
    refuses(s, {first, next}, kInvalidRequest, IBV_EVENT_QP_REQ_ERR);
  }
  CHECK_EQ(s.landing.word(kMtu), 0);
}

TEST(an_error_in_mid_send_is_reported_on_the_receive_in_use) {
  for (const Packet& next : {send(kFirst, 1, chunk(0)), write(kLast, 1, chunk(1)),
                             send(kMiddle, 1, bytes(kMtu - 4)), send(kLast, 1)}) {
    const test::Note note(next);
    Script s;
    s.post_receive(1);
    s.post_receive(2);
    s.in({send(kFirst, 0, chunk(0)), next});
    s.out(nak(1, kInvalidRequest));
    const ibv_wc wc = s.host.completion();
    CHECK(wc.wr_id == 1);
    CHECK(wc.status != IBV_WC_SUCCESS);
    CHECK(wc.status != IBV_WC_WR_FLUSH_ERR);
    s.completes(2, IBV_WC_WR_FLUSH_ERR);
    s.dies();
  }
}

TEST(an_operation_that_the_qp_does_not_allow_is_an_invalid_request) {
  Script s;
  const Remote word = s.landing.remote();
  for (const auto& [right, packet] : std::initializer_list<std::pair<int, Packet>>{
           {IBV_ACCESS_REMOTE_WRITE, write_only(0, bytes(8), word)},
           {IBV_ACCESS_REMOTE_WRITE, write_only(0, {}, {})},
           {IBV_ACCESS_REMOTE_WRITE, atomic_write(0, word, bytes(8))},
           {IBV_ACCESS_REMOTE_READ, read(0, word, 8)},
           {IBV_ACCESS_REMOTE_READ, read(0, {}, 0)},
           {IBV_ACCESS_REMOTE_ATOMIC, fetch_add(0, word, 1)},
           {IBV_ACCESS_REMOTE_ATOMIC, compare_swap(0, word, 0, 1)},
           {UROCE_ACCESS_FLUSH_GLOBAL, flush(0, word, 8)}}) {
    s.modify({.qp_access_flags = static_cast<unsigned int>(test::kRemoteAccess & ~right)},
             IBV_QP_ACCESS_FLAGS);
    refuses(s, {packet}, kInvalidRequest, IBV_EVENT_QP_REQ_ERR);
  }
  CHECK(s.landing.is_zero());
}

TEST(a_misaligned_atomic_is_an_invalid_request) {
  Script s;
  for (const Packet& packet :
       {fetch_add(0, s.landing.remote(4), 1), compare_swap(0, s.landing.remote(1), 0, 1),
        atomic_write(0, s.landing.remote(4), bytes(8))}) {
    refuses(s, {packet}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
  }
  CHECK(s.landing.is_zero());
}

TEST(a_length_that_is_wrong_for_the_packet_is_an_invalid_request) {
  Script s;
  const Remote at = s.landing.remote();
  for (const Packet& packet : {
           write(kOnly, 0, bytes(8), at, 7),
           write(kOnly, 0, bytes(8), at, 9),
           write(kOnly, 0, bytes(8), {}, 0),
           write(kOnly, 0, {}, at, 8),
           write_only(0, bytes(kMtu + 4), at),
           write(kFirst, 0, bytes(kMtu - 4), at, 2 * kMtu),
           write(kFirst, 0, chunk(0), at, kMtu - 1),
           write(kFirst, 0, chunk(0), at, kMtu),
           read(0, at, 8).with(&Packet::payload, bytes(4)),
           fetch_add(0, at, 1).with(&Packet::payload, bytes(4)),
       }) {
    refuses(s, {packet}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
  }
  CHECK(s.landing.is_zero());
}

TEST(a_write_must_end_where_its_reth_says) {
  Script s;
  const Packet first = write(kFirst, 0, chunk(0), s.landing.remote(), kMtu + 8);
  for (const Packet& next : {write(kLast, 1, bytes(7)), write(kLast, 1, bytes(9)),
                             write(kLast, 1, {}), write(kMiddle, 1, chunk(1))}) {
    refuses(s, {first, next}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
  }
  CHECK_EQ(s.landing.word(kMtu), 0);
}

TEST(pitfall_an_atomic_write_of_other_than_8_bytes_is_refused) {
  Script s;
  for (const uint32_t size : {0, 1, 4, 7, 9, 16}) {
    const Packet packet = atomic_write(0, s.landing.remote(), bytes(size));
    refuses(s, {packet}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
    refuses(s, {packet.with(&Packet::length, size)}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
  }
  CHECK(s.landing.is_zero());
}

TEST(one_read_too_many_is_an_invalid_request) {
  Script s({.max_dest_rd_atomic = 2});
  const Remote from = s.source.remote();
  s.in({read(0, from, kMtu), read(1, from, kMtu), read(2, from, kMtu)});
  s.out({response(kOnly, 0, chunk(0)), response(kOnly, 1, chunk(0)), nak(2, kInvalidRequest)});
  s.dies(IBV_EVENT_QP_ACCESS_ERR);
}

TEST(a_qp_with_no_responder_resources_refuses_reads_and_atomics) {
  Script s({.max_dest_rd_atomic = 0});
  refuses(s, {read(0, s.source.remote(), 8)}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
  refuses(s, {fetch_add(0, s.landing.remote(), 1)}, kInvalidRequest, IBV_EVENT_QP_ACCESS_ERR);
  CHECK(s.landing.is_zero());
}

TEST(a_send_that_overflows_its_receive_is_an_invalid_request) {
  Script s;
  s.post_receive(1, kMtu + 7);
  s.post_receive(2);
  s.in({send(kFirst, 0, chunk(0)), send(kLast, 1, chunk(1, 8))});
  s.out(nak(1, kInvalidRequest));
  s.completes(1, IBV_WC_LOC_LEN_ERR);
  s.completes(2, IBV_WC_WR_FLUSH_ERR);
  s.dies();
  CHECK_EQ(s.landing.bytes[kMtu + 7], 0);
}

TEST(a_bad_receive_is_a_remote_operation_error) {
  Script s;
  const test::Buffer& read_only = s.host.add_buffer(64, 0);
  test::post_receive(s.qp, 1, {read_only.sge(0, 64)});
  s.in(send(kOnly, 0, bytes(8)));
  s.out(nak(0, kRemoteOperation));
  s.completes(1, IBV_WC_LOC_PROT_ERR);
  s.dies();
  CHECK(read_only.is_zero());
}

std::vector<Packet> accesses_of_8_bytes(Remote target) {
  return {write_only(0, bytes(8), target), read(0, target, 8), fetch_add(0, target, 1),
          atomic_write(0, target, bytes(8)), flush(0, target, 8)};
}

TEST(a_bad_key_pd_range_or_right_is_a_remote_access_error) {
  Script s;
  const test::Buffer& small = s.host.add_buffer(60);
  const test::Buffer& local = s.host.add_buffer(64, IBV_ACCESS_LOCAL_WRITE);
  const test::Buffer& foreign =
      s.host.add_buffer(64, test::kFullAccess, test::must(uroce_alloc_pd(s.host.context)));
  const auto [address, key] = small.remote();
  for (const Remote target : {Remote{address, key ^ 1}, Remote{address, key ^ 0x100000},
                              Remote{address, 0}, Remote{address - 8, key}, small.remote(56),
                              small.remote(64), local.remote(), foreign.remote()}) {
    for (const Packet& packet : accesses_of_8_bytes(target)) {
      refuses(s, {packet}, kRemoteAccess, IBV_EVENT_QP_ACCESS_ERR);
    }
  }
  CHECK(small.is_zero());
  CHECK(local.is_zero());
  CHECK(foreign.is_zero());
}

TEST(a_write_that_would_overrun_its_region_is_refused_at_its_first_packet) {
  Script s;
  const test::Buffer& target = s.host.add_buffer(2 * kMtu);
  refuses(s, {write(kFirst, 0, chunk(0), target.remote(), 2 * kMtu + 1)}, kRemoteAccess,
          IBV_EVENT_QP_ACCESS_ERR);
  CHECK(target.is_zero());
}

TEST(a_bad_key_in_a_write_with_immediate_is_reported_on_the_receive) {
  Script s;
  s.post_receive(1);
  s.in(write_only(0, bytes(8), far()).immediate(7));
  s.out(nak(0, kRemoteAccess));
  s.completes(1, IBV_WC_LOC_ACCESS_ERR);
  s.dies();
}

TEST(pitfall_a_range_that_ends_at_2_to_the_64_is_refused) {
  Script s;
  const uint32_t key = s.landing.mr->rkey;
  for (const Packet& packet : accesses_of_8_bytes({UINT64_MAX - 7, key})) {
    refuses(s, {packet}, kRemoteAccess, IBV_EVENT_QP_ACCESS_ERR);
  }
  const Packet wrapping = read(0, {0 - uint64_t{4 * kMtu}, key}, 4 * kMtu);
  refuses(s, {wrapping}, kRemoteAccess, IBV_EVENT_QP_ACCESS_ERR);

  s.in(read(0, s.landing.remote(), 4 * kMtu));
  CHECK_EQ(s.take_all().size(), 4);
  s.in(wrapping);
  CHECK_EQ(s.counter("rx_forgotten_duplicate"), 1);
  CHECK(s.landing.is_zero());
}

TEST(a_region_revoked_in_mid_write_takes_no_more) {
  Script s;
  s.in(write(kFirst, 0, chunk(0), s.landing.remote(), 2 * kMtu));
  test::must(uroce_dereg_mr(s.landing.mr));
  refuses(s, {write(kLast, 1, chunk(1))}, kRemoteAccess, IBV_EVENT_QP_ACCESS_ERR);
  CHECK_EQ(s.landing.word(kMtu), 0);
}

TEST(a_send_that_invalidates_a_bad_key_fails_its_receive_and_gets_no_nak) {
  Script s;
  s.post_receive(1);
  s.post_receive(2);
  s.in({send(kOnly, 0, bytes(8)), send(kOnly, 1, bytes(8)).invalidate(far().key)});
  s.out(ack(0));
  s.completes(1);
  s.completes(2, IBV_WC_REM_INV_REQ_ERR);
  CHECK_EQ(s.counter("key_violations"), 1);
  s.dies();
}

TEST(an_xrc_request_for_an_unknown_srq_is_refused) {
  Script s({.type = IBV_QPT_XRC_RECV});
  s.in(write_only(0, bytes(8), s.landing.remote()).with(&Packet::srq, 0x123456));
  const std::vector<Packet> answers = s.take_all();
  CHECK(answers.size() == 1);
  CHECK(answers[0].syndrome > kSequence);
  CHECK(s.landing.is_zero());
}

TEST(an_xrc_message_cannot_change_its_srq_half_way) {
  Script s({.type = IBV_QPT_XRC_RECV});
  ibv_srq* first = s.host.create_xrc_srq();
  ibv_srq* other = s.host.create_xrc_srq();
  test::post_receive(first, 1, {s.landing.sge(0, 2 * kMtu)});
  s.in({send(kFirst, 0, chunk(0)).with(&Packet::srq, test::number_of(first)),
        send(kLast, 1, chunk(1)).with(&Packet::srq, test::number_of(other))});
  const std::vector<Packet> answers = s.take_all();
  CHECK(answers.size() == 1);
  CHECK(answers[0].syndrome > kSequence);
  CHECK_EQ(s.landing.word(kMtu), 0);
}

TEST(a_window_is_invalidated_only_through_the_qp_that_bound_it) {
  Script s;
  ibv_mw* window = test::must(ibv_alloc_mw(s.host.pd, IBV_MW_TYPE_2));
  const uint32_t key = ibv_inc_rkey(window->rkey);
  s.post({.id = 1,
          .opcode = IBV_WR_BIND_MW,
          .key = key,
          .mw = window,
          .bind = {s.landing.mr, s.landing.address(), 64, IBV_ACCESS_REMOTE_WRITE}});
  s.completes(1);
  ibv_qp* other = test::create_qp(s.host, s.config);
  test::connect(other, s.config, s.peer_end());
  test::post_receive(other, 2);
  s.in(send(kOnly, 0).invalidate(key).with(&Packet::qp, other->qp_num));
  s.out(ack(-1));
  s.completes(2, IBV_WC_REM_INV_REQ_ERR);
  s.in(write_only(0, bytes(8), {s.landing.address(), key}));
  s.out(ack(0));
}

TEST(a_cq_overrun_is_fatal_and_gets_no_ack) {
  Script s;
  s.config.recv_cq = s.host.create_cq(1);
  s.recreate();
  const int32_t room = s.config.recv_cq->cqe;
  for (int32_t psn = 0; psn <= room; ++psn) {
    s.post_receive(psn);
    s.in(send(kOnly, psn));
    if (psn < room) s.out(ack(psn));
  }
  s.host.expect_event(IBV_EVENT_CQ_ERR);
  s.dies(IBV_EVENT_QP_FATAL);
}

}  // namespace
}  // namespace uroce::packets
