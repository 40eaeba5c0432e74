#include "test/packets/codec.h"

#include <algorithm>

namespace uroce::packets {
namespace {

constexpr uint8_t kUdBits = 0x60;
constexpr uint8_t kXrcBits = 0xA0;
constexpr size_t kUdpSize = 8;
constexpr size_t kIcrcSize = 4;
constexpr size_t kShortestFrame = 60;

struct Writer {
  Frame frame;
  bool noisy = false;

  void field(size_t size, uint64_t value) {
    while (size-- > 0) frame.push_back(static_cast<uint8_t>(value >> (8 * size)));
  }
  template <class T>
  void field(size_t size, const std::optional<T>& value) {
    field(size, value.value());
  }
  void reserved(size_t size) { field(size, noisy ? UINT64_MAX : 0); }
  void append(Bytes more) { frame.insert(frame.end(), more.begin(), more.end()); }
};

struct Reader {
  Bytes rest;

  Bytes take(size_t size) {
    CHECK(size <= rest.size());
    const Bytes taken = rest.first(size);
    rest = rest.subspan(size);
    return taken;
  }
  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (const uint8_t byte : take(size)) value = value << 8 | byte;
    return value;
  }
  template <class T>
  void field(size_t size, T& value) {
    value = number(size);
  }
  void reserved(size_t size) { take(size); }
};

// One description of the extension headers serves both directions.
void extension_headers(auto& io, Packet& packet) {
  const auto any_of = [&](std::initializer_list<int> codes) {
    return std::ranges::count(codes, packet.opcode) != 0;
  };
  if (packet.transport == kXrcBits && !packet.is_response()) {
    io.reserved(1);
    io.field(3, packet.srq);
  }
  if (packet.transport == kUdBits) {
    io.field(4, packet.qkey);
    io.reserved(1);
    io.field(3, packet.source_qp);
  }
  if (packet.opcode == 0x1C) {
    io.reserved(3);
    io.field(1, packet.flush_bits);
  }
  if (any_of({0x06, 0x0A, 0x0B, 0x0C, 0x13, 0x14, 0x1C, 0x1D})) {
    io.field(8, packet.address);
    io.field(4, packet.key);
    if (any_of({0x13, 0x14})) {
      io.field(8, packet.swap_or_add);
      io.field(8, packet.compare);
    } else {
      io.field(4, packet.length);
    }
  }
  if (any_of({0x0D, 0x0F, 0x10, 0x11, 0x12})) {
    io.field(1, packet.syndrome);
    io.field(3, packet.msn);
  }
  if (packet.opcode == 0x12) io.field(8, packet.original);
  if (any_of({0x03, 0x05, 0x09, 0x0B, 0x16, 0x17})) io.field(4, packet.extra);
}

Data transport_bytes(Packet& packet, bool noisy) {
  const size_t pad = packet.raw ? packet.raw_pad : (4 - packet.payload.size() % 4) % 4;
  Writer out{.noisy = noisy};
  const uint8_t opcode = packet.transport.value() | packet.opcode;
  const uint8_t migrated = packet.migrated.value_or(true) ? 0x40 : 0;
  out.field(1, opcode);
  out.field(1, (packet.solicited ? 0x80 : 0) | migrated | pad << 4 | packet.version);
  out.field(2, packet.pkey);
  // A CNP has BECN set.
  const uint8_t becn = opcode == 0x81 ? 0x40 : 0;
  out.field(1, noisy ? 0xFF : becn);
  out.field(3, packet.qp);
  out.field(
      1, (packet.ack_request.value_or(false) ? 0x80 : 0) | (noisy ? 0x7F : packet.extension_bits));
  out.field(3, packet.psn);
  if (packet.raw) {
    out.append(*packet.raw);
    return out.frame;
  }
  extension_headers(out, packet);
  out.append(packet.payload);
  out.reserved(pad);
  return out.frame;
}

Data ip_header(const Envelope& envelope, size_t udp_length) {
  Writer out;
  if (!envelope.source.is_v4()) {
    out.field(4, 6U << 28 | envelope.traffic_class << 20 | envelope.flow_label);
    out.field(2, udp_length);
    out.append(Data{17, envelope.hop_limit});
    out.append(envelope.source.bytes);
    out.append(envelope.destination.bytes);
    return out.frame;
  }
  out.append(Data{0x45, envelope.traffic_class});
  out.field(2, 20 + udp_length);
  out.field(2, envelope.ip_id);
  out.append(Data{0x40, 0, envelope.hop_limit, 17, 0, 0});
  out.append(envelope.source.v4());
  out.append(envelope.destination.v4());
  uint32_t sum = 0;
  for (Reader words{out.frame}; !words.rest.empty();) sum += words.number(2);
  while (sum > 0xFFFF) sum = (sum & 0xFFFF) + (sum >> 16);
  store(&out.frame[10], Be16(~sum));
  return out.frame;
}

uint32_t icrc_of(Data datagram, size_t ip_size) {
  if (ip_size == 20) {
    for (const size_t at : {1, 8, 10, 11}) datagram[at] = 0xFF;
  } else {
    datagram[0] |= 0x0F;
    for (const size_t at : {1, 2, 3, 7}) datagram[at] = 0xFF;
  }
  for (const size_t at : {6, 7, 12}) datagram[ip_size + at] = 0xFF;
  uint32_t crc = 0xDEBB20E3;  // after eight bytes of ones
  for (const uint8_t byte : datagram) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
  }
  return ~crc;
}

