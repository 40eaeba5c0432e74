#include "test/stress/shortage.h"

#include <dlfcn.h>
#include <rte_malloc.h>
#include <rte_memzone.h>

#include "pmd/ethdev/dpdk.h"
#include "test/support/descriptors.h"
#include "test/support/heap.h"

namespace uroce::test {
namespace {

int64_t successes_left = 0;
thread_local bool dpdk_is_short = false;

bool runs_out() { return successes_left-- <= 0; }

template <class Result, class... Arguments>
Result unless_short(const char* name, Arguments... arguments) {
  if (dpdk_is_short && runs_out()) {
    rte_errno = ENOMEM;
    return nullptr;
  }
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

Shortage::Shortage(Resource resource, int64_t successes) : resource_(resource) {
  successes_left = successes;
  getrlimit(RLIMIT_NOFILE, &usual_limit_);
  if (resource != Resource::descriptors) return;
  rlimit lower{0, usual_limit_.rlim_max};
  while (successes > 0) successes -= is_open(static_cast<int>(lower.rlim_cur++)) ? 0 : 1;
  setrlimit(RLIMIT_NOFILE, &lower);
}

void Shortage::arm() const {
  if (is_over_) return;
  if (resource_ == Resource::heap) heap::set_failure(runs_out);
  dpdk_is_short = resource_ == Resource::dpdk_memory;
}

void Shortage::disarm() {
  heap::set_failure(nullptr);
  dpdk_is_short = false;
  is_over_ = successes_left < 0;
}

void Shortage::relieve() { setrlimit(RLIMIT_NOFILE, &usual_limit_); }

bool Shortage::has_struck() const { return is_over_ || resource_ == Resource::descriptors; }

int Shortage::error() const { return resource_ == Resource::descriptors ? EMFILE : ENOMEM; }

int64_t dpdk_bytes_in_use() {
  rte_malloc_socket_stats stats{};
  rte_malloc_get_socket_stats(0, &stats);
  return static_cast<int64_t>(stats.heap_allocsz_bytes);
}

}  // namespace uroce::test

// DPDK's other libraries, and its drivers, find these before the EAL's own.
using uroce::test::unless_short;

void* rte_zmalloc(const char* type, size_t size, unsigned align) {
  return unless_short<void*>(__func__, type, size, align);
}

void* rte_zmalloc_socket(const char* type, size_t size, unsigned align, int socket) {
  return unless_short<void*>(__func__, type, size, align, socket);
}

const rte_memzone* rte_memzone_reserve(const char* name, size_t len, int socket_id,
                                       unsigned flags) {
  return unless_short<const rte_memzone*>(__func__, name, len, socket_id, flags);
}

const rte_memzone* rte_memzone_reserve_aligned(const char* name, size_t len, int socket_id,
                                               unsigned flags, unsigned align) {
  return unless_short<const rte_memzone*>(__func__, name, len, socket_id, flags, align);
}
