// Each kind of region, and what its key lets through.
#include <sys/mman.h>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr std::array kRemoteOperations = {
    std::pair{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
    std::pair{IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
    std::pair{IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC},
    std::pair{IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC}};
constexpr int kOnDemand = kFullAccess | IBV_ACCESS_ON_DEMAND;

/// Each opcode changes a zero word, or, for a READ, the first word of a's buffer.
ibv_wc_status reach(const TwoHosts& net, ibv_wr_opcode opcode, Remote remote) {
  net.a.buffer.set_word(0, 1);
  return outcome(net.a, net.b,
                 {.opcode = opcode,
                  .sges = {net.a.buffer.sge(0, 8)},
                  .remote = remote,
                  .compare_add = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 1U : 0U,
                  .swap = 1});
}

TEST(no_remote_access_gets_past_key_pd_rights_or_bounds) {
  for (const auto& [opcode, right] : kRemoteOperations) {
    const TwoHosts net;
    Buffer& memory = net.b.add_buffer(64);
    const auto middle = [&](int access, ibv_pd* pd) {
      return must(uroce_reg_mr(pd, &memory.bytes[16], 28, access));
    };
    const ibv_mr* good = middle(right | IBV_ACCESS_LOCAL_WRITE, net.b.pd);
    ibv_mr* gone = middle(kFullAccess, net.b.pd);
    const Remote stale = remote_of(gone);
    must(uroce_dereg_mr(gone));

    for (const Remote& bad : {stale,
                              {memory.address(16), good->rkey ^ 1},
                              {memory.address(16), 0},
                              remote_of(middle(kFullAccess, must(uroce_alloc_pd(net.b.context)))),
                              remote_of(middle(kFullAccess & ~right, net.b.pd)),
                              {memory.address(8), good->rkey},
                              {memory.address(40), good->rkey},
                              {UINT64_MAX - 7, good->rkey},
                              {memory.address(), must(ibv_alloc_null_mr(net.b.pd))->lkey}}) {
      const Note note("opcode ", opcode, ", key ", bad.key, ", address ", bad.address);
      CHECK_EQ(reach(net, opcode, bad), IBV_WC_REM_ACCESS_ERR);
      CHECK(memory.is_zero());
      CHECK(net.a.buffer.word(0) == 1);
    }
    CHECK_EQ(reach(net, opcode, remote_of(good, 16)), IBV_WC_SUCCESS);
    CHECK_EQ(memory.word(32), opcode == IBV_WR_RDMA_READ ? 0 : 1);
  }
}

TEST(the_qps_own_access_flags_come_first) {
  for (const auto& [opcode, right] : kRemoteOperations) {
    const Connection c({.access = kRemoteAccess & ~right});
    c.send({1, opcode, {c.a.buffer.sge(0, 8)}, c.b.buffer.remote()});
    c.a.expect(1, IBV_WC_REM_INV_REQ_ERR);
    CHECK(c.b.expect_event(IBV_EVENT_QP_REQ_ERR).element.qp == c.to);
  }
}

TEST(a_uc_write_with_a_bad_key_is_dropped_and_the_qp_lives) {
  const Connection c({.type = IBV_QPT_UC});
  c.a.buffer.write(0, pattern(3000));
  c.send({1, IBV_WR_RDMA_WRITE, {c.a.buffer.sge(0, 3000)}, {c.b.buffer.address(), 0}});
  c.receive(2);
  c.send({});
  c.b.expect(2);
  CHECK(c.b.buffer.is_zero());
  CHECK_EQ(counter(c.to, "key_violations"), 1);
}

TEST(a_bad_local_buffer_is_a_protection_error_with_its_cause) {
  for (const Cause cause :
       {Cause::local_key, Cause::local_domain, Cause::local_rights, Cause::local_bounds}) {
    const auto bad_sge = [cause](Host& host) -> ibv_sge {
      if (cause == Cause::local_key) return {host.buffer.address(), 8, host.buffer.mr->lkey + 1};
      if (cause == Cause::local_rights) return host.add_buffer(8, 0).sge(0, 8);
      if (cause == Cause::local_bounds) return host.add_buffer(8).sge(1, 8);
      return host.add_buffer(8, kFullAccess, must(uroce_alloc_pd(host.context))).sge(0, 8);
    };
    const Connection reads;
    reads.send({1, IBV_WR_RDMA_READ, {bad_sge(reads.a)}, reads.b.buffer.remote()});
    expect_error(reads.a, 1, IBV_WC_LOC_PROT_ERR, cause);

    const Connection sends;
    sends.receive(1, {bad_sge(sends.b)});
    sends.send({.id = 2, .sges = {sends.a.buffer.sge(0, 8)}});
    expect_error(sends.b, 1, IBV_WC_LOC_PROT_ERR, cause);
    expect_error(sends.a, 2, IBV_WC_REM_OP_ERR, Cause::nak_remote_operation);
  }
}

TEST(a_region_is_addressed_by_its_iova) {
  const TwoHosts net;
  uint8_t* memory = net.b.buffer.bytes.data();
  const ibv_mr* chosen = must(uroce_reg_mr_iova(net.b.pd, memory, 64, 0x7000, kFullAccess));
  const ibv_mr* zero =
      must(uroce_reg_mr(net.b.pd, memory, 64, kFullAccess | IBV_ACCESS_ZERO_BASED));
  const ibv_mr* keyed = must(uroce_reg_mr_keyed(net.b.pd, memory, 64, 0x100, kFullAccess, 0x1234));
  CHECK(chosen->addr == memory);
  CHECK(chosen->length == 64);
  CHECK(chosen->pd == net.b.pd);
  CHECK_EQ(keyed->rkey, 0x1234);
  refused(uroce_reg_mr_keyed(net.b.pd, memory, 64, 0, 0, 0x1235), EADDRINUSE, "key");
  for (const Remote& at : {Remote{0x7008, chosen->rkey}, {8, zero->rkey}, {0x108, 0x1234}}) {
    CHECK_EQ(reach(net, IBV_WR_ATOMIC_FETCH_AND_ADD, at), IBV_WC_SUCCESS);
    CHECK_EQ(reach(net, IBV_WR_RDMA_WRITE, {net.b.buffer.address(), at.key}),
             IBV_WC_REM_ACCESS_ERR);
  }
  CHECK_EQ(net.b.buffer.word(8), 3);
  CHECK_EQ(outcome(net.b, net.a,
                   {0, IBV_WR_RDMA_WRITE, {{0x7008, 8, chosen->lkey}}, net.a.buffer.remote(64)}),
           IBV_WC_SUCCESS);
  CHECK_EQ(net.a.buffer.word(64), 3);
}

void skip_if_advice_is_ignored() {
  if (madvise(nullptr, 1, MADV_POPULATE_READ) == 0) skip("this emulator ignores madvise()");
}

TEST(a_region_that_cannot_be_is_refused) {
  skip_if_advice_is_ignored();
  const Loopback device;
  const Pages pages(2 * Pages::kSize);
  const auto attempt = [&](size_t length, int access) {
    return uroce_reg_mr(device.pd, pages.data(), length, access);
  };
  refused(attempt(8, IBV_ACCESS_REMOTE_WRITE), EINVAL, "IBV_ACCESS_LOCAL_WRITE");
  refused(attempt(8, IBV_ACCESS_REMOTE_ATOMIC), EINVAL, "IBV_ACCESS_LOCAL_WRITE");
  refused(attempt(8, 1 << 15), EINVAL, "access");
  refused(attempt(8, UROCE_ACCESS_FLUSH_GLOBAL << 1), EOPNOTSUPP, "persistence");
  refused(uroce_reg_mr_iova(device.pd, pages.data(), 8, UINT64_MAX - 3, 0), EINVAL, "past the end");
  refused(uroce_reg_mr(device.pd, nullptr, 8, 0), EFAULT, "mapped");
  pages.protect(1, PROT_READ);
  refused(attempt(Pages::kSize + 1, IBV_ACCESS_LOCAL_WRITE), EFAULT, "writable");
  CHECK_EQ(use_of(device.context).mr, 0);
  must(attempt(2 * Pages::kSize, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING));
}

TEST(an_empty_region_serves_only_empty_requests) {
  const TwoHosts net;
  for (void* address :
       {static_cast<void*>(net.b.buffer.bytes.data()), static_cast<void*>(nullptr)}) {
    ibv_mr* empty = must(uroce_reg_mr(net.b.pd, address, 0, kFullAccess));
    CHECK_EQ(empty->length, 0);
    const auto start = reinterpret_cast<uintptr_t>(address);
    for (const uint32_t length : {0, 1}) {
      const Note note("length ", length);
      CHECK_EQ(outcome(net.a, net.b,
                       {0, IBV_WR_RDMA_WRITE, {net.a.buffer.sge(0, length)}, {start, empty->rkey}}),
               length == 0 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
      CHECK_EQ(
          outcome(net.b, net.a,
                  {0, IBV_WR_RDMA_WRITE, {{start, length, empty->lkey}}, net.a.buffer.remote()}),
          length == 0 ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
    }
    must(uroce_dereg_mr(empty));
  }
}

TEST(reregistration_changes_rights_range_and_pd) {
  const TwoHosts net;
  Buffer& first = net.b.add_buffer(8, IBV_ACCESS_LOCAL_WRITE);
  Buffer& second = net.b.add_buffer(16);
  ibv_mr* mr = first.mr;
  const auto write = [&](const Buffer& to) {
    return reach(net, IBV_WR_RDMA_WRITE, {to.address(), mr->rkey});
  };
  CHECK_EQ(write(first), IBV_WC_REM_ACCESS_ERR);
  must(uroce_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, kFullAccess));
  CHECK_EQ(write(first), IBV_WC_SUCCESS);

  must(uroce_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second.bytes.data(), 16, 0));
  CHECK(mr->addr == second.bytes.data());
  CHECK(mr->length == 16);
  CHECK_EQ(write(first), IBV_WC_REM_ACCESS_ERR);

  for (const int flags :
       {0, 8, int{IBV_REREG_MR_CHANGE_PD}, int{IBV_REREG_MR_CHANGE_TRANSLATION}}) {
    CHECK_EQ(uroce_rereg_mr(mr, flags, nullptr, nullptr, 0, 0), int{IBV_REREG_MR_ERR_INPUT});
  }
  CHECK(write(second) == IBV_WC_SUCCESS);
  CHECK(second.word(0) == 1);

  ibv_pd* other = must(uroce_alloc_pd(net.b.context));
  must(uroce_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, nullptr, 0, 0));
  CHECK(mr->pd == other);
  CHECK(write(second) == IBV_WC_REM_ACCESS_ERR);
  refused(uroce_dealloc_pd(other), EBUSY, "PD");
  must(uroce_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, net.b.pd, nullptr, 0, 0));
  must(uroce_dealloc_pd(other));
}

