// The only way to registered memory. The program may have unmapped it, so every access can fail,
// and may be using it meanwhile, so no access splits an aligned word of 2, 4 or 8 bytes.
#pragma once

#include <atomic>

#include "roce/base/bytes.h"
#include "roce/wire/icrc.h"

namespace uroce::roce::memory {

/// Copies out of registered memory. `from` may be empty.
[[nodiscard]] inline bool copy(uint8_t* to, Bytes from) {
  return wire::active_kernel.copy(to, from);
}

/// Whether place() makes every word visible after those before it, and not only the last.
#if defined(__x86_64__)
inline constexpr bool kPlacesInOrder = true;
#else
inline constexpr bool kPlacesInOrder = false;
#endif

/// Copies into registered memory, writing each byte once. Whoever sees the last word sees all that
/// this thread placed before it, since programs spin on that word. `from` may be empty.
[[nodiscard]] inline bool place(uint8_t* to, Bytes from) {
  return wire::active_kernel.place(to, from);
}

/// As wire::copy_and_seal(). It reads each payload byte once and none beside them, so the ICRC fits
/// the copy even if another thread is writing there.
[[nodiscard]] inline bool copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  return wire::active_kernel.copy_and_seal(packet, header_size, payload);
}

/// Stops at the first payload that faults.
[[nodiscard]] inline bool copy_and_seal_all(const wire::Unsealed* first,
                                            const wire::Unsealed* end) {
  return wire::active_kernel.copy_and_seal_all(first, end);
}

// These take an 8-aligned word, and hold against the CPU's own atomics in any thread or process.

[[nodiscard]] inline bool fetch_add(uint8_t* word, uint64_t addend, uint64_t& original) {
  return wire::active_kernel.fetch_add(word, addend, original);
}

[[nodiscard]] inline bool compare_swap(uint8_t* word, uint64_t compare, uint64_t swap,
                                       uint64_t& original) {
  return wire::active_kernel.compare_swap(word, compare, swap, original);
}

[[nodiscard]] inline bool write_atomically(uint8_t* word, uint64_t value) {
  return place(word, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
}

/// Returns once all that this thread has placed is visible to every other. ThreadSanitizer lacks
/// fences, so x86 uses a locked instruction, which is one.
inline void make_visible() {
#if defined(__x86_64__)
  static std::atomic<uint32_t> barrier;
  barrier.fetch_add(1);
#else
  asm volatile("dmb ish" ::: "memory");
#endif
}

}  // namespace uroce::roce::memory
