// ibv_post_send and ibv_post_recv: flags, lists, and what they refuse.
#include <set>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

TEST(each_type_of_qp_takes_only_its_own_opcodes) {
  const std::set ud = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM};
  std::set uc = ud;
  uc.insert({IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_LOCAL_INV, IBV_WR_BIND_MW});
  std::set rc = uc;
  rc.insert({IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
             IBV_WR_SEND_WITH_INV});
  for (const auto& [type, legal] :
       {std::pair{IBV_QPT_UD, ud}, {IBV_QPT_UC, uc}, {IBV_QPT_RC, rc}, {IBV_QPT_XRC_SEND, rc}}) {
    Connection c({.type = type});
    ibv_mw* window = must(ibv_alloc_mw(c.a.pd, IBV_MW_TYPE_2));
    for (int code = 0; code < 16; ++code) {
      const Note note("type ", type, ", opcode ", code);
      const auto opcode = static_cast<ibv_wr_opcode>(code);
      const Request request{.opcode = opcode, .sges = {c.a.buffer.sge(0, 8)}, .mw = window};
      CHECK_EQ(try_post(c.from, c.addressed(request)), legal.contains(opcode) ? 0 : EINVAL);
    }
  }
}

TEST(only_signalled_requests_complete_unless_they_fail) {
  Connection c;
  c.send({.id = 1, .opcode = IBV_WR_RDMA_WRITE, .flags = 0});
  c.send({.id = 2, .opcode = IBV_WR_RDMA_WRITE});
  c.send({.id = 3, .sges = {{0, 1, 0}}, .flags = 0});
  c.a.expect(2);
  expect_error(c.a, 3, IBV_WC_LOC_PROT_ERR, Cause::local_key);

  Connection all({.signal_all = true});
  all.send({.id = 4, .opcode = IBV_WR_RDMA_WRITE, .flags = 0});
  all.a.expect(4);
}

TEST(inline_data_needs_no_key_and_is_copied_at_once) {
  for (const ibv_qp_type type : kSendingTypes) {
    for (const uint32_t size : {236U, 512U}) {
      const Note note("type ", type, ", size ", size);
      Connection c({.type = type, .cap = {4, 4, 2, 2, size}, .mtu = IBV_MTU_256});
      std::vector<uint8_t> data = pattern(size);
      const auto address = reinterpret_cast<uintptr_t>(data.data());
      c.a.station.limit_bursts(0);
      c.receive(1, {c.b.buffer.sge(0, 1024)});
      c.send({.sges = {{address, 5}, {address + 5, size - 5}}, .flags = IBV_SEND_INLINE});
      std::ranges::fill(data, 0);
      c.a.station.limit_bursts(32);
      CHECK_EQ(c.b.expect(1).byte_len, c.grh + size);
      CHECK(c.b.buffer.holds(c.grh, pattern(size)));
    }
  }
}

TEST(inline_data_fits_what_the_qp_reports_and_no_more) {
  Connection c({.cap = {4, 4, 1, 1, 236}});
  const uint32_t most = attributes_of(c.from).cap.max_inline_data;
  CHECK(most >= 236);
  c.send({.sges = {c.a.buffer.sge(0, most)}, .flags = IBV_SEND_INLINE});
  refused(try_post(c.from, {.sges = {c.a.buffer.sge(0, most + 1)}, .flags = IBV_SEND_INLINE}),
          EINVAL, "max_inline_data");
}

TEST(the_inline_flag_on_a_read_is_ignored) {
  Connection c;
  c.b.buffer.set_word(0, 7);
  c.send({1,
          IBV_WR_RDMA_READ,
          {c.a.buffer.sge(0, 8)},
          c.b.buffer.remote(),
          IBV_SEND_SIGNALED | IBV_SEND_INLINE});
  c.a.expect(1);
  CHECK_EQ(c.a.buffer.word(0), 7);
}

TEST(a_fenced_write_carries_what_the_read_before_it_brought) {
  for (const bool fenced : {true, false}) {
    Connection c;
    c.b.buffer.set_word(0, 7);
    c.send({1, IBV_WR_RDMA_READ, {c.a.buffer.sge(0, 8)}, c.b.buffer.remote(), 0});
    c.send({2,
            IBV_WR_RDMA_WRITE,
            {c.a.buffer.sge(0, 8)},
            c.b.buffer.remote(8),
            IBV_SEND_SIGNALED | (fenced ? unsigned{IBV_SEND_FENCE} : 0U)});
    c.a.expect(2);
    CHECK_EQ(c.b.buffer.word(8), fenced ? 7 : 0);
  }
}

