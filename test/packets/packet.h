// RoCE packets as a script writes them. Nothing here comes from the engine's own tables.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "test/support/objects.h"

namespace uroce::packets {

using Data = std::vector<uint8_t>;
using test::Remote;

inline constexpr uint32_t kMtu = 256;

/// Packet `index` of the one long message from which all scripts take their data.
Data chunk(uint32_t index, uint32_t size = kMtu);
/// The start of that message.
inline Data bytes(uint32_t size) { return chunk(0, size); }

enum Place : uint8_t { kFirst, kMiddle, kLast, kOnly };
Place place_of(uint32_t index, uint32_t count);

enum Nak : uint8_t { kSequence = 0x60, kInvalidRequest, kRemoteAccess, kRemoteOperation };
inline constexpr uint8_t kNoCredits = 31;

/// An empty optional takes a default in a packet that goes in, and matches anything in one that
/// is expected out; for the syndrome, any ACK.
struct Packet {
  /// Without the transport's bits, unless `transport` is set.
  uint8_t opcode = 0;
  /// Counted from the first PSN of the direction's requests.
  int32_t psn = 0;
  Data payload;

  std::optional<uint8_t> transport;
  std::optional<uint32_t> qp;
  std::optional<bool> ack_request;
  std::optional<bool> migrated;
  bool solicited = false;
  /// The seven bits beside AckReq, which the standard reserves.
  uint8_t extension_bits = 0;
  uint16_t pkey = 0xFFFF;
  uint8_t version = 0;

  uint64_t address = 0;
  uint32_t key = 0;
  uint32_t length = 0;
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;
  uint64_t original = 0;
  std::optional<uint8_t> syndrome;
  std::optional<uint32_t> msn;
  /// The immediate, or the key to invalidate.
  uint32_t extra = 0;
  uint32_t qkey = 0;
  std::optional<uint32_t> source_qp;
  uint32_t srq = 0;
  uint32_t flush_bits = 0;

  /// Stands for everything after the BTH, which then says `raw_pad` whatever the length.
  std::optional<Data> raw;
  uint8_t raw_pad = 0;

  template <class Field, class Value>
  [[nodiscard]] Packet with(Field Packet::* field, Value value) const {
    Packet changed = *this;
    changed.*field = std::move(value);
    return changed;
  }
  [[nodiscard]] Packet ask(bool asks = true) const { return with(&Packet::ack_request, asks); }
  [[nodiscard]] Packet credits(uint8_t code) const { return with(&Packet::syndrome, code); }
  [[nodiscard]] Packet after(uint32_t messages) const { return with(&Packet::msn, messages); }
  [[nodiscard]] Packet immediate(uint32_t value) const;
  [[nodiscard]] Packet invalidate(uint32_t old_key) const;

  [[nodiscard]] bool is_response() const { return opcode >= 0x0D && opcode <= 0x12; }
  bool operator==(const Packet&) const = default;
};

std::string to_string(const Packet& packet);

// A Last or Only that goes in asks for an ACK, unless ask(false) says otherwise.
Packet send(Place place, int32_t psn, Data payload = {});
Packet write(Place place, int32_t psn, Data payload, Remote target = {}, uint32_t length = 0);
Packet write_only(int32_t psn, Data payload, Remote target);
Packet read(int32_t psn, Remote source, uint32_t length);
Packet fetch_add(int32_t psn, Remote word, uint64_t addend);
Packet compare_swap(int32_t psn, Remote word, uint64_t compare, uint64_t swap);
Packet atomic_write(int32_t psn, Remote word, Data payload);
Packet flush(int32_t psn, Remote range, uint32_t length, uint32_t bits = 1);
Packet datagram(Data payload, uint32_t qkey);

Packet response(Place place, int32_t psn, Data payload = {});
Packet ack(int32_t psn);
Packet nak(int32_t psn, uint8_t code);
Packet rnr_nak(int32_t psn, uint8_t timer);
Packet atomic_ack(int32_t psn, uint64_t original);
Packet cnp();

}  // namespace uroce::packets
