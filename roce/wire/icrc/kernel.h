// The ways to compute an ICRC. icrc.h uses the first that the CPU can run; tests try them all.
#pragma once

#include <vector>

#include "roce/base/bytes.h"
#include "roce/wire/headers.h"
#include "roce/wire/icrc.h"
#include "roce/wire/inet.h"

namespace uroce::wire {

/// Its functions keep the contracts of their namesakes in icrc.h.
struct IcrcKernel {
  const char* name;
  uint32_t (*icrc)(Bytes packet);
  void (*copy_and_seal)(uint8_t* packet, uint32_t header_size, Bytes payload);
  void (*copy_and_seal_all)(std::span<const Unsealed> packets);
  size_t (*count_intact)(std::span<const Unchecked> packets);
};

/// Those that this CPU can run, the fastest first.
std::vector<IcrcKernel> icrc_kernels();

namespace icrc_detail {

extern const IcrcKernel kVpclmulqdq;
extern const IcrcKernel kPclmulqdq;

// Inlined into one loop, the CRCs of short packets overlap.

template <auto kIcrc>
[[gnu::flatten]] size_t check_each(std::span<const Unchecked> packets) {
  size_t count = 0;
  for (const auto [packet, size] : packets) {
    if (kIcrc({packet, size - kIcrcSize}) != load<uint32_t>(packet + size - kIcrcSize)) break;
    ++count;
  }
  return count;
}

template <auto kCopyAndSeal>
[[gnu::flatten]] void seal_each(std::span<const Unsealed> packets) {
  constexpr size_t kLine = 64;
  for (const Unsealed& job : packets) {
    if (&job != &packets.back() && job.payload_size >= 4 * kLine) {
      const Unsealed& next = (&job)[1];
      // A port may hand our buffers to another core, from which each line must be won back.
      for (size_t at = 0; at < next.payload_size; at += kLine) {
        __builtin_prefetch(next.packet + next.header_size + at, 1);
        // The CPU's own prefetcher stops at the end of each page.
        if (job.payload_size == kMaxPathMtu) __builtin_prefetch(next.payload + at, 0, 2);
      }
    }
    kCopyAndSeal(job.packet, job.header_size, {job.payload, job.payload_size});
  }
}

template <auto kIcrc, auto kCopyAndSeal>
constexpr IcrcKernel make_kernel(const char* name) {
  return {name, kIcrc, kCopyAndSeal, seal_each<kCopyAndSeal>, check_each<kIcrc>};
}

/// CRC-32's polynomial P, reflected like every value here: bit 0 holds the highest power.
inline constexpr uint32_t kPolynomial = 0xEDB88320;

constexpr uint32_t times_x(uint32_t value, int times) {
  while (times-- > 0) value = (value >> 1) ^ ((value & 1) * kPolynomial);
  return value;
}

/// The CRC register after the eight bytes of ones that stand for InfiniBand's routing header.
/// The first four cancel the register's starting value.
inline constexpr uint32_t kSeed = times_x(0xFFFFFFFF, 32);

/// Room for the longest headers of any opcode.
inline constexpr size_t kMaxHeadSize = 128;
using HeadMask = std::array<uint8_t, kMaxHeadSize>;

constexpr HeadMask head_mask(size_t ip_size, std::initializer_list<uint8_t> ip_mask) {
  HeadMask mask{};
  for (size_t i = 0; const uint8_t bits : ip_mask) mask[i++] = bits;
  mask[ip_size + offsetof(Udp, checksum)] = mask[ip_size + offsetof(Udp, checksum) + 1] = 0xFF;
  mask[ip_size + sizeof(Udp) + offsetof(Bth, congestion_and_qp)] = 0xFF;
  return mask;
}

/// The bits that a router may change, which the ICRC takes as ones: traffic class, flow label,
/// hop limit, checksums and congestion marks. None lies beyond kMaskedSize.
inline constexpr size_t kMaskedSize = 64;
alignas(64) inline constexpr HeadMask kIpv4Mask = head_mask(sizeof(Ipv4), {0, 0xFF, 0, 0, 0, 0, 0,
                                                                           0, 0xFF, 0, 0xFF, 0xFF});
alignas(64) inline constexpr HeadMask kIpv6Mask = head_mask(sizeof(Ipv6), {0x0F, 0xFF, 0xFF, 0xFF,
                                                                           0, 0, 0, 0xFF});

inline const uint8_t* mask_for(const uint8_t* packet) {
  return packet[0] >> 4 == 4 ? kIpv4Mask.data() : kIpv6Mask.data();
}

}  // namespace icrc_detail
}  // namespace uroce::wire
