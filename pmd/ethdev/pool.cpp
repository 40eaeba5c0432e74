#include "pmd/ethdev/pool.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "pmd/ethdev/plain_stack.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

struct Lease {
  rte_mempool* pool;
  uint16_t port_id;
  bool is_ring;
};

struct Pools {
  std::mutex mutex;
  std::vector<Lease> leased;
  std::vector<rte_mempool*> retired;
  uint32_t made = 0;
};

Pools& all_pools() {
  // Never destroyed, as a program may close its devices from an exit handler.
  static auto* pools = new Pools;
  return *pools;
}

uint32_t data_room_of(const Plan& plan) { return plan.buffer_size + RTE_PKTMBUF_HEADROOM; }

// Returns null with rte_errno set.
rte_mempool* try_to_create(const std::string& name, const Plan& plan, int socket) {
  rte_mempool* pool = rte_mempool_create_empty(
      name.c_str(), plan.pool_size, sizeof(rte_mbuf) + data_room_of(plan), plan.cache_size,
      sizeof(rte_pktmbuf_pool_private), socket, plan.pool_flags);
  if (pool == nullptr) return nullptr;
  // A stack reuses the mbufs that are still in the CPU's cache, even on a thread that has no
  // mempool cache. The stack driver may not be loaded, and some platforms need their own mempool
  // driver.
  const char* usual = rte_mbuf_best_mempool_ops();
  int result = -ENOTSUP;
  if (std::string_view(usual) == "ring_mp_mc") {
    const char* plain = plan.pool_is_private ? plain_stack_driver() : nullptr;
    result = rte_mempool_set_ops_byname(pool, plain != nullptr ? plain : "stack", nullptr);
  }
  if (result != 0) result = rte_mempool_set_ops_byname(pool, usual, nullptr);
  if (result == 0) {
    rte_pktmbuf_pool_init(pool, nullptr);
    result = rte_mempool_populate_default(pool);
  }
  if (result < 0) {
    rte_mempool_free(pool);
    rte_errno = -result;
    return nullptr;
  }
  rte_mempool_obj_iter(pool, rte_pktmbuf_init, nullptr);
  return pool;
}

rte_mempool* create_pool(const Plan& plan, int socket, uint32_t serial) {
  if (data_room_of(plan) > UINT16_MAX) {
    refuse(EINVAL, plan.label, " has buffers of ", plan.buffer_size,
           " bytes, more than an mbuf holds: give its --vdev smaller ones");
  }
  if (rte_mempool* pool = try_to_create(text("uroce_", getpid(), "_", serial), plan, socket))
    return pool;
  const uint64_t megabytes = uint64_t{plan.pool_size} * (data_room_of(plan) + 256) / (1U << 20) + 1;
  refuse(ENOMEM, "cannot make ", plan.pool_size, " mbufs (", megabytes, " MB) for ", plan.label,
         ": ", rte_strerror(rte_errno),
         "; give the EAL more memory (-m), or ask for a smaller pool");
}

rte_mempool* reuse_pool(std::vector<rte_mempool*>& retired, const Plan& plan, int socket) {
  const auto found = std::ranges::find_if(retired, [&](rte_mempool* pool) {
    return plan.driver.kind == Driver::ring && !is_plain_stack(pool) && pool->socket_id == socket &&
           pool->size == plan.pool_size && rte_pktmbuf_data_room_size(pool) == data_room_of(plan) &&
           rte_mempool_in_use_count(pool) <= pool->size / 4;
  });
  if (found == retired.end()) return nullptr;
  rte_mempool* pool = *found;
  retired.erase(found);
  return pool;
}

}  // namespace

Pool::Pool(const Plan& plan, size_t queue) {
  Pools& pools = all_pools();
  const std::scoped_lock lock(pools.mutex);
  if (queue == 0 && std::ranges::count(pools.leased, plan.port_id, &Lease::port_id) > 0) {
    refuse(EBUSY, plan.label, " has a uroce device already: close that first");
  }
  // Reserved first, so that nothing can fail once the pool exists, here or in the destructor.
  pools.leased.reserve(pools.leased.size() + 1);
  pools.retired.reserve(pools.retired.size() + pools.leased.size() + 1);
  pool_ = reuse_pool(pools.retired, plan, plan.sockets[queue]);
  if (pool_ == nullptr) pool_ = create_pool(plan, plan.sockets[queue], pools.made++);
  pools.leased.push_back({pool_, plan.port_id, plan.driver.kind == Driver::ring});
}

Pool::~Pool() {
  Pools& pools = all_pools();
  const std::scoped_lock lock(pools.mutex);
  std::erase_if(pools.leased, [this](const Lease& lease) { return lease.pool == pool_; });
  pools.retired.push_back(pool_);
  // While a ring port is open, its thread may be returning a retired pool's last mbuf. The pool
  // counts as full a moment before that call ends, so it cannot be freed yet.
  if (std::ranges::any_of(pools.leased, &Lease::is_ring)) return;
  std::erase_if(pools.retired, [](rte_mempool* pool) {
    if (rte_mempool_full(pool) == 0) return false;
    rte_mempool_free(pool);
    return true;
  });
}

}  // namespace uroce::pmd
