// Memory that goes away under an ordinary region.
#include "lib/verbs/unmapping.h"

#include <sys/mman.h>

#include <csetjmp>
#include <csignal>
#include <future>

#include "lib/device/device.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr size_t kPage = Pages::kSize;

ibv_wc_status write_word(const TwoHosts& net, const void* to, uint32_t key) {
  net.a.buffer.set_word(0, 1);
  return outcome(
      net.a, net.b,
      {0, IBV_WR_RDMA_WRITE, {net.a.buffer.sge(0, 8)}, {reinterpret_cast<uintptr_t>(to), key}});
}

/// Runs each kind of request with its remote, and then its local, buffer in `region`.
void check_every_access_fails(const TwoHosts& net, const ibv_mr* region, size_t offset) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                     IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    const bool is_atomic = opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ;
    for (const uint32_t size : {8U, is_atomic ? 8U : 5000U}) {
      const Note note("opcode ", opcode, ", ", size, " bytes");
      CHECK_EQ(outcome(net.a, net.b,
                       {0, opcode, {net.a.buffer.sge(0, size)}, remote_of(region, offset)}),
               IBV_WC_REM_ACCESS_ERR);
      CHECK_EQ(
          outcome(net.b, net.a, {0, opcode, {sge_of(region, offset, size)}, net.a.buffer.remote()}),
          IBV_WC_LOC_PROT_ERR);
    }
  }
}

TEST(a_fault_under_any_region_is_an_error_completion) {
  const Pages pages(kPage);
  const TwoHosts net;
  const ibv_mr* region = must(uroce_reg_mr(net.b.pd, pages.data(), kPage, kFullAccess));
  pages.protect(0, PROT_NONE);
  check_every_access_fails(net, region, 0);
}

TEST(a_fault_is_caught_in_a_thread_that_started_with_every_signal_blocked) {
  const Pages pages(kPage);
  const TwoHosts net;
  const ibv_mr* region = must(uroce_reg_mr(net.b.pd, pages.data(), kPage, kFullAccess));
  pages.protect(0, PROT_NONE);
  std::async(std::launch::async, [&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    check_every_access_fails(net, region, 0);
  }).get();
}

sigjmp_buf after_own_fault;
struct sigaction displaced_by_chaining;
int chained_faults = 0;

TEST(registering_puts_the_fault_handler_before_the_programs_again) {
  const Pages pages(kPage);
  const TwoHosts net;
  const ibv_mr* region = must(uroce_reg_mr(net.b.pd, pages.data(), kPage, kFullAccess));
  pages.protect(0, PROT_NONE);

  struct sigaction action{};
  struct sigaction first{};
  action.sa_handler = [](int) { siglongjmp(after_own_fault, 1); };
  sigaction(SIGSEGV, &action, &first);
  net.b.add_buffer(8);
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
    ++chained_faults;
    displaced_by_chaining.sa_sigaction(signal, info, context);
  };
  sigaction(SIGSEGV, &action, &displaced_by_chaining);
  net.b.add_buffer(8);

  const ibv_wc_status status = write_word(net, pages.data(), region->rkey);
  if (sigsetjmp(after_own_fault, 1) == 0) *static_cast<volatile uint8_t*>(pages.data()) = 1;
  sigaction(SIGSEGV, &first, nullptr);
  CHECK_EQ(status, IBV_WC_REM_ACCESS_ERR);
  CHECK_EQ(chained_faults, 1);
}

TEST(no_access_reaches_a_hole_and_the_rest_of_the_region_works) {
  const Pages pages(3 * kPage);
  const TwoHosts net;
  ibv_mr* region = must(uroce_reg_mr(net.b.pd, pages.data(), 3 * kPage, kFullAccess));
  lib::Unmapping(pages.data() + kPage, kPage).wait_for_engines();
  check_every_access_fails(net, region, kPage);
  CHECK_EQ(write_word(net, pages.data() + kPage - 4, region->rkey), IBV_WC_REM_ACCESS_ERR);
  CHECK_EQ(write_word(net, pages.data() + 3 * kPage - 4, region->rkey), IBV_WC_REM_ACCESS_ERR);
  CHECK_EQ(std::count(pages.data(), pages.data() + 3 * kPage, 0), 3 * kPage);
  CHECK_EQ(write_word(net, pages.data() + kPage - 8, region->rkey), IBV_WC_SUCCESS);
  CHECK_EQ(write_word(net, pages.data() + 2 * kPage, region->rkey), IBV_WC_SUCCESS);

  must(
      uroce_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, pages.data(), 3 * kPage, 0));
  CHECK_EQ(write_word(net, pages.data() + kPage, region->rkey), IBV_WC_SUCCESS);
}

