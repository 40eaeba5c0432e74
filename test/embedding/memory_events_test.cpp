// DPDK's own free events. Only huge pages raise them, so this test raises one in DPDK's place.
#include <rte_memory.h>

#include "test/embedding/rig.h"

namespace {
rte_mem_event_callback_t memory_event_callback = nullptr;
}  // namespace

int rte_mem_event_callback_register(const char* /*name*/, rte_mem_event_callback_t clb,
                                    void* /*arg*/) {
  memory_event_callback = clb;
  return 0;
}

namespace uroce::test {
namespace {

TEST(a_key_does_not_reach_pages_that_dpdk_has_given_back) {
  constexpr size_t kHugePage = 2 << 20;
  const std::unique_ptr<void, decltype(&std::free)> page(std::aligned_alloc(kHugePage, kHugePage),
                                                         std::free);
  const Cable cable;
  const Node a({.address = kAddressA, .port_id = cable.ids[0]});
  const Node b({.address = kAddressB, .port_id = cable.ids[1]});
  const ibv_mr* region = must(uroce_reg_mr(b.pd, page.get(), kHugePage, kFullAccess));
  const QpPair qps = connected_pair(a, with_long_timeout(), b, with_long_timeout());
  const auto write = [&] {
    post(qps.a, {.opcode = IBV_WR_RDMA_WRITE,
                 .sges = {a.buffer.sge(0, 8)},
                 .remote = {reinterpret_cast<uintptr_t>(page.get()), region->rkey}});
    ibv_wc wc{};
    until([&] {
      uroce_poll(b.context);
      return ibv_poll_cq(a.cq, 1, &wc) == 1;
    });
    return wc.status;
  };
  memory_event_callback(RTE_MEM_EVENT_ALLOC, page.get(), kHugePage, nullptr);
  CHECK_EQ(write(), IBV_WC_SUCCESS);
  memory_event_callback(RTE_MEM_EVENT_FREE, page.get(), kHugePage, nullptr);
  CHECK_EQ(write(), IBV_WC_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace uroce::test