Envelope read_envelope(Reader& in) {
  Envelope envelope;
  envelope.destination_mac = load<MacAddress>(in.take(6).data());
  envelope.source_mac = load<MacAddress>(in.take(6).data());
  uint64_t type = in.number(2);
  if (type == 0x8100) {
    in.field(2, envelope.vlan);
    type = in.number(2);
  }
  if (type == 0x0800) {
    envelope.traffic_class = in.number(2) & 0xFF;
    envelope.ip_id = in.number(4) & 0xFFFF;
    envelope.hop_limit = in.take(6)[2];
    envelope.source = IpAddress::from_v4(load<Ipv4Bytes>(in.take(4).data()));
    envelope.destination = IpAddress::from_v4(load<Ipv4Bytes>(in.take(4).data()));
  } else {
    const uint64_t first = in.number(4);
    envelope.traffic_class = first >> 20 & 0xFF;
    envelope.flow_label = first & 0xFFFFF;
    envelope.hop_limit = in.take(4)[3];
    envelope.source = load<IpAddress>(in.take(16).data());
    envelope.destination = load<IpAddress>(in.take(16).data());
  }
  envelope.source_port = in.number(4) >> 16;
  const uint64_t udp_length = in.number(4) >> 16;
  in.rest = in.take(udp_length - kUdpSize - kIcrcSize);
  return envelope;
}

}  // namespace

Frame encode(const Envelope& envelope, Packet packet) {
  const Data transport = transport_bytes(packet, envelope.noisy);
  const size_t udp_length = kUdpSize + transport.size() + kIcrcSize;
  Writer datagram{ip_header(envelope, udp_length)};
  const size_t ip_size = datagram.frame.size();
  for (const size_t field : {size_t{envelope.source_port}, size_t{4791}, udp_length, size_t{0}}) {
    datagram.field(2, field);
  }
  datagram.append(transport);

  Writer out;
  out.append(envelope.destination_mac.bytes);
  out.append(envelope.source_mac.bytes);
  if (envelope.vlan) out.field(4, 0x8100'0000 | *envelope.vlan);
  out.field(2, envelope.source.is_v4() ? 0x0800 : 0x86DD);
  out.append(datagram.frame);
  out.field(kIcrcSize, __builtin_bswap32(icrc_of(datagram.frame, ip_size)));
  return out.frame;
}

Decoded decode(const Frame& frame) {
  Reader in{frame};
  const Envelope envelope = read_envelope(in);
  Packet packet;
  const Bytes start = in.take(2);
  packet.transport = start[0] & 0xE0;
  packet.opcode = start[0] & 0x1F;
  packet.solicited = (start[1] & 0x80) != 0;
  packet.migrated = (start[1] & 0x40) != 0;
  in.field(2, packet.pkey);
  packet.qp = in.number(4) & 0xFFFFFF;
  const auto bits = static_cast<uint8_t>(in.number(1));
  packet.ack_request = bits >= 0x80;
  packet.extension_bits = bits & 0x7F;
  in.field(3, packet.psn);
  extension_headers(in, packet);
  const Bytes payload = in.take(in.rest.size() - (start[1] >> 4 & 3));
  packet.payload.assign(payload.begin(), payload.end());

  Frame again = encode(envelope, packet);
  again.resize(std::max(again.size(), kShortestFrame));
  if (again != frame) {
    test::fail(text("byte ", std::ranges::mismatch(again, frame).in2 - frame.begin(),
                    " is wrong in the frame of ", packet));
  }
  return {envelope, packet};
}

}  // namespace uroce::packets
