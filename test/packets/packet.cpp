#include "test/packets/packet.h"

#include <array>

namespace uroce::packets {

Data chunk(uint32_t index, uint32_t size) {
  static const Data kMessage = test::pattern(size_t{512} * kMtu);
  CHECK(index * kMtu + size <= kMessage.size());
  const auto start = kMessage.begin() + index * kMtu;
  return {start, start + size};
}

Place place_of(uint32_t index, uint32_t count) {
  if (index == 0) return count == 1 ? kOnly : kFirst;
  return index + 1 == count ? kLast : kMiddle;
}

Packet Packet::immediate(uint32_t value) const {
  return with(&Packet::opcode, opcode + 1).with(&Packet::extra, value);
}

Packet Packet::invalidate(uint32_t old_key) const {
  return with(&Packet::opcode, opcode == 0x02 ? 0x16 : 0x17).with(&Packet::extra, old_key);
}

std::string to_string(const Packet& packet) {
  std::string line = text("{opcode ", packet.opcode, ", PSN ", packet.psn);
  const auto add = [&line](const char* name, auto value) {
    if constexpr (requires { *value; }) {
      if (value) line += text(", ", name, " ", +*value);
    } else if (value != 0) {
      line += text(", ", name, " ", +value);
    }
  };
  add("AckReq", packet.ack_request);
  add("MigReq", packet.migrated);
  add("solicited", packet.solicited);
  add("P_Key", packet.pkey == 0xFFFF ? 0 : packet.pkey);
  add("syndrome", packet.syndrome);
  add("MSN", packet.msn);
  add("address", packet.address);
  add("key", packet.key);
  add("length", packet.length);
  add("swap or add", packet.swap_or_add);
  add("compare", packet.compare);
  add("original", packet.original);
  add("extra", packet.extra);
  add("Q_Key", packet.qkey);
  add("SRQ", packet.srq);
  add("FETH", packet.flush_bits);
  add("bytes", packet.payload.size());
  if (!packet.payload.empty()) add("first byte", packet.payload.front());
  return line + "}";
}

Packet send(Place place, int32_t psn, Data payload) {
  return {std::array<uint8_t, 4>{0x00, 0x01, 0x02, 0x04}.at(place), psn, std::move(payload)};
}

Packet write(Place place, int32_t psn, Data payload, Remote target, uint32_t length) {
  return {.opcode = std::array<uint8_t, 4>{0x06, 0x07, 0x08, 0x0A}.at(place),
          .psn = psn,
          .payload = std::move(payload),
          .address = target.address,
          .key = target.key,
          .length = length};
}

Packet write_only(int32_t psn, Data payload, Remote target) {
  const auto length = static_cast<uint32_t>(payload.size());
  return write(kOnly, psn, std::move(payload), target, length);
}

Packet read(int32_t psn, Remote source, uint32_t length) {
  return write(kOnly, psn, {}, source, length).with(&Packet::opcode, 0x0C);
}

Packet fetch_add(int32_t psn, Remote word, uint64_t addend) {
  return {
      .opcode = 0x14, .psn = psn, .address = word.address, .key = word.key, .swap_or_add = addend};
}

Packet compare_swap(int32_t psn, Remote word, uint64_t compare, uint64_t swap) {
  return fetch_add(psn, word, swap).with(&Packet::opcode, 0x13).with(&Packet::compare, compare);
}

Packet atomic_write(int32_t psn, Remote word, Data payload) {
  return write(kOnly, psn, std::move(payload), word, 8).with(&Packet::opcode, 0x1D);
}

Packet flush(int32_t psn, Remote range, uint32_t length, uint32_t bits) {
  return read(psn, range, length).with(&Packet::opcode, 0x1C).with(&Packet::flush_bits, bits);
}

Packet datagram(Data payload, uint32_t qkey) {
  return send(kOnly, 0, std::move(payload)).with(&Packet::qkey, qkey);
}

Packet response(Place place, int32_t psn, Data payload) {
  return {std::array<uint8_t, 4>{0x0D, 0x0E, 0x0F, 0x10}.at(place), psn, std::move(payload)};
}

Packet ack(int32_t psn) { return {0x11, psn}; }

Packet nak(int32_t psn, uint8_t code) { return ack(psn).with(&Packet::syndrome, code); }

Packet rnr_nak(int32_t psn, uint8_t timer) { return nak(psn, 0x20 | timer); }

Packet atomic_ack(int32_t psn, uint64_t original) {
  return {.opcode = 0x12, .psn = psn, .original = original};
}

Packet cnp() { return {.opcode = 0x01, .transport = 0x80, .raw = Data(16)}; }

}  // namespace uroce::packets
