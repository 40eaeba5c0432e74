// The ICRC by carry-less multiplication, for vectors of any width.
//
// Each block of a short packet is multiplied by its weights (weights.h) and the products are added,
// so no step waits for another. A long packet is first folded into a few blocks. One reduction ends
// both. Pad bytes are zero, so they only lengthen the distances and are never read.
#pragma once

#include "roce/base/branch.h"
#include "roce/wire/kernel/vectors.h"
#include "roce/wire/kernel/weights.h"

namespace uroce::wire::kernel {

template <class Vector>
class Folding {
  using Block = typename Vector::Block;
  static constexpr size_t kWidth = sizeof(Block);
  static constexpr size_t kChains = Vector::kChains;
  static constexpr size_t kStride = kChains * kWidth;
  static_assert(kStride + (kStride > kHeadLimit ? kStride : kHeadLimit) + 3 <= kMaxDistance);

 public:
  /// A shorter payload needs no loop.
  static constexpr size_t kLongPayload = kStride;

  UROCE_INLINE static uint32_t icrc(const uint8_t* packet, size_t size) {
    if (size < kHeadLimit) return reduce(head(packet, size, size));
    const size_t rest = size - kMaskedSize;
    return digest(packet, kMaskedSize, InPlace{packet + kMaskedSize}, rest, rest);
  }

  /// Copies the payload behind headers that are shorter than kHeadLimit. Returns the ICRC of both,
  /// with zeros up to `padded_size`. If `payload` is 8-aligned, no load splits an aligned word.
  UROCE_INLINE static uint32_t copy_and_icrc(uint8_t* packet, size_t header_size,
                                             const uint8_t* payload, size_t payload_size,
                                             size_t padded_size) {
    return digest(packet, header_size, Copied{payload, packet + header_size}, payload_size,
                  padded_size - header_size);
  }

 private:
  /// The usual IPv4 headers end in the middle of a 16-byte block. So a narrow vector takes their
  /// first word alone, which spares a part at their end.
  static constexpr size_t kFirstWord = kWidth == sizeof(Lane) ? 8 : 0;

  // The three sources of blocks.

  /// Headers, from byte kStart on.
  template <const HeadMask& kMask, size_t kStart>
  struct Masked {
    const uint8_t* packet;

    [[nodiscard]] UROCE_INLINE Block whole(size_t at) const {
      return masked(load_block<Block>(packet + kStart + at), kStart + at);
    }
    [[nodiscard]] UROCE_INLINE Block part(size_t at, size_t size) const {
      return masked(Vector::load_part(packet + kStart + at, size), kStart + at);
    }
    UROCE_INLINE static Block masked(Block block, size_t at) {
      if (at >= kMaskedSize) return block;
      return (block | load_block<Block>(&kMask[at])) ^ Block { at == 0 ? kSeed : 0 };
    }
  };

  struct InPlace {
    const uint8_t* from;

    /// A received packet may still lie in another core's cache, or in none.
    UROCE_INLINE void look_ahead(size_t at) const { __builtin_prefetch(from + at + 1024); }
    UROCE_INLINE void skip(size_t size) { from += size; }
    [[nodiscard]] UROCE_INLINE Block whole(size_t at) const { return load_block<Block>(from + at); }
    [[nodiscard]] UROCE_INLINE Block part(size_t at, size_t size) const {
      return Vector::load_part(from + at, size);
    }
  };

  struct Copied {
    const uint8_t* from;
    uint8_t* to;

    UROCE_INLINE void look_ahead(size_t /*at*/) const {}
    UROCE_INLINE void skip(size_t size) {
      from += size;
      to += size;
    }
    [[nodiscard]] UROCE_INLINE Block whole(size_t at) const {
      const auto block = load_once<Block>(from + at);
      store_once(to + at, block);
      return block;
    }
    [[nodiscard]] UROCE_INLINE Block part(size_t at, size_t size) const {
      return Vector::copy_part(to + at, from + at, size);
    }
  };

  /// What `block` adds to the CRC, if it lies `at` bytes after the place that `weights` are for.
  UROCE_INLINE static Block weighed(Block block, const Weights* weights, size_t at) {
    const Weights& of_line = *(weights - at / 64 * 64);
    return Vector::multiply(block, load_block<Block>(&of_line.of_word[at % 64 / 8]));
  }

  template <size_t kFirst, size_t kEnd, class Source>
  UROCE_INLINE static Block add_blocks(Block sum, Source source, const Weights* weights) {
#pragma GCC unroll 8
    for (size_t at = kFirst * kWidth; at != kEnd * kWidth; at += kWidth) {
      sum ^= weighed(source.whole(at), weights, at);
    }
    return sum;
  }

