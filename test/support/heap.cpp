#include "test/support/heap.h"

#include <malloc.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace uroce::test::heap {
namespace {

constexpr std::align_val_t kUsual{alignof(std::max_align_t)};

std::atomic<int64_t> bytes_in_use = 0;
thread_local int64_t allocation_count = 0;
thread_local bool (*failure)() = nullptr;

int64_t cost_of(void* block) {
  return static_cast<int64_t>(malloc_usable_size(block) + sizeof(size_t));
}

void* try_to_allocate(size_t size, std::align_val_t alignment = kUsual) {
  ++allocation_count;
  void* block = nullptr;
  if (failure != nullptr && failure()) return nullptr;
  if (posix_memalign(&block, static_cast<size_t>(alignment), size) != 0) return nullptr;
  bytes_in_use += cost_of(block);
  return block;
}

void* allocate(size_t size, std::align_val_t alignment = kUsual) {
  if (void* block = try_to_allocate(size, alignment)) return block;
  throw std::bad_alloc();
}

[[gnu::noinline]] void release(void* block) {
  if (block != nullptr) bytes_in_use -= cost_of(block);
  std::free(block);
}

}  // namespace

int64_t bytes() { return bytes_in_use; }

int64_t allocations() { return allocation_count; }

void set_failure(bool (*should_fail)()) { failure = should_fail; }

}  // namespace uroce::test::heap

using namespace uroce::test::heap;
using std::align_val_t;
using std::nothrow_t;

// Every form, as a sanitizer would supply its own for the others.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t size) { return allocate(size); }
void* operator new[](size_t size) { return allocate(size); }
void* operator new(size_t size, align_val_t to) { return allocate(size, to); }
void* operator new[](size_t size, align_val_t to) { return allocate(size, to); }
void* operator new(size_t size, const nothrow_t&) noexcept { return try_to_allocate(size); }
void* operator new[](size_t size, const nothrow_t&) noexcept { return try_to_allocate(size); }
void* operator new(size_t size, align_val_t to, const nothrow_t&) noexcept {
  return try_to_allocate(size, to);
}
void operator delete(void* block) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete(void* block, size_t) noexcept { release(block); }
void operator delete[](void* block, size_t) noexcept { release(block); }
void operator delete(void* block, align_val_t) noexcept { release(block); }
void operator delete[](void* block, align_val_t) noexcept { release(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { release(block); }
void operator delete[](void* block, size_t, align_val_t) noexcept { release(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
