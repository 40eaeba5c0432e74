// The ibv_wr_* calls.
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr uint64_t kSends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr uint64_t kEveryOperation =
    (IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_ATOMIC_WRITE | uint64_t{UROCE_QP_EX_WITH_FLUSH};

struct Batch : Connection {
  explicit Batch(ibv_qp_type type = IBV_QPT_RC, uint64_t operations = kEveryOperation,
                 int access = kRemoteAccess)
      : Connection(
            {.type = type, .cap = {16, 16, 2, 2, 64}, .send_ops = operations, .access = access}),
        qp(must(uroce_qp_to_qp_ex(from))) {
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
  }

  /// For the builder of the next request.
  [[nodiscard]] ibv_qp_ex* next(uint64_t id) const {
    qp->wr_id = id;
    return qp;
  }
  void set_target() const {
    if (ah != nullptr) ibv_wr_set_ud_addr(qp, ah, to->qp_num, kQkey);
    if (srq != nullptr) ibv_wr_set_xrc_srqn(qp, number_of(srq));
  }
  void set_data(size_t offset, uint32_t length) const {
    ibv_wr_set_sge(qp, a.buffer.mr->lkey, a.buffer.address(offset), length);
    set_target();
  }

  ibv_qp_ex* qp;
};

TEST(a_batch_sends_with_each_data_setter_on_every_transport) {
  for (const ibv_qp_type type : kSendingTypes) {
    const Note note("type ", type);
    const Batch c(type, kSends);
    c.a.buffer.write(0, pattern(40));
    const std::array sges = {c.a.buffer.sge(0, 7), c.a.buffer.sge(7, 33)};
    const std::array pieces = {ibv_data_buf{c.a.buffer.bytes.data(), 7},
                               ibv_data_buf{&c.a.buffer.bytes[7], 33}};
    for (uint64_t id = 0; id < 4; ++id) {
      c.receive(id, {c.b.buffer.sge(id * 100, 100)});
      ibv_wr_send_imm(c.next(id), id);
      c.set_target();
      if (id == 0) ibv_wr_set_sge(c.qp, c.a.buffer.mr->lkey, c.a.buffer.address(), 40);
      if (id == 1) ibv_wr_set_sge_list(c.qp, sges.size(), sges.data());
      if (id == 2) ibv_wr_set_inline_data(c.qp, c.a.buffer.bytes.data(), 40);
      if (id == 3) ibv_wr_set_inline_data_list(c.qp, pieces.size(), pieces.data());
    }
    c.b.expect_no_completion();
    must(ibv_wr_complete(c.qp));
    for (uint64_t id = 0; id < 4; ++id) {
      CHECK_EQ(c.b.expect(id).imm_data, id);
      CHECK(c.b.buffer.holds(id * 100 + c.grh, pattern(40)));
      c.a.expect(id);
    }
  }
}

TEST(a_program_with_later_headers_finds_wr_flush_after_wr_atomic_write) {
  const Batch c(IBV_QPT_RC);
  decltype(&uroce_wr_flush) found = nullptr;
  const auto* after = reinterpret_cast<const char*>(&c.qp->wr_atomic_write) + sizeof found;
  std::memcpy(static_cast<void*>(&found), after, sizeof found);
  CHECK(found == &uroce_wr_flush);
}

TEST(a_batch_builds_every_remote_operation) {
  for (const ibv_qp_type type : kReliableTypes) {
    const Note note("type ", type);
    const Batch c(type);
    const auto [address, key] = c.b.buffer.remote();
    const uint64_t value = 0x1122334455667788;
    c.a.buffer.set_word(0, 5);
    c.receive(9);
    ibv_wr_rdma_write(c.next(0), key, address);
    c.set_data(0, 8);
    ibv_wr_atomic_fetch_add(c.next(1), key, address, 2);
    c.set_data(8, 8);
    ibv_wr_atomic_cmp_swp(c.next(2), key, address, 7, 11);
    c.set_data(16, 8);
    ibv_wr_rdma_read(c.next(3), key, address);
    c.set_data(24, 8);
    ibv_wr_atomic_write(c.next(4), key, address + 8, &value);
    c.set_target();
    uroce_wr_flush(c.next(5), key, address, 16, UROCE_FLUSH_GLOBAL, UROCE_FLUSH_RANGE);
    c.set_target();
    ibv_wr_rdma_write_imm(c.next(6), key, address + 16, 77);
    c.set_data(0, 8);
    must(ibv_wr_complete(c.qp));

    uint64_t id = 0;
    for (const int opcode : std::to_array<int>(
             {IBV_WC_RDMA_WRITE, IBV_WC_FETCH_ADD, IBV_WC_COMP_SWAP, IBV_WC_RDMA_READ,
              IBV_WC_ATOMIC_WRITE, UROCE_WC_FLUSH, IBV_WC_RDMA_WRITE})) {
      CHECK_EQ(int{c.a.expect(id++).opcode}, opcode);
    }
    CHECK(c.a.buffer.word(8) == 5);
    CHECK(c.a.buffer.word(16) == 7);
    CHECK(c.a.buffer.word(24) == 11);
    CHECK(c.b.buffer.word(8) == value);
    CHECK(c.b.buffer.word(16) == 5);
    CHECK_EQ(c.b.expect(9).imm_data, 77);
  }
}

TEST(a_batch_binds_and_invalidates_windows) {
  const Batch c;
  ibv_mw* own = must(ibv_alloc_mw(c.a.pd, IBV_MW_TYPE_2));
  ibv_mw* peers = must(ibv_alloc_mw(c.b.pd, IBV_MW_TYPE_2));
  post(c.to, {.opcode = IBV_WR_BIND_MW,
              .flags = 0,
              .key = peers->rkey,
              .mw = peers,
              .bind = {c.b.buffer.mr, c.b.buffer.address(), 8}});
  c.receive(9);
  const ibv_mw_bind_info info{c.a.buffer.mr, c.a.buffer.address(), 8, IBV_ACCESS_REMOTE_READ};
  ibv_wr_bind_mw(c.next(1), own, ibv_inc_rkey(own->rkey), &info);
  ibv_wr_local_inv(c.next(2), ibv_inc_rkey(own->rkey));
  ibv_wr_send_inv(c.next(3), peers->rkey);
  must(ibv_wr_complete(c.qp));
  CHECK_EQ(c.a.expect(1).opcode, IBV_WC_BIND_MW);
  CHECK_EQ(c.a.expect(2).opcode, IBV_WC_LOCAL_INV);
  CHECK_EQ(c.a.expect(3).opcode, IBV_WC_SEND);
  CHECK_EQ(c.b.expect(9).invalidated_rkey, peers->rkey);
}

TEST(a_window_gets_its_new_key_only_if_the_batch_is_posted) {
  const Batch c;
  ibv_mw* window = must(ibv_alloc_mw(c.a.pd, IBV_MW_TYPE_2));
  const uint32_t old_key = window->rkey;
  const ibv_mw_bind_info info{c.a.buffer.mr, c.a.buffer.address(), 8, IBV_ACCESS_REMOTE_READ};
  ibv_wr_bind_mw(c.qp, window, ibv_inc_rkey(old_key), &info);
  ibv_wr_abort(c.qp);
  CHECK_EQ(window->rkey, old_key);

  ibv_wr_start(c.qp);
  ibv_wr_bind_mw(c.qp, window, ibv_inc_rkey(old_key), &info);
  ibv_wr_atomic_fetch_add(c.qp, 0, 0, 1);
  refused(ibv_wr_complete(c.qp), EINVAL, "needs an SGE");
  CHECK_EQ(window->rkey, old_key);

  ibv_wr_start(c.qp);
  ibv_wr_rdma_write(c.qp, 0, 0);
  ibv_wr_bind_mw(c.qp, window, ibv_inc_rkey(old_key), &info);
  must(ibv_wr_complete(c.qp));
  CHECK_EQ(window->rkey, ibv_inc_rkey(old_key));
}

TEST(an_aborted_batch_leaves_no_trace) {
  const Batch c;
  for (int i = 0; i < 16; ++i) ibv_wr_rdma_write(c.next(1), 0, 0);
  ibv_wr_abort(c.qp);
  c.send({.id = 2, .opcode = IBV_WR_RDMA_WRITE});
  ibv_wr_start(c.qp);
  ibv_wr_rdma_write(c.next(3), 0, 0);
  must(ibv_wr_complete(c.qp));
  c.a.expect(2);
  c.a.expect(3);
  CHECK_EQ(c.a.counter("tx_packets"), 2);
}

TEST(one_mistake_fails_the_whole_batch) {
  struct Mistake {
    ibv_qp_type type;
    uint64_t operations;
    const char* words;
    void (*make)(const Batch&);
  };
  static std::array<uint8_t, 65> data;
  static const std::array<ibv_sge, 3> sges{};
  const auto mistakes = std::to_array<Mistake>({
      {IBV_QPT_RC, kSends, "send_ops_flags", [](const Batch& c) { ibv_wr_rdma_read(c.qp, 0, 0); }},
      {IBV_QPT_UD, kSends, "ibv_wr_set_ud_addr", [](const Batch& c) { ibv_wr_send(c.qp); }},
      {IBV_QPT_XRC_SEND, kSends, "ibv_wr_set_xrc_srqn", [](const Batch& c) { ibv_wr_send(c.qp); }},
      {IBV_QPT_RC, kSends, "does not fit", [](const Batch& c) { ibv_wr_set_xrc_srqn(c.qp, 1); }},
      {IBV_QPT_RC, kSends, "max_send_sge",
       [](const Batch& c) { ibv_wr_set_sge_list(c.qp, sges.size(), sges.data()); }},
      {IBV_QPT_RC, kSends, "max_inline_data",
       [](const Batch& c) { ibv_wr_set_inline_data(c.qp, data.data(), data.size()); }},
      {IBV_QPT_RC, kEveryOperation, "needs an SGE",
       [](const Batch& c) { ibv_wr_atomic_fetch_add(c.qp, 0, 0, 1); }},
      {IBV_QPT_RC, kEveryOperation, "can be inline",
       [](const Batch& c) {
         ibv_wr_rdma_read(c.qp, 0, 0);
         ibv_wr_set_inline_data(c.qp, data.data(), 1);
       }},
      {IBV_QPT_RC, kEveryOperation, "FLUSH",
       [](const Batch& c) { uroce_wr_flush(c.qp, 0, 0, 8, 0, UROCE_FLUSH_RANGE); }},
  });
  for (const Mistake& mistake : mistakes) {
    const Batch c(mistake.type, mistake.operations);
    ibv_wr_send(c.qp);
    c.set_target();
    mistake.make(c);
    refused(ibv_wr_complete(c.qp), EINVAL, mistake.words);
    c.a.expect_no_completion();
    CHECK_EQ(c.a.counter("tx_packets"), 0);
  }
}

TEST(a_batch_needs_room_and_a_qp_that_sends) {
  const Batch c;
  for (int i = 0; i < 17; ++i) ibv_wr_send(c.qp);
  CHECK_EQ(ibv_wr_complete(c.qp), ENOMEM);
  move_to(c.from, IBV_QPS_RESET);
  ibv_wr_start(c.qp);
  ibv_wr_send(c.qp);
  refused(ibv_wr_complete(c.qp), EINVAL, "RTS");
  CHECK(uroce_qp_to_qp_ex(create_qp(c.a)) == nullptr);
  CHECK(errno == EOPNOTSUPP);
}

TEST(flush_and_atomic_write_check_their_rights_and_range) {
  const auto flush = [](const Batch& c, Remote at, size_t length, uint8_t type, uint8_t level) {
    uroce_wr_flush(c.qp, at.key, at.address, length, type, level);
    must(ibv_wr_complete(c.qp));
    return c.a.completion().status;
  };
  for (const uint8_t level : {UROCE_FLUSH_RANGE, UROCE_FLUSH_MR}) {
    const Batch c;
    CHECK_EQ(flush(c, c.b.buffer.remote(), 1 << 20, UROCE_FLUSH_GLOBAL, level),
             level == UROCE_FLUSH_MR ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
    const Batch d;
    const Buffer& plain = d.b.add_buffer(8, kFullAccess & ~UROCE_ACCESS_FLUSH_GLOBAL);
    CHECK_EQ(flush(d, plain.remote(), 8, UROCE_FLUSH_GLOBAL, level), IBV_WC_REM_ACCESS_ERR);
    const Batch e(IBV_QPT_RC, kEveryOperation, IBV_ACCESS_REMOTE_WRITE);
    CHECK_EQ(flush(e, e.b.buffer.remote(), 8, UROCE_FLUSH_GLOBAL, level), IBV_WC_REM_INV_REQ_ERR);
  }
  for (const size_t offset : {0, 4}) {
    const Batch c;
    const Buffer& target = c.b.add_buffer(16, kFullAccess & ~IBV_ACCESS_REMOTE_WRITE);
    ibv_wr_atomic_write(c.qp, target.mr->rkey, target.address(offset), pattern(8).data());
    must(ibv_wr_complete(c.qp));
    CHECK_EQ(c.a.completion().status, offset == 0 ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR);
    CHECK(target.is_zero());
  }
}

}  // namespace
}  // namespace uroce::test
