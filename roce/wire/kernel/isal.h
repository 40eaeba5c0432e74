// The ICRC for CPUs that cannot multiply without carries, with the interface of folding.h.
#pragma once

#include <isa-l/crc.h>

#include <algorithm>

#include "roce/wire/kernel/masks.h"
#include "roce/wire/kernel/word_copy.h"

namespace uroce::wire::kernel {

struct Isal {
  static constexpr size_t kLongPayload = 256;

  static uint32_t icrc(const uint8_t* packet, size_t size) {
    std::array<uint8_t, kMaskedSize> head;
    const size_t head_size = std::min(size, head.size());
    const HeadMask& mask = is_ipv6(packet) ? kIpv6Mask : kIpv4Mask;
    for (size_t i = 0; i < head_size; ++i) head[i] = packet[i] | mask[i];
    const uint32_t crc = crc32_gzip_refl(~kSeed, head.data(), head_size);
    return crc32_gzip_refl(crc, packet + head_size, size - head_size);
  }

  UROCE_INLINE static uint32_t copy_and_icrc(uint8_t* packet, size_t header_size,
                                             const uint8_t* payload, size_t payload_size,
                                             size_t padded_size) {
    WordCopy{packet + header_size, payload, payload_size}.run<WordCopy::Shared::source>();
    return icrc(packet, padded_size);
  }
};

}  // namespace uroce::wire::kernel
