// Selective acknowledgement, uroce's extension of RC. doc/sack.md specifies it.
#pragma once

#include <optional>

#include "roce/base/time.h"
#include "roce/wire/headers.h"

namespace uroce::wire {

/// Three of the BTH's reserved bits, in a READ request. The responder keeps no resource for a part.
inline constexpr uint32_t kReadPart = 1U << 30;
/// The responder may answer the part though an earlier request is missing.
inline constexpr uint32_t kReadUnordered = 1U << 29;
/// The READ goes on after this part, so the next packet may share a word with the part's last.
inline constexpr uint32_t kReadContinues = 1U << 28;
/// A response to a part also carries the rest of such a word, past the path MTU.
inline constexpr uint32_t kLongestOverlap = 7;
inline constexpr uint32_t kMostPacketsInPart = 32;
/// The payload of a part: the time in ns from its first response to that of the next part.
using PartSpacing = Be32;
/// A reserved bit of the BTH, in a response. The AETH has the host delay in us in place of the MSN.
inline constexpr uint32_t kHostDelayInAeth = 1U << 30;

/// A random number that names one end of one connection. It is never 0.
enum class Nonce : uint32_t {};

/// What follows the AETH of an ACK between two ends that have agreed on the extension.
struct Sack {
  static constexpr size_t kHeaderSize = 24;
  static constexpr size_t kMostRanges = 32;
  static constexpr uint32_t kLongestRange = 256;
  using Buffer = std::array<uint8_t, kHeaderSize + kMostRanges * sizeof(Be32)>;

  enum class Kind : uint8_t {
    /// From a responder: what it has received.
    report = 1,
    /// From a requester, which wants a report.
    probe = 2,
    /// From a responder: how much of its port the peer may use.
    share = 3,
  };

  Kind kind = Kind::report;
  Nonce receiver{};
  Nonce sender{};
  /// How many request packets the responder has received twice. It wraps.
  uint16_t duplicates = 0;
  /// How long the latest request may have waited in the responder's host.
  Duration host_delay{};
  /// A probe's or a share's time on its sender's clock. The next report echoes a probe's, and other
  /// reports have 0.
  Time timestamp{};
  /// Requests that the responder holds behind a missing one.
  std::span<const PsnRange> ranges;
  /// Of a share: the least time from one request packet to the next.
  Duration spacing{};
};

/// Returns the part of `buffer` that it has filled.
Bytes encode(const Sack& sack, Sack::Buffer& buffer);
/// None if the payload is malformed. The result points into `ranges`.
std::optional<Sack> decode_sack(Bytes payload, std::span<PsnRange, Sack::kMostRanges> ranges);

/// The vendor-class management datagram by which two QPs agree on the extension.
struct SackAgreement {
  static constexpr size_t kSize = 256;

  enum class Kind : uint16_t { offer = 0xFF01, accept = 0xFF02 };

  Kind kind = Kind::offer;
  QpNumber receiver_qp{};
  QpNumber sender_qp{};
  /// An accept echoes the offer's nonce. An offer has 0.
  Nonce receiver{};
  Nonce sender{};
  /// How far past a missing request the sender can hold others, in PSNs.
  uint32_t reach = 0;
};

std::array<uint8_t, SackAgreement::kSize> encode(const SackAgreement& agreement);
/// None for any other management datagram.
std::optional<SackAgreement> decode_agreement(Bytes mad);

}  // namespace uroce::wire