/// Calls `take_away` in mid-message, with the region of either end. The message must stop for a
/// fault if `is_fault`, and otherwise for its key.
void check_message_stops(bool is_fault, const std::function<void(ibv_mr*)>& take_away) {
  constexpr uint32_t kSize = 1 << 20;
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const bool local : {true, false}) {
      const Note note("opcode ", opcode, local ? ", local" : ", remote");
      const Pages here(kSize);
      const Pages there(kSize);
      Connection c;
      ibv_mr* own = must(uroce_reg_mr(c.a.pd, here.data(), kSize, kFullAccess));
      ibv_mr* peers = must(uroce_reg_mr(c.b.pd, there.data(), kSize, kFullAccess));
      c.receive(1, {sge_of(peers, 0, kSize)});
      c.send({2, opcode, {sge_of(own, 0, kSize)}, remote_of(peers)});
      c.world.run_for(20us);
      take_away(local ? own : peers);
      const ibv_wc_status remote =
          opcode == IBV_WR_SEND ? IBV_WC_REM_OP_ERR : IBV_WC_REM_ACCESS_ERR;
      const ibv_wc wc = c.a.expect(2, local ? IBV_WC_LOC_PROT_ERR : remote);
      const Cause local_cause = is_fault ? Cause::local_fault : Cause::local_key;
      if (local) CHECK_EQ(wc.vendor_err, static_cast<uint32_t>(local_cause));
      if (!is_fault)
        CHECK(status_of(c.to).vendor_err != static_cast<uint32_t>(Cause::remote_fault));
    }
  }
}

TEST(a_hole_stops_a_message_that_has_begun) {
  check_message_stops(/*is_fault=*/true,
                      [](ibv_mr* mr) { lib::Unmapping(mr->addr, mr->length).wait_for_engines(); });
}

TEST(deregistering_in_mid_message_ends_all_access_to_either_end) {
  check_message_stops(/*is_fault=*/false, [](ibv_mr* mr) {
    const ibv_mr gone = *mr;
    must(uroce_dereg_mr(mr));
    CHECK_EQ(mprotect(gone.addr, gone.length, PROT_NONE), 0);
  });
}

TEST(a_window_has_the_holes_of_its_region) {
  const Pages pages(2 * kPage);
  const Connection c;
  ibv_mr* region = must(uroce_reg_mr(c.b.pd, pages.data(), 2 * kPage, kFullAccess));
  ibv_mw* window = must(ibv_alloc_mw(c.b.pd, IBV_MW_TYPE_1));
  ibv_mw_bind bind{1,
                   IBV_SEND_SIGNALED,
                   {region, remote_of(region).address, 2 * kPage, IBV_ACCESS_REMOTE_WRITE}};
  must(ibv_bind_mw(c.to, window, &bind));
  c.b.expect(1);
  lib::Unmapping(pages.data(), kPage).wait_for_engines();
  CHECK_EQ(write_word(c, pages.data(), window->rkey), IBV_WC_REM_ACCESS_ERR);
  CHECK_EQ(write_word(c, pages.data() + kPage, window->rkey), IBV_WC_SUCCESS);
}

TEST(an_unmapping_finds_each_region_over_it_but_those_on_demand) {
  constexpr size_t kPages = 32;
  const Pages pages(kPages * kPage);
  const TwoHosts net;
  Random random(1);
  std::vector<const ibv_mr*> regions;
  for (int i = 0; i < 60; ++i) {
    const size_t length = size_t{8} << random.below(18);
    const size_t start = random.below(kPages * kPage - length) / 8 * 8;
    regions.push_back(must(uroce_reg_mr(net.b.pd, pages.data() + start, length, kFullAccess)));
  }
  const ibv_mr* on_demand = must(
      uroce_reg_mr(net.b.pd, pages.data(), kPages * kPage, kFullAccess | IBV_ACCESS_ON_DEMAND));
  for (size_t page = 0; page < kPages; ++page) {
    const lib::Unmapping unmapping(pages.data() + page * kPage, kPage);
    if (page % 2 == 1) unmapping.cancel();
  }
  for (const ibv_mr* region : regions) {
    for (const size_t offset : {size_t{0}, region->length - 8}) {
      const uint8_t* word = static_cast<uint8_t*>(region->addr) + offset;
      const bool is_mapped = (word - pages.data()) / kPage % 2 == 1;
      CHECK_EQ(write_word(net, word, region->rkey),
               is_mapped ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
    }
  }
  CHECK_EQ(write_word(net, pages.data(), on_demand->rkey), IBV_WC_SUCCESS);
}

// As when a verb frees memory, and the allocator gives a region's pages back to the kernel.
TEST(the_thread_that_holds_the_device_may_unmap) {
  const Pages pages(kPage);
  const TwoHosts net;
  const ibv_mr* region = must(uroce_reg_mr(net.b.pd, pages.data(), kPage, kFullAccess));
  {
    const auto owner = lib::Device::of(net.b.context).lock();
    lib::Unmapping(pages.data(), kPage).wait_for_engines();
  }
  CHECK_EQ(write_word(net, pages.data(), region->rkey), IBV_WC_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace uroce::test