TEST(on_demand_memory_may_come_and_go_under_its_region) {
  for (const bool implicit : {false, true}) {
    const Pages page(Pages::kSize);
    const TwoHosts net;
    page.protect(0, PROT_NONE);
    const ibv_mr* mr =
        must(implicit ? uroce_reg_mr(net.b.pd, nullptr, SIZE_MAX, kOnDemand)
                      : uroce_reg_mr(net.b.pd, page.data(), Pages::kSize, kOnDemand));
    const Remote at{reinterpret_cast<uintptr_t>(page.data()), mr->rkey};
    const Request from_it{0, IBV_WR_RDMA_WRITE, {{at.address, 8, mr->lkey}}, net.a.buffer.remote()};
    Request into_it = from_it;
    into_it.opcode = IBV_WR_RDMA_READ;
    for (const bool mapped : {false, true, false}) {
      const Note note(implicit ? "implicit" : "explicit", mapped ? ", mapped" : ", unmapped");
      CHECK(mmap(page.data(), Pages::kSize, mapped ? PROT_READ | PROT_WRITE : PROT_NONE,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page.data());
      for (const auto& [opcode, right] : kRemoteOperations) {
        CHECK_EQ(reach(net, opcode, at), mapped ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
      }
      for (const Request& request : {from_it, into_it}) {
        CHECK_EQ(outcome(net.b, net.a, request), mapped ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
      }
    }
  }
}

TEST(prefetch_advice_brings_pages_in) {
  skip_if_advice_is_ignored();
  const Pages pages(2 * Pages::kSize);
  const Loopback device;
  const ibv_mr* mr = device.reg(pages.data(), 2 * Pages::kSize, kOnDemand);
  const auto advise = [&](ibv_sge sge,
                          ibv_advise_mr_advice advice = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE) {
    return ibv_advise_mr(device.pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
  };
  const auto is_resident = [&] {
    uint8_t state = 0;
    return mincore(pages.data(), 1, &state) == 0 && (state & 1) != 0;
  };
  must(advise(sge_of(mr, 0, 8), IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT));
  CHECK(!is_resident());
  must(advise(sge_of(mr, 0, 8)));
  CHECK(is_resident());

  ibv_pd* other = must(uroce_alloc_pd(device.context));
  refused(advise(sge_of(mr, 1, 2 * Pages::kSize)), EFAULT, "outside");
  refused(advise({0, 8, mr->lkey + 1}), EFAULT, "lkey");
  refused(advise({0, 8, must(ibv_alloc_mw(device.pd, IBV_MW_TYPE_1))->rkey}), EINVAL, "window");
  refused(advise(sge_of(device.reg(pages.data(), 8), 0, 8)), EINVAL, "on-demand");
  refused(advise(sge_of(device.reg(pages.data(), 8, IBV_ACCESS_ON_DEMAND), 0, 8)), EPERM, "WRITE");
  refused(advise(sge_of(must(uroce_reg_mr(other, pages.data(), 8, kOnDemand)), 0, 8)), EPERM, "PD");
  pages.protect(1, PROT_NONE);
  refused(advise(sge_of(mr, Pages::kSize, 8)), EFAULT, "mapped");
}

TEST(the_null_region_reads_as_zeros_and_swallows_writes) {
  const Connection c;
  c.b.buffer.write(0, pattern(3000));
  ibv_mr* zeros = must(ibv_alloc_null_mr(c.a.pd));
  c.receive(1, {{c.b.buffer.address(), 1000, must(ibv_alloc_null_mr(c.b.pd))->lkey},
                c.b.buffer.sge(1000, 2000)});
  c.send({.sges = {{0, 3000, zeros->lkey}}});
  CHECK_EQ(c.b.expect(1).byte_len, 3000);
  CHECK(c.b.buffer.holds(0, pattern(1000)));
  CHECK(c.b.buffer.holds(1000, std::vector<uint8_t>(2000)));
  refused_with_errno(
      uroce_rereg_mr(zeros, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, kFullAccess), EINVAL,
      "null");
}

TEST(device_memory_is_reached_by_copies_and_through_a_zero_based_region) {
  const TwoHosts net;
  ibv_alloc_dm_attr attr{.length = 64, .log_align_req = 3};
  ibv_dm* dm = must(ibv_alloc_dm(net.b.context, &attr));
  const unsigned access = kFullAccess | IBV_ACCESS_ZERO_BASED;
  ibv_mr* mr = must(ibv_reg_dm_mr(net.b.pd, dm, 16, 32, access));
  uint64_t word = 41;
  must(ibv_memcpy_to_dm(dm, 24, &word, 8));
  CHECK_EQ(reach(net, IBV_WR_ATOMIC_FETCH_AND_ADD, {8, mr->rkey}), IBV_WC_SUCCESS);
  must(ibv_memcpy_from_dm(&word, dm, 24, 8));
  CHECK(word == 42);
  CHECK(net.a.buffer.word(0) == 41);
  CHECK_EQ(reach(net, IBV_WR_RDMA_READ, {32, mr->rkey}), IBV_WC_REM_ACCESS_ERR);

  refused(ibv_memcpy_to_dm(dm, 2, &word, 4), EINVAL, "multiples of 4");
  refused(ibv_memcpy_from_dm(&word, dm, 60, 8), EFAULT, "outside");
  refused(ibv_reg_dm_mr(net.b.pd, dm, 0, 64, kFullAccess), EINVAL, "zero-based");
  refused(ibv_reg_dm_mr(net.b.pd, dm, 4, 64, access), EINVAL, "outside");
  must(uroce_dereg_mr(must(ibv_reg_dm_mr(net.b.pd, dm, 0, 0, access))));
  refused(ibv_free_dm(dm), EBUSY, "regions");
  CHECK_EQ(use_of(net.b.context).dm_size, 64);
  must(uroce_dereg_mr(mr));
  must(ibv_free_dm(dm));
  CHECK_EQ(use_of(net.b.context).dm_size, 0);
}

}  // namespace
}  // namespace uroce::test
