// 64 bytes a step with AVX-512, whose masked loads and stores touch only the bytes that they name.
#include "roce/wire/icrc/fold.h"

namespace uroce::wire::icrc_detail {
namespace {

struct Avx512 {
  using Block [[gnu::vector_size(64)]] = long long;
  static constexpr size_t kChains = 4;

  static Block load(const void* from) { return _mm512_loadu_si512(from); }
  static void store(uint8_t* to, Block block) { _mm512_storeu_si512(to, block); }

  static __mmask64 first(size_t size) { return ~uint64_t{0} >> (sizeof(Block) - size); }

  static Block load_part(const uint8_t* from, size_t size) {
    return _mm512_maskz_loadu_epi8(first(size), from);
  }

  static Block copy_part(uint8_t* to, const uint8_t* from, size_t size) {
    const Block block = load_part(from, size);
    _mm512_mask_storeu_epi8(to, first(size), block);
    return block;
  }

  static Block repeat(const uint64_t* from) {
    // The unmasked form trips GCC 12's warning about uninitialised values.
    return _mm512_maskz_broadcast_i32x4(0xFFFF,
                                        _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  }

  static Block multiply(Block a, Block b) {
    return _mm512_clmulepi64_epi128(a, b, 0x00) ^ _mm512_clmulepi64_epi128(a, b, 0x11);
  }

  static __m128i add_lanes(Block block) {
    return __builtin_shufflevector(block, block, 0, 1) ^
           __builtin_shufflevector(block, block, 2, 3) ^
           __builtin_shufflevector(block, block, 4, 5) ^
           __builtin_shufflevector(block, block, 6, 7);
  }
};

}  // namespace

constinit const IcrcKernel kVpclmulqdq =
    make_kernel<Folding<Avx512>::icrc, Folding<Avx512>::copy_and_seal>("vpclmulqdq");

}  // namespace uroce::wire::icrc_detail
