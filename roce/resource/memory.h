// The only way to registered memory. The program may have unmapped it, so every access can fail.
#pragma once

#include <atomic>

#include "roce/base/bytes.h"
#include "roce/wire/icrc.h"

namespace uroce::roce::memory {

/// From now on accesses prepare for a fault. Until then they spare the few nanoseconds.
void expect_faults();

/// For a SIGSEGV or SIGBUS handler: if this thread is in one of the calls below, makes that call
/// fail and does not return.
void abandon_access();

namespace detail {

inline std::atomic<bool> faults_expected = false;

bool run_guarded(void (*access)(void*), void* argument);

/// Nothing inside `access` may have a destructor.
template <class Access>
bool guarded(Access access) {
  if (faults_expected.load(std::memory_order_relaxed)) {
    // A copy, so that the other branch can keep its operands in registers.
    Access copy = access;
    return run_guarded([](void* argument) { (*static_cast<Access*>(argument))(); }, &copy);
  }
  access();
  return true;
}

inline std::atomic_ref<uint64_t> word_at(uint8_t* address) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(address));
}

}  // namespace detail

/// Either side may be the registered one. `from` is not empty.
[[nodiscard]] inline bool copy(uint8_t* to, Bytes from) {
  return detail::guarded([=] { std::memcpy(to, from.data(), from.size()); });
}

/// As copy(), but the last byte becomes visible last, since programs spin on it.
[[nodiscard]] inline bool place(uint8_t* to, Bytes from) {
  return detail::guarded([=] {
    const size_t last = from.size() - 1;
    std::memcpy(to, from.data(), last);
    std::atomic_ref(to[last]).store(from[last], std::memory_order_release);
  });
}

[[nodiscard]] inline bool copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  return detail::guarded([=] { wire::copy_and_seal(packet, header_size, payload); });
}

[[nodiscard]] inline bool copy_and_seal_all(std::span<const wire::Unsealed> packets) {
  return detail::guarded([=] { wire::copy_and_seal_all(packets); });
}

// These take an 8-aligned word, and hold against the CPU's own atomics in any thread or process.

[[nodiscard]] inline bool fetch_add(uint8_t* word, uint64_t addend, uint64_t& original) {
  return detail::guarded([&] { original = detail::word_at(word).fetch_add(addend); });
}

[[nodiscard]] inline bool compare_swap(uint8_t* word, uint64_t compare, uint64_t swap,
                                       uint64_t& original) {
  original = compare;
  return detail::guarded([&] { detail::word_at(word).compare_exchange_strong(original, swap); });
}

[[nodiscard]] inline bool write_atomically(uint8_t* word, uint64_t value) {
  return detail::guarded([=] { detail::word_at(word).store(value); });
}

/// Returns once all that this thread has placed is visible to every other.
inline void make_visible() {
  static std::atomic<uint32_t> barrier;
  barrier.fetch_add(1);
}

}  // namespace uroce::roce::memory