TEST(a_send_list_stops_at_its_first_bad_request) {
  struct Flaw {
    void (*spoil)(ibv_send_wr&);
    const char* words;
  };
  for (const Flaw& flaw :
       {Flaw{[](ibv_send_wr& wr) { wr.num_sge = 5; }, "max_send_sge"},
        {[](ibv_send_wr& wr) { wr.num_sge = -1; }, "max_send_sge"},
        {[](ibv_send_wr& wr) { wr.opcode = IBV_WR_TSO; }, "opcode"},
        {[](ibv_send_wr& wr) { wr.opcode = IBV_WR_ATOMIC_WRITE; }, "ibv_wr_"},
        {[](ibv_send_wr& wr) { wr.send_flags |= IBV_SEND_IP_CSUM; }, "send_flags"}}) {
    Connection c({.signal_all = true});
    std::array<ibv_send_wr, 3> list{};
    list[2] = {.wr_id = 3, .opcode = IBV_WR_RDMA_WRITE};
    list[1] = {.wr_id = 2, .next = &list[2], .opcode = IBV_WR_RDMA_WRITE};
    list[0] = {.wr_id = 1, .next = &list[1], .opcode = IBV_WR_RDMA_WRITE};
    flaw.spoil(list[1]);
    ibv_send_wr* bad = nullptr;
    refused(ibv_post_send(c.from, list.data(), &bad), EINVAL, flaw.words);
    CHECK(bad == &list[1]);
    c.a.expect(1);
    c.a.expect_no_completion();
    must(ibv_post_send(c.from, &list[2], &bad));
    c.a.expect(3);
  }
}

TEST(a_receive_list_stops_at_its_first_bad_request) {
  Connection c({.cap = {4, 2, 1, 1}});
  ibv_recv_wr third{3};
  ibv_recv_wr second{2, &third, nullptr, 2};
  ibv_recv_wr first{1, &second};
  ibv_recv_wr* bad = nullptr;
  refused(ibv_post_recv(c.to, &first, &bad), EINVAL, "max_recv_sge");
  CHECK(bad == &second);
  second.num_sge = 0;
  CHECK_EQ(ibv_post_recv(c.to, &second, &bad), ENOMEM);
  CHECK(bad == &third);

  move_to(c.to, IBV_QPS_ERR);
  c.b.expect(1, IBV_WC_WR_FLUSH_ERR);
  c.b.expect(2, IBV_WC_WR_FLUSH_ERR);
  c.b.expect_no_completion();
}

TEST(a_full_send_queue_has_room_again_after_a_completion) {
  Connection c({.cap = {3, 3, 1, 1}});
  const Request write{.opcode = IBV_WR_RDMA_WRITE};
  for (int i = 0; i < 3; ++i) c.send(write);
  CHECK_EQ(try_post(c.from, write), ENOMEM);
  for (int i = 0; i < 10; ++i) {
    c.a.expect(0);
    c.send(write);
  }
}

TEST(receives_are_taken_from_init_and_sends_from_rts) {
  TwoHosts net;
  ibv_qp* qp = create_qp(net.a);
  ibv_recv_wr receive{};
  ibv_recv_wr* bad = nullptr;
  refused(ibv_post_recv(qp, &receive, &bad), EINVAL, "RESET");
  CHECK(bad == &receive);
  for (Transition move : {to_init({}), to_rtr({}, {net.b.station.address(), 5}), to_rts({})}) {
    refused(try_post(qp, {}), EINVAL, "RTS");
    must(move.apply(qp));
    post_receive(qp, 1);
  }
  post(qp, {});
}

TEST(a_qp_without_a_queue_refuses_posts_to_it) {
  Connection xrc({.type = IBV_QPT_XRC_SEND});
  ibv_qp* on_srq = create_qp(xrc.a, {.srq = xrc.a.create_srq()});
  must(to_init({}).apply(on_srq));
  for (ibv_qp* qp : {xrc.from, xrc.to, on_srq}) {
    ibv_recv_wr receive{};
    ibv_recv_wr* bad = nullptr;
    refused(ibv_post_recv(qp, &receive, &bad), EINVAL, "no receive queue");
  }
  refused(try_post(xrc.to, {}), EINVAL, "opcode");
}

}  // namespace
}  // namespace uroce::test
