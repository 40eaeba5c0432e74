// What an AETH says, and the coded counts and times that go with it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "roce/base/time.h"

namespace uroce::wire {

// A syndrome has its kind in bits 6 and 5. The low five are a credit, timer or NAK code.
inline constexpr uint8_t kSyndromeKindMask = 0x60;
inline constexpr uint8_t kSyndromeCodeMask = 0x1F;
inline constexpr uint8_t kAck = 0x00;
inline constexpr uint8_t kRnrNak = 0x20;
inline constexpr uint8_t kNak = 0x60;

inline constexpr uint8_t kNakSequence = 0x60;
inline constexpr uint8_t kNakInvalidRequest = 0x61;
inline constexpr uint8_t kNakRemoteAccess = 0x62;
inline constexpr uint8_t kNakRemoteOperation = 0x63;

inline constexpr uint8_t kNoCreditInformation = 31;

/// Credits and RNR times share one scale: 0, 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
constexpr uint32_t half_octaves(uint32_t code) {
  return code < 2 ? code : (2 + code % 2) << (code / 2 - 1);
}

constexpr uint32_t credits_of(uint8_t code) { return half_octaves(code); }

/// The largest code that promises no more than `receives`.
constexpr uint8_t credit_code(uint32_t receives) {
  if (receives < 2) return static_cast<uint8_t>(receives);
  const uint32_t octave = std::bit_width(receives) - 1;
  return static_cast<uint8_t>(std::min(2 * octave + ((receives >> (octave - 1)) & 1), 30U));
}

/// Code 0 is the longest wait, not the shortest.
constexpr Duration rnr_wait(uint8_t code) {
  return half_octaves(code == 0 ? 32 : code) * std::chrono::microseconds(10);
}

/// The scale of ACK timeouts and of the connection manager's times.
constexpr Duration timeout_of(uint8_t code) { return Duration(int64_t{4096} << code); }

}  // namespace uroce::wire
