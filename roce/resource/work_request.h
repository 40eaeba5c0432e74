// Work requests as the queues hold them. Each is followed by its SGEs or its inline data.
#pragma once

#include "roce/resource/address_vector.h"
#include "roce/resource/keys.h"
#include "roce/wire/opcode.h"

namespace uroce::roce {

// Headers before rdma-core 45 lack these two.
inline constexpr auto kWrFlush = static_cast<ibv_wr_opcode>(14);
inline constexpr auto kWcFlush = static_cast<ibv_wc_opcode>(8);

/// A set of QP types.
class QpTypes {
 public:
  constexpr QpTypes() = default;
  constexpr QpTypes(std::initializer_list<ibv_qp_type> types) {
    for (const ibv_qp_type type : types) bits_ |= 1U << type;
  }
  [[nodiscard]] constexpr bool has(ibv_qp_type type) const { return ((bits_ >> type) & 1) != 0; }

 private:
  uint16_t bits_ = 0;
};

struct alignas(16) RequestKind {
  QpTypes allowed;
  /// Unknown for a request that sends no packet.
  wire::Operation operation = wire::Operation::unknown;
  wire::Extra extra = wire::Extra::none;
  uint8_t completion = 0;
  bool needs_receive = false;
  /// Only its own response completes it, and it takes one of max_rd_atomic slots.
  bool needs_response = false;
  /// RC's opcode for each wire::Position.
  std::array<uint8_t, 4> opcodes{};

  [[nodiscard]] constexpr uint8_t opcode(wire::Transport transport, wire::Position position) const {
    return static_cast<uint8_t>(transport) | opcodes[static_cast<size_t>(position)];
  }
  [[nodiscard]] constexpr bool is_local() const { return operation == wire::Operation::unknown; }
  [[nodiscard]] constexpr bool sends_data() const {
    return operation == wire::Operation::send || operation == wire::Operation::write;
  }
  [[nodiscard]] constexpr bool is_atomic() const {
    return operation == wire::Operation::compare_swap || operation == wire::Operation::fetch_add;
  }
};

/// By enum ibv_wr_opcode.
inline constexpr auto kRequestKinds = [] {
  using enum wire::Operation;
  using enum wire::Extra;
  constexpr QpTypes kReliable{IBV_QPT_RC, IBV_QPT_XRC_SEND};
  constexpr QpTypes kConnected{IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC};
  constexpr QpTypes kAll{IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD};
  std::array<RequestKind, 16> kinds{};
  kinds[IBV_WR_SEND] = {kAll, send, none, IBV_WC_SEND};
  kinds[IBV_WR_SEND_WITH_IMM] = {kAll, send, immediate, IBV_WC_SEND};
  kinds[IBV_WR_SEND_WITH_INV] = {kReliable, send, invalidate, IBV_WC_SEND};
  kinds[IBV_WR_RDMA_WRITE] = {kConnected, write, none, IBV_WC_RDMA_WRITE};
  kinds[IBV_WR_RDMA_WRITE_WITH_IMM] = {kConnected, write, immediate, IBV_WC_RDMA_WRITE};
  kinds[IBV_WR_RDMA_READ] = {kReliable, read, none, IBV_WC_RDMA_READ};
  kinds[IBV_WR_ATOMIC_CMP_AND_SWP] = {kReliable, compare_swap, none, IBV_WC_COMP_SWAP};
  kinds[IBV_WR_ATOMIC_FETCH_AND_ADD] = {kReliable, fetch_add, none, IBV_WC_FETCH_ADD};
  kinds[kWrFlush] = {kReliable, flush, none, kWcFlush};
  kinds[IBV_WR_ATOMIC_WRITE] = {kReliable, atomic_write, none, IBV_WC_ATOMIC_WRITE};
  kinds[IBV_WR_LOCAL_INV] = {kConnected, unknown, none, IBV_WC_LOCAL_INV};
  kinds[IBV_WR_BIND_MW] = {kConnected, unknown, none, IBV_WC_BIND_MW};
  for (RequestKind& kind : kinds) {
    kind.needs_receive = kind.operation == send || kind.extra == immediate;
    kind.needs_response = !kind.is_local() && !kind.sends_data();
    for (size_t index = 0; index < kind.opcodes.size(); ++index) {
      const auto position = static_cast<wire::Position>(index);
      kind.opcodes[index] = wire::opcode_of(wire::Transport::rc, kind.operation, position,
                                            position >= wire::Position::last ? kind.extra : none);
    }
  }
  return kinds;
}();

/// A bit for each enum ibv_wr_opcode that a type of QP has.
constexpr uint16_t opcodes_of(ibv_qp_type type) {
  uint16_t bits = 0;
  for (size_t opcode = 0; opcode < kRequestKinds.size(); ++opcode) {
    if (kRequestKinds[opcode].allowed.has(type)) bits |= 1U << opcode;
  }
  return bits;
}

struct RemoteOperands {
  uint64_t address;
  MemoryKey key;
  uint32_t xrc_srq;
  /// What an atomic adds or swaps in, what an ATOMIC WRITE writes, or a FLUSH's FETH.
  uint64_t value;
  uint64_t compare;
};

/// Holds a copy of the address handle, which the program may destroy straight after posting.
struct DatagramTarget {
  AddressVector vector;
  QpNumber qp;
  uint32_t qkey;
};

// Our own flags of a request. They lie above those that a program may set.
/// The request has begun, and only its own response completes it.
inline constexpr uint8_t kNeedsResponse = 1 << 6;
/// The request's last packet has AckReq, even if no completion is wanted.
inline constexpr uint8_t kAsksForAck = 1 << 7;

struct SendRequest {
  uint64_t id;
  /// Saturates, so that a message that is too long cannot wrap to a valid length.
  uint32_t length;
  /// The immediate, in network order, or the key to invalidate.
  uint32_t extra;
  uint8_t opcode;
  uint8_t flags;
  uint8_t sge_count;
  /// Set if the request has failed, and waits for the earlier ones to complete.
  Cause cause;

