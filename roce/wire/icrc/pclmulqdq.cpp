// 16 bytes a step with SSE.
#include "roce/wire/icrc/fold.h"

namespace uroce::wire::icrc_detail {
namespace {

struct Sse {
  using Block [[gnu::vector_size(16)]] = long long;
  static constexpr size_t kChains = 8;

  static Block load(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
  static void store(void* to, Block block) { _mm_storeu_si128(static_cast<__m128i*>(to), block); }

  /// SSE has no masked load, so this takes the block that ends with the part and shifts it down.
  static Block load_part(const uint8_t* from, size_t size) {
    static constexpr std::array<int8_t, 32> kShifts = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                                       11, 12, 13, 14, 15, -1, -1, -1, -1, -1, -1,
                                                       -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    const size_t before = sizeof(Block) - size;
    return _mm_shuffle_epi8(load(from - before), load(&kShifts[before]));
  }

  static Block copy_part(uint8_t* to, const uint8_t* from, size_t size) {
    size_t at = 0;
#pragma GCC unroll 4
    for (size_t piece = 8; piece > 0; piece /= 2) {
      if ((size & piece) == 0) continue;
      std::memcpy(to + at, from + at, piece);
      at += piece;
    }
    return load_part(to, size);
  }

  static Block repeat(const uint64_t* from) { return load(from); }

  static Block multiply(Block a, Block b) {
    return _mm_clmulepi64_si128(a, b, 0x00) ^ _mm_clmulepi64_si128(a, b, 0x11);
  }

  static __m128i add_lanes(Block block) { return block; }
};

}  // namespace

constinit const IcrcKernel kPclmulqdq =
    make_kernel<Folding<Sse>::icrc, Folding<Sse>::copy_and_seal>("pclmulqdq");

}  // namespace uroce::wire::icrc_detail
