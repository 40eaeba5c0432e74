#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr int kBindOnly = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

/// A window at `b`, and a region that grants nothing by itself.
struct Window : Connection {
  explicit Window(ibv_mw_type type, ibv_qp_type transport = IBV_QPT_RC)
      : Connection({.type = transport}), mw(must(ibv_alloc_mw(b.pd, type))), key(mw->rkey) {
    a.buffer.set_word(0, 1);
  }

  [[nodiscard]] ibv_mw_bind_info middle(unsigned access = IBV_ACCESS_REMOTE_WRITE) const {
    return {region.mr, region.address(16), 16, access};
  }

  ibv_wc bind(const ibv_mw_bind_info& info) {
    key = ibv_inc_rkey(key);
    ibv_mw_bind type_1{0, IBV_SEND_SIGNALED, info};
    must(mw->type == IBV_MW_TYPE_1
             ? ibv_bind_mw(to, mw, &type_1)
             : try_post(to, {.opcode = IBV_WR_BIND_MW, .key = key, .mw = mw, .bind = info}));
    return b.completion();
  }

  [[nodiscard]] Request write_at(uint64_t address) const {
    return {0, IBV_WR_RDMA_WRITE, {a.buffer.sge(0, 8)}, {address, key}};
  }
  [[nodiscard]] ibv_wc_status write(size_t offset = 16) const {
    send(write_at(region.address(offset)));
    return a.completion().status;
  }

  Buffer& region = b.add_buffer(64, kBindOnly);
  ibv_mw* mw;
  uint32_t key;
};

constexpr std::array kTypes = {IBV_MW_TYPE_1, IBV_MW_TYPE_2};

