// The vectors that can multiply without carries. `Vector` is the widest that this build has.
//
// Each gives a Block type and these operations:
//   load_part(from, size)       1 or more first bytes of a block, the rest being zero. It may read
//                               the 16 bytes before `from`.
//   copy_part(to, from, size)   the same, reading no other bytes, and also writing them
//   multiply(a, b)              in every 128-bit lane, low word times low plus high word times high
//   repeat(lane), add_lanes(block)
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#include "roce/wire/kernel/word_copy.h"

namespace uroce::wire::kernel {

using Lane = Register<16>::Type;

template <class Block>
UROCE_INLINE Block load_block(const void* from) {
  return static_cast<const Unaligned<Block>*>(from)->value;
}

/// For vectors with no masked store: copies the part in pieces, and loads it from the copy.
template <class Vector>
UROCE_INLINE typename Vector::Block copy_in_pieces(uint8_t* to, const uint8_t* from, size_t size) {
  WordCopy{to, from, size}.finish<sizeof(typename Vector::Block) / 2>();
  return Vector::load_part(to, size);
}

/// PCLMULQDQ or PMULL.
struct Vector128 {
  using Block = Lane;
  /// Enough independent sums to hide the latency of a multiplication.
  static constexpr size_t kChains = 8;

#if defined(__x86_64__)
  UROCE_INLINE static Lane multiply_low(Lane a, Lane b) { return _mm_clmulepi64_si128(a, b, 0x00); }
  UROCE_INLINE static Lane multiply_high(Lane a, Lane b) {
    return _mm_clmulepi64_si128(a, b, 0x11);
  }
  UROCE_INLINE static Lane shuffle(Lane bytes, Lane order) {
    return _mm_shuffle_epi8(bytes, order);
  }
#else
  UROCE_INLINE static Lane multiply_low(Lane a, Lane b) { return Lane(vmull_p64(a[0], b[0])); }
  UROCE_INLINE static Lane multiply_high(Lane a, Lane b) {
    return Lane(vmull_high_p64(poly64x2_t(a), poly64x2_t(b)));
  }
  UROCE_INLINE static Lane shuffle(Lane bytes, Lane order) {
    return Lane(vqtbl1q_u8(uint8x16_t(bytes), uint8x16_t(order)));
  }
#endif

  /// There is no masked load, so this takes the block that ends with the part and shifts it down.
  UROCE_INLINE static Block load_part(const uint8_t* from, size_t size) {
    return shuffle(load_block<Lane>(from + size - sizeof(Lane)), load_block<Lane>(&kShifts[size]));
  }
  UROCE_INLINE static Block copy_part(uint8_t* to, const uint8_t* from, size_t size) {
    return copy_in_pieces<Vector128>(to, from, size);
  }
  UROCE_INLINE static Block multiply(Block a, Block b) {
    return multiply_low(a, b) ^ multiply_high(a, b);
  }
  UROCE_INLINE static Block repeat(Lane lane) { return lane; }
  UROCE_INLINE static Lane add_lanes(Block block) { return block; }

 private:
  /// By the size of a part. An index with its top bit set gives a zero.
  [[gnu::visibility("hidden")]] static constexpr auto kShifts = [] {
    std::array<std::array<uint8_t, 16>, 17> shifts{};
    for (size_t size = 0; size <= 16; ++size) {
      for (size_t i = 0; i < 16; ++i) shifts[size][i] = i < size ? 16 - size + i : 0x80;
    }
    return shifts;
  }();
};

#if defined(__VPCLMULQDQ__) && defined(__AVX512BW__)

/// AVX-512's masked loads and stores touch only the bytes that they name.
struct Vector512 {
  using Block = Register<64>::Type;
  static constexpr size_t kChains = 4;

  UROCE_INLINE static Block load_part(const uint8_t* from, size_t size) {
    return _mm512_maskz_loadu_epi8(first(size), from);
  }
  UROCE_INLINE static Block copy_part(uint8_t* to, const uint8_t* from, size_t size) {
    Block block = load_part(from, size);
    // Hides where the value came from, or the compiler might read the payload a second time.
    asm("" : "+v"(block));
    _mm512_mask_storeu_epi8(to, first(size), block);
    return block;
  }
  UROCE_INLINE static Block multiply(Block a, Block b) {
    return _mm512_clmulepi64_epi128(a, b, 0x00) ^ _mm512_clmulepi64_epi128(a, b, 0x11);
  }
  // The unmasked form trips GCC 12's warning about uninitialised values.
  UROCE_INLINE static Block repeat(Lane lane) { return _mm512_maskz_broadcast_i32x4(0xFFFF, lane); }
  UROCE_INLINE static Lane add_lanes(Block block) {
    const auto half = __builtin_shufflevector(block, block, 0, 1, 2, 3) ^
                      __builtin_shufflevector(block, block, 4, 5, 6, 7);
    return __builtin_shufflevector(half, half, 0, 1) ^ __builtin_shufflevector(half, half, 2, 3);
  }

 private:
  UROCE_INLINE static __mmask64 first(size_t size) { return ~uint64_t{0} >> (-size % 64); }
};
using Vector = Vector512;

#elif defined(__VPCLMULQDQ__)

/// VPCLMULQDQ without AVX-512, as on Zen 3 and on Intel's client cores.
struct Vector256 {
  using Block = Register<32>::Type;
  static constexpr size_t kChains = 4;

  UROCE_INLINE static Block load_part(const uint8_t* from, size_t size) {
    if (size <= sizeof(Lane)) return _mm256_zextsi128_si256(Vector128::load_part(from, size));
    return _mm256_set_m128i(Vector128::load_part(from + sizeof(Lane), size - sizeof(Lane)),
                            load_block<Lane>(from));
  }
  UROCE_INLINE static Block copy_part(uint8_t* to, const uint8_t* from, size_t size) {
    return copy_in_pieces<Vector256>(to, from, size);
  }
  UROCE_INLINE static Block multiply(Block a, Block b) {
    return _mm256_clmulepi64_epi128(a, b, 0x00) ^ _mm256_clmulepi64_epi128(a, b, 0x11);
  }
  UROCE_INLINE static Block repeat(Lane lane) { return _mm256_broadcastsi128_si256(lane); }
  UROCE_INLINE static Lane add_lanes(Block block) {
    return _mm256_castsi256_si128(block) ^ _mm256_extracti128_si256(block, 1);
  }
};
using Vector = Vector256;

#else
using Vector = Vector128;
#endif

}  // namespace uroce::wire::kernel
