// How a packet's ICRC depends on the two header fields that the kernel chooses for a socket: the
// IPv4 identification and the UDP source port.
//
// A CRC is linear, so flipping bits of a header flips the same bits of the ICRC in every packet of
// one size. Each `size` here is that of an IP packet with its ICRC: a multiple of 4, at most
// wire::kMaxFrameSize.
#pragma once

#include <array>
#include <optional>

#include "roce/wire/link.h"

namespace uroce::udp {

/// The most segments that every kernel takes in one datagram. It numbers them from 0.
inline constexpr size_t kMaxSegments = 64;

/// The bits of the ICRC that flip with `flipped`, the bits of the 16-bit field at `offset`.
/// The offset is a multiple of 4.
[[nodiscard]] uint32_t icrc_change(uint16_t flipped, size_t offset, size_t size);

/// icrc_change() for each identification that a segment can have, kept for the latest size.
class SegmentIdChanges {
 public:
  [[nodiscard]] uint32_t of(size_t id, size_t size) {
    if (id == 0) return 0;
    if (size != size_) compute(size);
    return changes_[id];
  }

 private:
  void compute(size_t size);

  size_t size_ = 0;
  std::array<uint32_t, kMaxSegments> changes_{};
};

/// The difference between the ICRC that a packet carries and the one computed for it, traced back
/// to the IP header. Packets of any size whose headers differ alike have the same syndrome.
class Syndrome {
 public:
  Syndrome(uint32_t icrc_difference, size_t size);

  /// The bits of the IPv4 identification that explain the whole difference, if any do.
  [[nodiscard]] std::optional<uint16_t> id() const;
  /// The part of the syndrome that no IPv4 identification can explain.
  [[nodiscard]] uint16_t rest() const { return static_cast<uint16_t>(word_ >> 16); }

 private:
  /// As a little-endian load from the identification field.
  uint32_t word_;
};

}  // namespace uroce::udp
