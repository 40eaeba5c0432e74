// The one table that says what each opcode means and where its headers lie.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "roce/wire/headers.h"

namespace uroce::wire {

/// The top three bits of an opcode.
enum class Transport : uint8_t { rc = 0x00, uc = 0x20, ud = 0x60, cnp = 0x80, xrc = 0xA0 };

inline constexpr uint8_t kTransportMask = 0xE0;

constexpr Transport transport_of(uint8_t opcode) {
  return static_cast<Transport>(opcode & kTransportMask);
}

enum class Operation : uint8_t {
  unknown,
  send,
  write,
  read,
  compare_swap,
  fetch_add,
  flush,
  atomic_write,
  read_response,
  ack,
  atomic_ack,
  cnp,
};

/// Where a packet stands in its message.
enum class Position : uint8_t { middle = 0, first = 1, last = 2, only = 3 };

constexpr Position position_of(bool first, bool last) {
  return static_cast<Position>((first ? 1 : 0) | (last ? 2 : 0));
}

/// What the last packet of a SEND or WRITE carries beside its data.
enum class Extra : uint8_t { none, immediate, invalidate };

/// The extension headers, in the order in which they follow the BTH.
enum class Header : uint8_t { xrc, deth, feth, reth, atomic, aeth, atomic_ack, extra };
inline constexpr std::array<uint8_t, 8> kHeaderSizes = {
    sizeof(XrcEth),    sizeof(Deth), sizeof(Feth),         sizeof(Reth),
    sizeof(AtomicEth), sizeof(Aeth), sizeof(AtomicAckEth), sizeof(Immediate)};

struct alignas(16) OpcodeInfo {
  Operation operation = Operation::unknown;
  Position position = Position::only;
  Extra extra = Extra::none;
  bool has_payload = false;
  /// Of the BTH and its extension headers.
  uint8_t size = sizeof(Bth);
  /// From the start of the BTH; 0 where the header is absent.
  std::array<uint8_t, kHeaderSizes.size()> offsets{};

  [[nodiscard]] constexpr uint8_t offset(Header header) const {
    return offsets[static_cast<size_t>(header)];
  }
  [[nodiscard]] constexpr bool has(Header header) const { return offset(header) != 0; }
  [[nodiscard]] constexpr bool first() const { return (static_cast<int>(position) & 1) != 0; }
  [[nodiscard]] constexpr bool last() const { return (static_cast<int>(position) & 2) != 0; }
  [[nodiscard]] constexpr bool is_response() const {
    return operation >= Operation::read_response && operation <= Operation::atomic_ack;
  }
};

inline constexpr uint8_t kCnpOpcode = 0x81;

namespace detail {

template <class... Headers>
constexpr uint32_t with(Headers... headers) {
  return (0U | ... | (1U << static_cast<int>(headers)));
}

struct Row {
  uint8_t code;
  std::string_view name;
  Operation operation;
  Position position;
  uint32_t headers = 0;
  Extra extra = Extra::none;
};

/// RC's opcodes. The other transports take theirs from these.
constexpr auto rows() {
  using enum Operation;
  using enum Position;
  using enum Extra;
  constexpr uint32_t kReth = with(Header::reth);
  constexpr uint32_t kAeth = with(Header::aeth);
  return std::to_array<Row>({
      {0x00, "send_first", send, first},
      {0x01, "send_middle", send, middle},
      {0x02, "send_last", send, last},
      {0x03, "send_last_immediate", send, last, 0, immediate},
      {0x04, "send_only", send, only},
      {0x05, "send_only_immediate", send, only, 0, immediate},
      {0x06, "write_first", write, first, kReth},
      {0x07, "write_middle", write, middle},
      {0x08, "write_last", write, last},
      {0x09, "write_last_immediate", write, last, 0, immediate},
      {0x0A, "write_only", write, only, kReth},
      {0x0B, "write_only_immediate", write, only, kReth, immediate},
      {0x0C, "read_request", read, only, kReth},
      {0x0D, "read_response_first", read_response, first, kAeth},
      {0x0E, "read_response_middle", read_response, middle},
      {0x0F, "read_response_last", read_response, last, kAeth},
      {0x10, "read_response_only", read_response, only, kAeth},
      {0x11, "ack", ack, only, kAeth},
      {0x12, "atomic_ack", atomic_ack, only, with(Header::aeth, Header::atomic_ack)},
      {0x13, "compare_swap", compare_swap, only, with(Header::atomic)},
      {0x14, "fetch_add", fetch_add, only, with(Header::atomic)},
      {0x16, "send_last_invalidate", send, last, 0, invalidate},
      {0x17, "send_only_invalidate", send, only, 0, invalidate},
      {0x1C, "flush", flush, only, with(Header::feth, Header::reth)},
      {0x1D, "atomic_write", atomic_write, only, kReth},
  });
}

constexpr OpcodeInfo lay_out(const Row& row, uint32_t more_headers) {
  using enum Operation;
  OpcodeInfo info{row.operation, row.position, row.extra};
  info.has_payload = row.operation == send || row.operation == write ||
                     row.operation == read_response || row.operation == atomic_write;
  uint32_t headers = row.headers | more_headers;
  if (row.extra != Extra::none) headers |= with(Header::extra);
  for (size_t header = 0; header < kHeaderSizes.size(); ++header) {
    if (((headers >> header) & 1) == 0) continue;
    info.offsets[header] = info.size;
    info.size += kHeaderSizes[header];
  }
  return info;
}

constexpr auto opcode_table() {
  std::array<OpcodeInfo, 256> table{};
  for (const Row& row : rows()) {
    const auto entry = [&](Transport transport) -> OpcodeInfo& {
      return table[static_cast<uint8_t>(transport) | row.code];
    };
    const OpcodeInfo plain = entry(Transport::rc) = lay_out(row, 0);
    entry(Transport::xrc) = plain.is_response() ? plain : lay_out(row, with(Header::xrc));
    if (row.code <= 0x0B) entry(Transport::uc) = plain;
    if (row.code == 0x04 || row.code == 0x05)
      entry(Transport::ud) = lay_out(row, with(Header::deth));
  }
  table[kCnpOpcode] = {.operation = Operation::cnp, .has_payload = true};
  return table;
}

constexpr size_t code_slot(Operation operation, Position position, Extra extra) {
  return (static_cast<size_t>(operation) * 4 + static_cast<size_t>(extra)) * 4 +
         static_cast<size_t>(position);
}

constexpr auto code_table() {
  std::array<uint8_t, code_slot(Operation::cnp, Position::middle, Extra::none)> table{};
  for (const Row& row : rows()) table[code_slot(row.operation, row.position, row.extra)] = row.code;
  return table;
}

inline constexpr auto kCodes = code_table();

}  // namespace detail

inline constexpr std::array<OpcodeInfo, 256> kOpcodes = detail::opcode_table();

constexpr uint8_t opcode_of(Transport transport, Operation operation,
                            Position position = Position::only, Extra extra = Extra::none) {
  return static_cast<uint8_t>(transport) |
         detail::kCodes[detail::code_slot(operation, position, extra)];
}

/// Such as "rc_write_first"; empty for an opcode that has no meaning.
std::string opcode_name(uint8_t opcode);

}  // namespace uroce::wire