TEST(a_window_opens_its_own_range_with_its_own_rights) {
  for (const ibv_mw_type type : kTypes) {
    CHECK_EQ(Window(type).write(), IBV_WC_REM_ACCESS_ERR);
    for (const size_t offset : {15, 16, 24, 25}) {
      const Note note("type ", type, ", offset ", offset);
      Window w(type);
      const ibv_wc wc = w.bind(w.middle());
      CHECK(wc.status == IBV_WC_SUCCESS);
      CHECK(wc.opcode == IBV_WC_BIND_MW);
      const bool inside = offset == 16 || offset == 24;
      CHECK_EQ(w.write(offset), inside ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
      CHECK_EQ(w.region.word(offset), inside ? 1 : 0);
    }
    Window read_only(type);
    read_only.bind(read_only.middle(IBV_ACCESS_REMOTE_READ));
    CHECK_EQ(read_only.write(), IBV_WC_REM_ACCESS_ERR);
  }
}

TEST(a_window_works_on_uc) {
  Window w(IBV_MW_TYPE_2, IBV_QPT_UC);
  w.bind(w.middle());
  CHECK_EQ(w.write(), IBV_WC_SUCCESS);
  CHECK(w.world.run_until([&] { return w.region.word(16) == 1; }));
}

TEST(type_1_is_reached_through_any_qp_and_type_2_through_its_own) {
  for (const ibv_mw_type type : kTypes) {
    Window w(type);
    w.bind(w.middle());
    CHECK_EQ(outcome(w.a, w.b, w.write_at(w.region.address(16))),
             type == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
  }
}

TEST(rebinding_type_1_ends_the_old_key_and_length_0_ends_all) {
  Window w(IBV_MW_TYPE_1);
  w.bind(w.middle());
  const Request with_old_key = w.write_at(w.region.address(16));
  w.bind(w.middle());
  CHECK_EQ(w.mw->rkey, w.key);
  CHECK_EQ(outcome(w.a, w.b, with_old_key), IBV_WC_REM_ACCESS_ERR);
  CHECK_EQ(w.write(), IBV_WC_SUCCESS);
  CHECK_EQ(w.bind({}).status, IBV_WC_SUCCESS);
  CHECK_EQ(w.write(), IBV_WC_REM_ACCESS_ERR);
  must(uroce_dereg_mr(w.region.mr));
}

TEST(a_type_2_bind_gives_the_window_its_new_key) {
  Window w(IBV_MW_TYPE_2);
  const uint32_t index = w.mw->rkey & ~0xFFU;
  // Only the low 8 bits are the program's to choose.
  post(w.to, {.id = 1, .opcode = IBV_WR_BIND_MW, .key = 0x4A5, .mw = w.mw, .bind = w.middle()});
  CHECK_EQ(w.mw->rkey, index | 0xA5);
  w.b.expect(1);
  w.key = w.mw->rkey;
  CHECK_EQ(w.write(), IBV_WC_SUCCESS);
}

TEST(type_2_ends_by_invalidation_from_either_side) {
  for (const bool remote : {false, true}) {
    Window w(IBV_MW_TYPE_2);
    for (int round = 0; round < 2; ++round) {
      CHECK_EQ(w.bind(w.middle()).status, IBV_WC_SUCCESS);
      CHECK_EQ(w.write(), IBV_WC_SUCCESS);
      if (remote) {
        w.receive(1);
        w.send({.opcode = IBV_WR_SEND_WITH_INV, .flags = 0, .key = w.key});
        const ibv_wc wc = w.b.expect(1);
        CHECK(wc.wc_flags == IBV_WC_WITH_INV);
        CHECK(wc.invalidated_rkey == w.key);
      } else {
        post(w.to, {.id = 1, .opcode = IBV_WR_LOCAL_INV, .key = w.key});
        CHECK_EQ(w.b.expect(1).opcode, IBV_WC_LOCAL_INV);
      }
    }
    CHECK_EQ(w.write(), IBV_WC_REM_ACCESS_ERR);
  }
}

TEST(only_a_bound_type_2_window_can_be_invalidated) {
  for (const bool of_region : {false, true}) {
    Window local(IBV_MW_TYPE_1);
    local.bind(local.middle());
    post(local.to,
         {.opcode = IBV_WR_LOCAL_INV, .key = of_region ? local.region.mr->rkey : local.key});
    expect_error(local.b, 0, IBV_WC_MW_BIND_ERR, Cause::invalidate_key);

    Window remote(IBV_MW_TYPE_2);
    remote.receive(1);
    remote.send(
        {.opcode = IBV_WR_SEND_WITH_INV, .key = of_region ? remote.region.mr->rkey : remote.key});
    expect_error(remote.b, 1, IBV_WC_REM_INV_REQ_ERR, Cause::remote_invalidate);
    remote.a.expect(0, IBV_WC_RETRY_EXC_ERR);
  }
}

TEST(type_2_is_invalidated_locally_only_through_its_own_qp) {
  Window w(IBV_MW_TYPE_2);
  w.bind(w.middle());
  post(connected_pair(w.a, w.b).b, {.id = 1, .opcode = IBV_WR_LOCAL_INV, .key = w.key});
  expect_error(w.b, 1, IBV_WC_MW_BIND_ERR, Cause::invalidate_key);
  CHECK_EQ(w.write(), IBV_WC_SUCCESS);
}

TEST(type_2_can_be_zero_based) {
  Window w(IBV_MW_TYPE_2);
  w.bind(w.middle(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED));
  w.send(w.write_at(8));
  w.a.expect(0);
  CHECK_EQ(w.region.word(24), 1);
}

TEST(a_bad_bind_completes_with_its_cause) {
  using Info = ibv_mw_bind_info;
  struct Flaw {
    ibv_mw_type type;
    Cause cause;
    void (*spoil)(Window&, Info&);
  };
  static const auto lower = [](Window& w, int access) {
    must(uroce_rereg_mr(w.region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, access));
  };
  for (const Flaw& flaw : std::to_array<Flaw>({
           {IBV_MW_TYPE_1, Cause::bind_bounds, [](Window&, Info& i) { i.length = 49; }},
           {IBV_MW_TYPE_2, Cause::bind_bounds, [](Window&, Info& i) { i.addr -= 17; }},
           {IBV_MW_TYPE_2, Cause::bind_bounds, [](Window&, Info& i) { i.length = 0; }},
           {IBV_MW_TYPE_1, Cause::bind_rights,
            [](Window&, Info& i) { i.mw_access_flags |= IBV_ACCESS_ZERO_BASED; }},
           {IBV_MW_TYPE_1, Cause::bind_rights,
            [](Window& w, Info&) { lower(w, IBV_ACCESS_MW_BIND); }},
           {IBV_MW_TYPE_2, Cause::bind_rights,
            [](Window& w, Info&) { lower(w, IBV_ACCESS_LOCAL_WRITE); }},
           {IBV_MW_TYPE_2, Cause::bind_window, [](Window& w, Info& i) { w.bind(i); }},
           {IBV_MW_TYPE_2, Cause::bind_window,
            [](Window& w, Info&) {
              w.mw = ibv_alloc_mw(uroce_alloc_pd(w.b.context), IBV_MW_TYPE_2);
            }},
           {IBV_MW_TYPE_2, Cause::bind_region,
            [](Window& w, Info& i) {
              i.mr = w.b.add_buffer(8, kBindOnly, uroce_alloc_pd(w.b.context)).mr;
            }},
       })) {
    Window w(flaw.type);
    Info info = w.middle();
    flaw.spoil(w, info);
    const ibv_wc wc = w.bind(info);
    const Note note(describe(wc), ", wanted cause ", flaw.cause);
    CHECK(wc.status == IBV_WC_MW_BIND_ERR);
    CHECK(wc.vendor_err == static_cast<uint32_t>(flaw.cause));
    CHECK_EQ(state_of(w.to), IBV_QPS_ERR);
  }
}

TEST(a_window_of_the_wrong_type_or_device_is_refused_at_once) {
  const Window w(IBV_MW_TYPE_1);
  refused(ibv_alloc_mw(w.b.pd, static_cast<ibv_mw_type>(3)), EINVAL, "type");
  refused(try_post(w.to, {.opcode = IBV_WR_BIND_MW, .mw = w.mw, .bind = w.middle()}), EINVAL,
          "type 2");
  ibv_mw_bind bind{.bind_info = w.middle()};
  refused(ibv_bind_mw(w.from, w.mw, &bind), EINVAL, "another device");
  CHECK_EQ(w.mw->rkey, w.key);
}

TEST(a_bound_window_holds_its_region_and_its_key_is_no_lkey) {
  for (const ibv_mw_type type : kTypes) {
    Window w(type);
    w.bind(w.middle());
    refused(uroce_dereg_mr(w.region.mr), EBUSY, "windows");
    refused_with_errno(
        uroce_rereg_mr(w.region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0), EBUSY,
        "windows");
    CHECK_EQ(outcome(w.b, w.a, {.sges = {{w.region.address(16), 8, w.key}}}), IBV_WC_LOC_PROT_ERR);
    CHECK_EQ(w.write(), IBV_WC_SUCCESS);
    must(ibv_dealloc_mw(w.mw));
    CHECK_EQ(w.write(), IBV_WC_REM_ACCESS_ERR);
    must(uroce_dereg_mr(w.region.mr));
  }
}

}  // namespace
}  // namespace uroce::test
