#include "pmd/ethdev/plain_stack.h"

#include <algorithm>
#include <atomic>

namespace uroce::pmd {
namespace {

/// The array of objects follows it in memory.
struct PlainStack {
  static PlainStack& of(const rte_mempool* pool) {
    return *static_cast<PlainStack*>(pool->pool_data);
  }
  void** objects() { return reinterpret_cast<void**>(this + 1); }

  /// Telemetry reads it from another thread.
  std::atomic<size_t> size;
};

int create_stack(rte_mempool* pool) {
  pool->pool_data = rte_zmalloc_socket(nullptr, sizeof(PlainStack) + pool->size * sizeof(void*), 0,
                                       pool->socket_id);
  return pool->pool_data == nullptr ? -ENOMEM : 0;
}

void free_stack(rte_mempool* pool) { rte_free(pool->pool_data); }

unsigned count_objects(const rte_mempool* pool) {
  return PlainStack::of(pool).size.load(std::memory_order_relaxed);
}

int push_objects(rte_mempool* pool, void* const* objects, unsigned count) {
  PlainStack& stack = PlainStack::of(pool);
  const size_t size = count_objects(pool);
  if (count > pool->size - size) return -ENOBUFS;
  if (count == 1) {
    stack.objects()[size] = *objects;
  } else {
    std::copy_n(objects, count, stack.objects() + size);
  }
  stack.size.store(size + count, std::memory_order_relaxed);
  return 0;
}

int pop_objects(rte_mempool* pool, void** objects, unsigned count) {
  PlainStack& stack = PlainStack::of(pool);
  const size_t size = count_objects(pool);
  if (count > size) return -ENOBUFS;
  std::reverse_copy(stack.objects() + size - count, stack.objects() + size, objects);
  stack.size.store(size - count, std::memory_order_relaxed);
  return 0;
}

}  // namespace

const char* plain_stack_driver() {
  static constexpr rte_mempool_ops kDriver{.name = "uroce_plain_stack",
                                           .alloc = create_stack,
                                           .free = free_stack,
                                           .enqueue = push_objects,
                                           .dequeue = pop_objects,
                                           .get_count = count_objects};
  static const bool is_registered = rte_eal_has_hugepages() == 0 &&
                                    rte_mempool_ops_table.num_ops < RTE_MEMPOOL_MAX_OPS_IDX &&
                                    rte_mempool_register_ops(&kDriver) >= 0;
  return is_registered ? kDriver.name : nullptr;
}

bool is_plain_stack(const rte_mempool* pool) {
  return rte_mempool_get_ops(pool->ops_index)->alloc == create_stack;
}

}  // namespace uroce::pmd