  /// Adds the bytes of `source` from block kLeast on, given that `size` holds kLeast to kMost whole
  /// blocks. A binary search for the count takes fewer instructions than a loop, and leaves every
  /// offset a constant.
  template <size_t kLeast, size_t kMost, class Source>
  UROCE_INLINE static Block add_rest(Block sum, Source source, size_t size,
                                     const Weights* weights) {
    if constexpr (kLeast == kMost) {
      constexpr size_t kAt = kLeast * kWidth;
      return size == kAt ? sum : sum ^ weighed(source.part(kAt, size - kAt), weights, kAt);
    } else {
      constexpr size_t kMiddle = (kLeast + kMost + 1) / 2;
      if (size < kMiddle * kWidth) return add_rest<kLeast, kMiddle - 1>(sum, source, size, weights);
      sum = add_blocks<kLeast, kMiddle>(sum, source, weights);
      // Payloads are often a power of two.
      if (kLeast == 0 && size == kMiddle * kWidth) return sum;
      return add_rest<kMiddle, kMost>(sum, source, size, weights);
    }
  }

  template <const HeadMask& kMask>
  UROCE_INLINE static Block masked_head(const uint8_t* packet, size_t size, size_t distance) {
    constexpr size_t kLeast = (kMinHeadSize - kFirstWord) / kWidth;
    constexpr size_t kMost = (kHeadLimit - 1 - kFirstWord) / kWidth;
    const Masked<kMask, kFirstWord> source{packet};
    const Weights* weights = &kWeights[distance] - kFirstWord;
    Block sum{};
    if constexpr (kFirstWord != 0) {
      sum = Vector::multiply_low(Masked<kMask, 0>{packet}.whole(0),
                                 load_block<Block>(weights + kFirstWord));
    }
    sum = add_blocks<0, kLeast>(sum, source, weights);
    return add_rest<kLeast, kMost>(sum, source, size - kFirstWord, weights);
  }

  /// What the first `size` bytes add to the CRC of a message of `distance` bytes.
  UROCE_INLINE static Block head(const uint8_t* packet, size_t size, size_t distance) {
    return seldom(is_ipv6(packet)) ? masked_head<kIpv6Mask>(packet, size, distance)
                                   : masked_head<kIpv4Mask>(packet, size, distance);
  }

  /// Folds `count` strides of `body` into one, with `carried` added to their first 16 bytes, and
  /// weighs that as if it started `distance` bytes before the end. Leaves `body` after them.
  template <class Body>
  UROCE_INLINE static Block strides(Lane carried, Body& body, size_t count, size_t distance) {
    const Block onward = Vector::repeat(load_block<Lane>(&kWeights[kStride + 8]));
    std::array<Block, kChains> chains;
#pragma GCC unroll 8
    for (size_t i = 0; i < kChains; ++i) chains[i] = body.whole(i * kWidth);
    chains[0] ^= Block{carried[0], carried[1]};
    for (body.skip(kStride); --count > 0; body.skip(kStride)) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kChains; ++i) {
        if (i * kWidth % 64 == 0) body.look_ahead(i * kWidth);
        chains[i] = Vector::multiply(chains[i], onward) ^ body.whole(i * kWidth);
      }
    }
    Block sum{};
#pragma GCC unroll 8
    for (size_t i = 0; i < kChains; ++i) sum ^= weighed(chains[i], &kWeights[distance], i * kWidth);
    return sum;
  }

  /// `body` has `size` bytes, and starts `distance` bytes before the end.
  template <class Body>
  UROCE_INLINE static uint32_t digest(const uint8_t* packet, size_t head_size, Body body,
                                      size_t size, size_t distance) {
    // Weighed for a message that ends 8 bytes after it, the head can be added to those bytes.
    Block sum = head(packet, head_size, head_size + (size < kStride ? distance : 8));
    if (size >= kStride) {
      distance -= size - size % kStride;
      sum = strides(Vector::add_lanes(sum), body, size / kStride, kStride + distance);
      size %= kStride;
    }
    if (size != 0) sum = add_rest<0, kChains - 1>(sum, body, size, &kWeights[distance]);
    return reduce(sum);
  }

  /// Barrett's reduction modulo P of the low 96 bits of the sum of the lanes.
  UROCE_INLINE static uint32_t reduce(Block block) {
    using Words [[gnu::vector_size(16)]] = uint32_t;
    const Lane sum = Vector::add_lanes(block);
    const Lane quotient = Vector128::multiply_low(sum, Lane{static_cast<int64_t>(kReciprocal)});
    const Lane product = Vector128::multiply_low(quotient, Lane{kWholePolynomial});
    return ~Words(sum ^ product)[2];
  }
};

}  // namespace uroce::wire::kernel
