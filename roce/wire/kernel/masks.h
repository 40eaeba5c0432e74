// What sets the ICRC apart from a plain CRC-32 of the packet.
#pragma once

#include "roce/wire/headers.h"
#include "roce/wire/inet.h"

namespace uroce::wire::kernel {

/// CRC-32's polynomial P, reflected like every value here: bit 0 holds the highest power.
inline constexpr uint32_t kPolynomial = 0xEDB88320;

constexpr uint32_t times_x(uint32_t value, int times) {
  while (times-- > 0) value = (value >> 1) ^ ((value & 1) * kPolynomial);
  return value;
}

/// The CRC register after the eight bytes of ones that stand for InfiniBand's routing header.
/// The first four cancel the register's starting value.
inline constexpr uint32_t kSeed = times_x(0xFFFFFFFF, 32);

inline constexpr size_t kMinHeadSize = sizeof(Ipv4) + sizeof(Udp) + sizeof(Bth);
/// More than the longest headers of any opcode.
inline constexpr size_t kHeadLimit = 128;
using HeadMask = std::array<uint8_t, kHeadLimit>;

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

/// Tests the one bit in which versions 4 and 6 differ. No read depends on the answer, so a frame
/// that another process changes meanwhile can only fail its check.
constexpr bool is_ipv6(const uint8_t* packet) { return (packet[0] & 0x20) != 0; }

}  // namespace uroce::wire::kernel
