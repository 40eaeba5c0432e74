// The ICRC by carry-less multiplication, for x86 vectors of any width.
//
// Each block of a short packet is multiplied by its weights (weights.h) and the products are added,
// so no step waits for another. A long packet is first folded into a few blocks. One reduction ends
// both. Pad bytes are zero, so they only lengthen the distances and are never read.
//
// Sources that include this are compiled for their own instruction set. They must not call inline
// functions that use vectors unless those are private to them, or the linker may hand that copy to
// a CPU that cannot run it.
#pragma once

#include <immintrin.h>

#include "roce/wire/icrc/weights.h"

namespace uroce::wire::icrc_detail {

/// `Vector` gives a Block type and these operations on it:
///   load(from), store(to, block)   a whole block
///   load_part(from, size)          the first bytes of a block, the rest being zero
///   copy_part(to, from, size)      the same, also writing them
///   repeat(from)                   16 bytes, in every 128-bit lane
///   multiply(a, b)                 in every lane, low word times low plus high word times high
///   add_lanes(block)
/// A part may read up to 16 bytes of the packet before it.
template <class Vector>
class Folding {
 public:
  static uint32_t icrc(Bytes packet) { return in_place(packet.data(), packet.size(), 0); }

  static void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
    const size_t size = header_size + payload.size();
    const size_t pad = pad_for(static_cast<uint32_t>(size));
    uint32_t crc = 0;
    if (header_size <= kMaxHeadSize) [[likely]] {
      crc = digest(packet, header_size, Copied{payload.data(), packet + header_size},
                   payload.size(), pad);
    } else {
      crc = copy_then_digest(packet, header_size, payload, pad);
    }
    store(packet + size, uint32_t{0});
    store(packet + size + pad, crc);
  }

 private:
  using Block = Vector::Block;
  static constexpr size_t kWidth = sizeof(Block);
  /// Enough independent sums to hide the latency of a multiplication.
  static constexpr size_t kChains = Vector::kChains;
  static constexpr size_t kStride = kChains * kWidth;
  static_assert(kStride + (kStride > kMaxHeadSize ? kStride : kMaxHeadSize) + 3 <= kMaxDistance);

  struct InPlace {
    const uint8_t* from;

    /// A received packet may still lie in another core's cache, or in none.
    void look_ahead(size_t at) const { __builtin_prefetch(from + at + 1024); }
    [[nodiscard]] Block whole(size_t at) const { return Vector::load(from + at); }
    [[nodiscard]] Block part(size_t at, size_t size) const {
      return Vector::load_part(from + at, size);
    }
  };

  struct Copied {
    const uint8_t* from;
    uint8_t* to;

    void look_ahead(size_t /*at*/) const {}
    [[nodiscard]] Block whole(size_t at) const {
      Block block = Vector::load(from + at);
      // Hides where the value came from, or the compiler might read the payload a second time.
      asm("" : "+v"(block));
      Vector::store(to + at, block);
      return block;
    }
    [[nodiscard]] Block part(size_t at, size_t size) const {
      return Vector::copy_part(to + at, from + at, size);
    }
  };

  /// What `block` adds to the CRC if it starts `distance` bytes before the end.
  static Block weighed(Block block, size_t distance) {
    return Vector::multiply(block, Vector::load(kWeights.from(distance)));
  }

  /// A block that adds as much as `block`, though it lies `distance` bytes further on.
  static Block moved(Block block, size_t distance) {
    return Vector::multiply(block, Vector::repeat(kWeights.from(distance + 8)));
  }

  /// The sum of the masked header's blocks, each carried to `distance` bytes past the header.
  template <Block (*kCarry)(Block, size_t)>
  [[gnu::always_inline]] static Block head(const uint8_t* packet, size_t size, size_t distance) {
    const uint8_t* mask = mask_for(packet);
    const Block first = Vector::load_part(packet, size < kWidth ? size : kWidth);
    Block sum = kCarry((first | Vector::load(mask)) ^ Block{kSeed}, size + distance);
    for (size_t at = kWidth; at < size; at += kWidth) {
      const size_t left = size - at;
      const Block block = Vector::load_part(packet + at, left < kWidth ? left : kWidth);
      sum ^= kCarry(block | Vector::load(mask + at), left + distance);
    }
    return sum;
  }

  /// Takes every whole stride of the body, and returns their weighed sum with `carried`.
  template <class Body>
  [[gnu::always_inline]] static Block strides(Block carried, Body body, size_t size, size_t pad) {
    std::array<Block, kChains> chains;
#pragma GCC unroll 8
    for (size_t i = 0; i < kChains; ++i) chains[i] = body.whole(i * kWidth);
    chains[0] ^= carried;
    for (size_t at = kStride; at + kStride <= size; at += kStride) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kChains; ++i) {
        if (i * kWidth % 64 == 0) body.look_ahead(at + i * kWidth);
        chains[i] = moved(chains[i], kStride) ^ body.whole(at + i * kWidth);
      }
    }
    Block sum{};
#pragma GCC unroll 8
    for (size_t i = 0; i < kChains; ++i) {
      sum ^= weighed(chains[i], kStride - i * kWidth + size % kStride + pad);
    }
    return sum;
  }

  template <class Body>
  [[gnu::always_inline]] static uint32_t digest(const uint8_t* packet, size_t head_size, Body body,
                                                size_t size, size_t pad) {
    Block sum = size < kStride ? head<weighed>(packet, head_size, size + pad)
                               : strides(head<moved>(packet, head_size, 0), body, size, pad);
    size_t left = size % kStride;
    for (; left >= kWidth; left -= kWidth) sum ^= weighed(body.whole(size - left), left + pad);
    if (left > 0) sum ^= weighed(body.part(size - left, left), left + pad);
    return reduce(Vector::add_lanes(sum));
  }

  [[gnu::always_inline]] static uint32_t in_place(const uint8_t* packet, size_t size, size_t pad) {
    const size_t head_size = size < kMaskedSize ? size : kMaskedSize;
    return digest(packet, head_size, InPlace{packet + head_size}, size - head_size, pad);
  }

  /// For a packet that already holds more than its headers.
  [[gnu::noinline]] static uint32_t copy_then_digest(uint8_t* packet, size_t size, Bytes payload,
                                                     size_t pad) {
    if (!payload.empty()) std::memcpy(packet + size, payload.data(), payload.size());
    return in_place(packet, size + payload.size(), pad);
  }

  /// Barrett's reduction of the low 96 bits of `sum` modulo P.
  static uint32_t reduce(__m128i sum) {
    const __m128i constants = _mm_set_epi64x(kWholePolynomial, static_cast<int64_t>(kReciprocal));
    const __m128i quotient = _mm_clmulepi64_si128(sum, constants, 0x00);
    const __m128i product = _mm_clmulepi64_si128(quotient, constants, 0x10);
    return ~static_cast<uint32_t>(_mm_extract_epi32(sum ^ product, 2));
  }
};

}  // namespace uroce::wire::icrc_detail