  // The engine sets these three when it begins the request.
  Psn first_psn;
  uint32_t packets;
  /// How many earlier requests of the QP needed a receive.
  uint32_t receives_before;

  union {
    RemoteOperands remote;
    DatagramTarget datagram;
    Binding binding;
  };

  [[nodiscard]] const RequestKind& kind() const { return kRequestKinds[opcode]; }
  [[nodiscard]] bool has(uint32_t any_flag) const { return (flags & any_flag) != 0; }
  uint8_t* tail() { return reinterpret_cast<uint8_t*>(this + 1); }
  [[nodiscard]] const uint8_t* tail() const { return reinterpret_cast<const uint8_t*>(this + 1); }
  [[nodiscard]] std::span<const ibv_sge> sges() const {
    return {reinterpret_cast<const ibv_sge*>(this + 1), sge_count};
  }
};

/// Returns the list's whole length.
inline uint64_t copy_sges(uint8_t* to, std::span<const ibv_sge> list) {
  if (list.size() == 1) [[likely]] {
    store(to, list[0]);
    return list[0].length;
  }
  uint64_t length = 0;
  for (size_t i = list.size(); i-- != 0;) {
    store(to + i * sizeof(ibv_sge), list[i]);
    length += list[i].length;
  }
  return length;
}

struct ReceiveRequest {
  uint64_t id;
  /// Saturates at the longest message.
  uint32_t length;
  uint32_t sge_count;

  uint8_t* tail() { return reinterpret_cast<uint8_t*>(this + 1); }
  [[nodiscard]] std::span<const ibv_sge> sges() const {
    return {reinterpret_cast<const ibv_sge*>(this + 1), sge_count};
  }
  void copy_to(ReceiveRequest& other) const {
    other = *this;
    copy_sges(other.tail(), sges());
  }
};

static_assert(sizeof(SendRequest) == 64 && sizeof(ReceiveRequest) == 16);

}  // namespace uroce::roce
