// The InfiniBand transport headers that RoCEv2 carries in UDP.
#pragma once

#include "roce/base/bytes.h"
#include "roce/wire/ids.h"

namespace uroce::wire {

struct Bth {
  static constexpr uint8_t kSolicited = 0x80;
  static constexpr uint8_t kMigrated = 0x40;
  static constexpr int kPadShift = 4;
  static constexpr uint8_t kVersionMask = 0x0F;
  static constexpr uint32_t kAckRequest = 1U << 31;

  uint8_t opcode = 0;
  uint8_t flags = 0;
  Be16 pkey;
  Be32 congestion_and_qp;
  Be32 ack_request_and_psn;

  [[nodiscard]] bool solicited() const { return (flags & kSolicited) != 0; }
  [[nodiscard]] bool migrated() const { return (flags & kMigrated) != 0; }
  [[nodiscard]] uint32_t pad() const { return (flags >> kPadShift) & 3; }
  [[nodiscard]] QpNumber qp() const { return QpNumber{congestion_and_qp & kMask24}; }
  [[nodiscard]] bool ack_request() const {
    return (raw(ack_request_and_psn) & raw(Be32(kAckRequest))) != 0;
  }
  [[nodiscard]] Psn psn() const { return Psn(ack_request_and_psn); }
};

struct Reth {
  Be64 address;
  Be32 key;
  Be32 length;
};

struct Aeth {
  Be32 syndrome_and_msn;

  [[nodiscard]] uint8_t syndrome() const { return static_cast<uint8_t>(syndrome_and_msn >> 24); }
  [[nodiscard]] uint32_t msn() const { return syndrome_and_msn & kMask24; }
};

struct Deth {
  Be32 qkey;
  Be32 reserved_and_qp;

  [[nodiscard]] QpNumber source_qp() const { return QpNumber{reserved_and_qp & kMask24}; }
};

struct AtomicEth {
  Be64 address;
  Be32 key;
  Be64 swap_or_add;
  Be64 compare;
};

struct AtomicAckEth {
  Be64 original;
};

/// Opaque: verbs holds it in network order already.
struct Immediate {
  uint32_t raw = 0;
};

struct Ieth {
  Be32 key;
};

struct XrcEth {
  Be32 reserved_and_srq;

  [[nodiscard]] uint32_t srq() const { return reserved_and_srq & kMask24; }
};

struct Feth {
  static constexpr uint32_t kGlobal = 1;
  static constexpr uint32_t kPersistent = 2;
  static constexpr uint32_t kWholeRegion = 1;
  static constexpr int kSelectivityShift = 4;

  Be32 bits;

  [[nodiscard]] uint32_t placement() const { return bits & 0xFU; }
  [[nodiscard]] uint32_t selectivity() const { return (bits >> kSelectivityShift) & 3U; }
};

static_assert(sizeof(Bth) == 12 && sizeof(Reth) == 16 && sizeof(AtomicEth) == 28);

inline constexpr uint32_t kIcrcSize = 4;
inline constexpr uint32_t kMaxPathMtu = 4096;
inline constexpr uint32_t kMaxMessageSize = 1U << 31;
/// What Linux sets aside for headers when it fits a path MTU to a link's MTU.
inline constexpr uint32_t kMtuOverhead = 96;
/// The slot for the IP header that opens every UD receive buffer.
inline constexpr uint32_t kGrhSize = 40;
inline constexpr uint16_t kDefaultPkey = 0xFFFF;
inline constexpr uint32_t kManagementQkey = 0x80010000;

/// How many packets a message takes at a path MTU of 2 to the power of `mtu_shift`. An empty
/// message takes one too.
constexpr uint32_t packets_for(uint32_t length, uint32_t mtu_shift) {
  return length == 0 ? 1 : ((length - 1) >> mtu_shift) + 1;
}

constexpr uint32_t pad_for(uint32_t payload_size) { return -payload_size & 3; }

/// The partitions are the same and valid, and at least one side is a full member.
constexpr bool pkeys_match(uint16_t ours, uint16_t theirs) {
  constexpr uint16_t kFullMember = 0x8000;
  if (ours == theirs) return ours > kFullMember;
  return (ours ^ theirs) == kFullMember && (ours | theirs) != kFullMember;
}

}  // namespace uroce::wire
