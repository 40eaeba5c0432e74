// Copying to or from memory that another thread is using.
//
// memcpy() may move a word in two parts, write a byte twice, or go backwards. This copy moves each
// byte once, from the lowest address up, in pieces that are naturally aligned in the shared memory.
// So no aligned word is split between two accesses. The accesses are volatile, which keeps the
// compiler from merging or reordering them, and from calling memcpy(), where sanitizers would
// report them.
#pragma once

#include "roce/base/bytes.h"
#include "roce/base/guarded.h"

namespace uroce::wire::kernel {

#if defined(__AVX512BW__)
constexpr size_t kWidestAccess = 64;
#elif defined(__AVX2__)
constexpr size_t kWidestAccess = 32;
#else
constexpr size_t kWidestAccess = 16;
#endif

/// What one load or store moves.
template <size_t kSize>
struct Register {
  using Type [[gnu::vector_size(kSize)]] = long long;
};
// clang-format off
template <> struct Register<1> { using Type = uint8_t; };
template <> struct Register<2> { using Type = uint16_t; };
template <> struct Register<4> { using Type = uint32_t; };
template <> struct Register<8> { using Type = uint64_t; };
// clang-format on

template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};

template <class T>
UROCE_INLINE T load_once(const uint8_t* from) {
  return reinterpret_cast<const volatile Unaligned<T>*>(from)->value;
}

template <class T>
UROCE_INLINE void store_once(uint8_t* to, T value) {  // NOLINT(*-non-const-parameter)
  reinterpret_cast<volatile Unaligned<T>*>(to)->value = value;
}

/// A copy in progress.
struct WordCopy {
  /// Which side another thread may be using.
  enum class Shared : bool { source, target };

  uint8_t* to;
  const uint8_t* from;
  size_t size;

  template <Shared kShared>
  UROCE_INLINE void run() {
    constexpr size_t kStep = 4 * kWidestAccess;
    if (address<kShared>() % kWidestAccess != 0) [[unlikely]] {
      align<kShared, kWidestAccess>();
    }
    for (; size >= kStep; size -= kStep) move<kStep>();
    finish<kStep / 2>();
  }

  /// Copies pieces of growing size, until the shared side is aligned or too little is left.
  template <Shared kShared, size_t kAlignment, size_t kPiece = 1>
  UROCE_INLINE void align() {
    if ((address<kShared>() & kPiece) != 0) {
      if (size < kPiece) return;
      move<kPiece>();
      size -= kPiece;
    }
    if constexpr (2 * kPiece < kAlignment) align<kShared, kAlignment, 2 * kPiece>();
  }

  /// Copies the rest, which is less than twice kPiece, in pieces of falling size.
  template <size_t kPiece>
  UROCE_INLINE void finish() {
    if ((size & kPiece) != 0) {
      move<kPiece>();
      if (size % kPiece == 0) return;
    }
    if constexpr (kPiece > 1) finish<kPiece / 2>();
  }

 private:
  template <Shared kShared>
  [[nodiscard]] UROCE_INLINE uintptr_t address() const {
    return reinterpret_cast<uintptr_t>(kShared == Shared::source ? from : to);
  }

  /// All loads come first, so that none waits for a store whose address looks the same.
  template <size_t kSize>
  UROCE_INLINE void move() {
    constexpr size_t kAccess = kSize < kWidestAccess ? kSize : kWidestAccess;
    using Value = typename Register<kAccess>::Type;
    std::array<Value, kSize / kAccess> values;
#pragma GCC unroll 4
    for (size_t i = 0; i < kSize / kAccess; ++i) values[i] = load_once<Value>(from + i * kAccess);
#pragma GCC unroll 4
    for (size_t i = 0; i < kSize / kAccess; ++i) store_once(to + i * kAccess, values[i]);
    to += kSize;
    from += kSize;
  }
};

}  // namespace uroce::wire::kernel
