// One kernel. meson.build compiles this once for each instruction set, and names the result.
//
// Whatever uses vectors must be inlined or private to this source. Otherwise the linker may hand
// this build's copy to a CPU that cannot run it.
#include "roce/wire/kernel/kernel.h"

#include <algorithm>
#include <atomic>

#if defined(UROCE_KERNEL_ISAL)
#include "roce/wire/kernel/isal.h"
#else
#include "roce/wire/kernel/folding.h"
#endif

namespace uroce::wire::kernel {
namespace {

#if defined(UROCE_KERNEL_ISAL)
using Crc = Isal;
#else
using Crc = Folding<Vector>;
#endif

using enum WordCopy::Shared;
constexpr size_t kWord = sizeof(uint64_t);

// Checking. Each loop over a burst stops at the first long packet, and leaves the rest to a second
// function. The first then calls nothing and keeps its constants in registers.

[[gnu::noinline]] uint32_t icrc(Bytes packet) { return Crc::icrc(packet.data(), packet.size()); }

UROCE_INLINE bool is_intact(const Unchecked& packet) {
  const size_t size = packet.size - kIcrcSize;
  return Crc::icrc(packet.bytes, size) == load<uint32_t>(packet.bytes + size);
}

UROCE_INLINE const Unchecked* after(const Unchecked* packet, size_t stride) {
  return reinterpret_cast<const Unchecked*>(reinterpret_cast<const char*>(packet) + stride);
}

[[gnu::noinline]] const Unchecked* skip_any(const Unchecked* next, const Unchecked* end,
                                            size_t stride) {
  while (next != end && (next->size == 0 || is_intact(*next))) next = after(next, stride);
  return next;
}

const Unchecked* skip_intact(const Unchecked* next, const Unchecked* end, size_t stride) {
  for (; next != end; next = after(next, stride)) {
    if (next->size - kIcrcSize >= kHeadLimit) return skip_any(next, end, stride);
    if (!is_intact(*next)) break;
  }
  return next;
}

// Copying.

// NOLINTNEXTLINE(*-non-const-parameter)
UROCE_GUARDED bool copy(uint8_t* to, Bytes from) {
  WordCopy{to, from.data(), from.size()}.run<source>();
  return completed();
}

// NOLINTNEXTLINE(*-non-const-parameter)
UROCE_GUARDED bool place(uint8_t* to, Bytes from) {
  size_t size = from.size();
#if !defined(__x86_64__)
  // Only x86 makes stores visible in their order. Here the last aligned word waits for the others.
  if (size == 0) return completed();
  const uintptr_t sizes = reinterpret_cast<uintptr_t>(to + size) | std::bit_floor(size) | kWord;
  const size_t last = size_t{1} << std::countr_zero(sizes);
  size -= last;
#endif
  WordCopy{to, from.data(), size}.run<target>();
#if !defined(__x86_64__)
  std::atomic_thread_fence(std::memory_order_release);
  WordCopy{to + size, from.data() + size, last}.finish<kWord>();
#endif
  return completed();
}

// Sealing.

/// Writes the pad's zeros, and returns the size with them.
UROCE_INLINE size_t pad(uint8_t* packet, size_t size) {
  store(packet + size, uint32_t{0});
  return (size + 3) & ~size_t{3};
}

/// Needs headers shorter than kHeadLimit, and a payload that starts at a word.
UROCE_INLINE void seal_in_one_pass(uint8_t* packet, size_t header_size, const uint8_t* payload,
                                   size_t payload_size) {
  const size_t size = pad(packet, header_size + payload_size);
  store(packet + size, Crc::copy_and_icrc(packet, header_size, payload, payload_size, size));
}

UROCE_INLINE bool is_short(size_t header_size, const uint8_t* payload, size_t payload_size) {
  return header_size < kHeadLimit && payload_size < Crc::kLongPayload &&
         reinterpret_cast<uintptr_t>(payload) % kWord == 0;
}

UROCE_GUARDED bool seal_any(uint8_t* packet, uint32_t header_size, Bytes payload) {
  WordCopy rest{packet + header_size, payload.data(), payload.size()};
  if (header_size + kWord > kHeadLimit || rest.size < kWord) [[unlikely]] {
    if (!copy(rest.to, payload)) return false;
    const size_t size = pad(packet, header_size + rest.size);
    store(packet + size, icrc({packet, size}));
  } else {
    // The bytes before the payload's first aligned word join the headers.
    if (reinterpret_cast<uintptr_t>(rest.from) % kWord != 0) rest.align<source, kWord>();
    seal_in_one_pass(packet, rest.to - packet, rest.from, rest.size);
  }
  return completed();
}

UROCE_GUARDED bool copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  if (!is_short(header_size, payload.data(), payload.size())) {
    return seal_any(packet, header_size, payload);
  }
  seal_in_one_pass(packet, header_size, payload.data(), payload.size());
  return completed();
}

UROCE_INLINE void prefetch(const Unsealed& job) {
  constexpr size_t kLine = 64;
  for (size_t at = 0; at < job.payload_size; at += kLine) {
    // A port may hand our buffers to another core, whose cache then owns their lines.
    __builtin_prefetch(job.packet + job.header_size + at, 1);
    // The CPU's own prefetcher stops at the end of each page.
    if (job.payload_size == kMaxPathMtu) __builtin_prefetch(job.payload + at, 0, 2);
  }
}

[[gnu::noinline]] bool seal_from(const Unsealed* job, const Unsealed* end) {
  constexpr size_t kWorthPrefetching = 256;
  for (; job != end; ++job) {
    if (job + 1 != end && job->payload_size >= kWorthPrefetching) prefetch(job[1]);
    if (!copy_and_seal(job->packet, job->header_size, {job->payload, job->payload_size})) {
      return false;
    }
  }
  return true;
}

UROCE_GUARDED bool copy_and_seal_all(const Unsealed* job, const Unsealed* end) {
  for (; job != end; ++job) {
    if (!is_short(job->header_size, job->payload, job->payload_size)) return seal_from(job, end);
    seal_in_one_pass(job->packet, job->header_size, job->payload, job->payload_size);
  }
  return completed();
}

// Atomics. These use the compiler's own, as std::atomic_ref's need not be inlined.

// NOLINTNEXTLINE(*-non-const-parameter)
UROCE_GUARDED bool fetch_add(uint8_t* word, uint64_t addend, uint64_t& original) {
  original = __atomic_fetch_add(reinterpret_cast<uint64_t*>(word), addend, __ATOMIC_SEQ_CST);
  return completed();
}

// NOLINTNEXTLINE(*-non-const-parameter)
UROCE_GUARDED bool compare_swap(uint8_t* word, uint64_t compare, uint64_t swap,
                                uint64_t& original) {
  original = __sync_val_compare_and_swap(reinterpret_cast<uint64_t*>(word), compare, swap);
  return completed();
}

}  // namespace

constexpr Kernel UROCE_KERNEL = {
    .name = UROCE_KERNEL_NAME,
    .icrc = icrc,
    .skip_intact = skip_intact,
    .copy_and_seal = copy_and_seal,
    .copy_and_seal_all = copy_and_seal_all,
    .copy = copy,
    .place = place,
    .fetch_add = fetch_add,
    .compare_swap = compare_swap,
};

}  // namespace uroce::wire::kernel

#if defined(UROCE_KERNEL_ISAL)
constinit uroce::wire::Kernel uroce::wire::active_kernel = kernel::isa_l;
#endif
