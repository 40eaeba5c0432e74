// The functions of libc that unmap or replace pages, which a region may still cover.
//
// Allocators call these while they hold their locks. UCX and Open MPI patch libc's own, which ours
// go on to call: loader.cpp sees to it that they find those.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>

#include "lib/dropin/interpose.h"
#include "lib/verbs/unmapping.h"

namespace uroce::dropin {
namespace {

using lib::Unmapping;

/// Runs `call`, which takes the pages of the range away unless it returns `failure`.
template <class Result, class Call>
Result unmapping(void* address, size_t length, Result failure, Call call) {
  const Unmapping loss(address, length);
  loss.wait_for_engines();
  const Result result = call();
  if (result == failure) loss.cancel();
  return result;
}

/// The kernel has found the range free. So a region over it lost its pages unseen, as by free().
void* newly_mapped(void* address, size_t length) {
  if (address != MAP_FAILED) Unmapping(address, length);
  return address;
}

using Mremap = void* (*)(void*, size_t, size_t, int, ...);

void* resize_in_place(Mremap system, void* address, size_t length, size_t new_length) {
  const size_t page = getpagesize();
  const size_t kept = (std::min(length, new_length) + page - 1) / page * page;
  void* const tail = static_cast<char*>(address) + kept;
  void* const result = unmapping(tail, length - std::min(length, kept), MAP_FAILED,
                                 [&] { return system(address, length, new_length, 0); });
  if (result != MAP_FAILED && new_length > kept) newly_mapped(tail, new_length - kept);
  return result;
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

UROCE_STAND_IN(int, munmap, void* address, size_t length) {
  return unmapping(address, length, -1, [&] { return UROCE_HIDDEN(munmap)(address, length); });
}

UROCE_STAND_IN(void*, mmap, void* address, size_t length, int rights, int flags, int fd,
               off_t offset) {
  const auto map = [&] { return UROCE_HIDDEN(mmap)(address, length, rights, flags, fd, offset); };
  const bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
  return replaces ? unmapping(address, length, MAP_FAILED, map) : newly_mapped(map(), length);
}

UROCE_STAND_IN(void*, mmap64, void* address, size_t length, int rights, int flags, int fd,
               off_t offset) {
  return stand_in_mmap(address, length, rights, flags, fd, offset);
}

// NOLINTNEXTLINE(cert-dcl50-cpp): libc's signature
UROCE_STAND_IN(void*, mremap, void* address, size_t length, size_t new_length, int flags, ...) {
  // Only the kernel knows whether pages that may move will. If they need not, their regions must
  // not fail even for a moment, so that is tried first.
  if (flags == 0 || (flags == MREMAP_MAYMOVE && length != 0)) {
    const int earlier_errno = errno;
    void* const result = resize_in_place(UROCE_HIDDEN(mremap), address, length, new_length);
    if (result != MAP_FAILED || flags == 0) return result;
    errno = earlier_errno;
  }
  va_list rest;
  va_start(rest, flags);
  void* const target =
      (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  const auto move = [&] {
    return unmapping(address, length, MAP_FAILED, [&] {
      return UROCE_HIDDEN(mremap)(address, length, new_length, flags, target);
    });
  };
  return (flags & MREMAP_FIXED) != 0 ? unmapping(target, new_length, MAP_FAILED, move)
                                     : newly_mapped(move(), new_length);
}
