// The calls of uroce/embed.h that need DPDK's headers.
#include <uroce/embed.h>
#include <uroce/verbs.h>

#include "lib/device/context.h"
#include "lib/ethdev/presence.h"
#include "pmd/ethdev/rx_filter.h"

namespace uroce::lib {
namespace {

/// From a pool's lowest address to its highest.
struct AddressRange {
  uintptr_t start = UINTPTR_MAX;
  uintptr_t end = 0;
  size_t owned = 0;
};

AddressRange range_of(rte_mempool& pool) {
  AddressRange range;
  const auto add = [](rte_mempool*, void* so_far, rte_mempool_memhdr* chunk, unsigned) {
    auto& all = *static_cast<AddressRange*>(so_far);
    const auto start = reinterpret_cast<uintptr_t>(chunk->addr);
    all = {std::min(all.start, start), std::max(all.end, start + chunk->len),
           all.owned + chunk->len};
  };
  if (rte_mempool_mem_iter(&pool, add, &range) == 0) refuse(EINVAL, "the pool has no memory yet");
  return range;
}

void check_holds_its_data(rte_mempool& pool) {
  if (pool.private_data_size < sizeof(rte_pktmbuf_pool_private)) {
    refuse(EINVAL, "the pool is not an mbuf pool");
  }
  if ((rte_pktmbuf_priv_flags(&pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF) != 0) {
    refuse(EINVAL, "the pool's data is in external memory: register that with uroce_reg_mr()");
  }
}

/// Other memory lies between the pieces of a scattered pool, and some of it may not be mapped.
int access_across_gaps(int access) {
  constexpr int kRemote = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                          IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND |
                          int{UROCE_ACCESS_FLUSH_GLOBAL};
  if ((access & kRemote) != 0) {
    refuse(EINVAL, "the pool is not contiguous, so one MR would expose other memory to peers: ",
           "register each piece that rte_mempool_mem_iter() gives");
  }
  return access | IBV_ACCESS_ON_DEMAND;
}

}  // namespace
}  // namespace uroce::lib

using namespace uroce;
using namespace uroce::lib;

int uroce_filter_burst(ibv_context* context, unsigned int engine, rte_mbuf** mbufs,
                       uint16_t count) {
  const auto* found = DpdkPresence::engine_of(Context::of(context).device(), engine);
  if (found == nullptr || found->rx_filter == nullptr) [[unlikely]] {
    return -report_error(EINVAL,
                         "there is no such engine, or the device was opened without `pools`");
  }
  return static_cast<int>(found->rx_filter->filter({mbufs, count}));
}

int uroce_collect_burst(ibv_context* context, unsigned int engine, rte_mbuf** mbufs,
                        uint16_t room) {
  const auto* found = DpdkPresence::engine_of(Context::of(context).device(), engine);
  if (found == nullptr || found->tx_ring == nullptr) [[unlikely]] {
    return -report_error(
        EINVAL,
        "there is no such engine, or the device was opened without `pools` or with `tx_queues`");
  }
  return static_cast<int>(found->tx_ring->take(mbufs, room));
}

int uroce_engine_service(ibv_context* context, unsigned int engine, uint32_t* service_id) {
  return errno_of([&] {
    Device& device = Device::of(&required(context, "context"));
    uint32_t& id = required(service_id, "service_id");
    if (!device.needs_locks()) refuse(EINVAL, "a single-threaded device cannot have a service");
    auto* found = DpdkPresence::engine_of(device, engine);
    if (found == nullptr) refuse(EINVAL, "the device has no engine ", engine, " on a DPDK port");
    const auto owner = device.lock();
    if (found->service == nullptr)
      found->service = &EngineService::acquire(device, *device.engines()[engine]);
    id = found->service->id();
  });
}

ibv_mr* uroce_reg_mbuf_pool(ibv_pd* pd, rte_mempool* pool, int access) {
  AddressRange range;
  const int error = errno_of([&] {
    required(pd, "pd");
    check_holds_its_data(required(pool, "pool"));
    range = range_of(*pool);
    if (range.owned != range.end - range.start) access = access_across_gaps(access);
  });
  if (error != 0) return nullptr;
  return uroce_reg_mr(pd, reinterpret_cast<void*>(range.start), range.end - range.start, access);
}
