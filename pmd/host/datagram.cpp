#include "pmd/host/datagram.h"

#include <cstddef>

namespace uroce::pmd {
namespace {

using wire::checksum_add;
using wire::checksum_finish;
using wire::Ipv4;
using wire::Ipv6;

// RFC 2113, and RFC 2711 in a hop-by-hop header of its own.
constexpr std::array<uint8_t, 4> kRouterAlert4 = {0x94, 4, 0, 0};
constexpr std::array<uint8_t, 8> kRouterAlert6 = {kProtocolIcmp6, 0, 5, 2, 0, 0, 1, 0};
constexpr uint8_t kNetworkControl = 0xC0;

uint16_t checksum_of(const Envelope& envelope, Bytes message) {
  uint32_t sum = checksum_add(0, message);
  if (envelope.protocol == kProtocolIcmp6) {
    sum += static_cast<uint32_t>(message.size()) + kProtocolIcmp6;
    sum = checksum_add(checksum_add(sum, envelope.source.bytes), envelope.destination.bytes);
  }
  return checksum_finish(sum);
}

std::variant<Datagram, Counter> checked(const Datagram& datagram) {
  if (datagram.message.size() < kShortestMessage) return &Counters::rx_bad_header;
  if (checksum_of(datagram, datagram.message) != 0) return &Counters::rx_bad_checksum;
  return datagram;
}

std::variant<Datagram, Counter> parse_ipv4(const MacAddress& peer, Bytes packet) {
  if (packet.size() < sizeof(Ipv4)) return &Counters::rx_bad_header;
  const auto ip = load<Ipv4>(packet.data());
  const size_t header_size = size_t{4} * (ip.version_and_length & 15);
  if (ip.version_and_length >> 4 != 4 || header_size < sizeof ip || header_size > ip.total_length ||
      ip.total_length > packet.size()) {
    return &Counters::rx_bad_header;
  }
  if (checksum_finish(checksum_add(0, packet.first(header_size))) != 0) {
    return &Counters::rx_bad_checksum;
  }
  if ((ip.protocol != kProtocolIcmp && ip.protocol != kProtocolIgmp) ||
      (ip.fragment & Ipv4::kFragmentBits) != 0) {
    return &Counters::rx_other_protocol;
  }
  const Envelope envelope{peer, IpAddress::from_v4(ip.source), IpAddress::from_v4(ip.destination),
                          ip.protocol, ip.hop_limit};
  return checked({envelope, packet.first(ip.total_length).subspan(header_size)});
}

std::variant<Datagram, Counter> parse_ipv6(const MacAddress& peer, Bytes packet) {
  if (packet.size() < sizeof(Ipv6)) return &Counters::rx_bad_header;
  const auto ip = load<Ipv6>(packet.data());
  if (ip.version_class_flow >> 28 != 6 || sizeof ip + ip.payload_length > packet.size() ||
      ip.source.is_v4() || ip.destination.is_v4()) {
    return &Counters::rx_bad_header;
  }
  Bytes payload = packet.subspan(sizeof ip, ip.payload_length);
  uint8_t protocol = ip.protocol;
  if (protocol == kProtocolHopByHop) {
    const size_t size = payload.size() < 2 ? 8 : 8 * (payload[1] + size_t{1});
    if (size > payload.size()) return &Counters::rx_bad_header;
    protocol = payload[0];
    payload = payload.subspan(size);
  }
  if (protocol != kProtocolIcmp6) return &Counters::rx_other_protocol;
  return checked({{peer, ip.source, ip.destination, protocol, ip.hop_limit}, payload});
}

uint8_t* append(uint8_t* to, Bytes bytes) { return std::ranges::copy(bytes, to).out; }

uint8_t* write_ipv4(uint8_t* to, const Envelope& envelope, Bytes options, size_t message_size) {
  Ipv4 ip{
      .version_and_length = static_cast<uint8_t>(Ipv4::kNoOptions + options.size() / 4),
      .traffic_class = options.empty() ? uint8_t{0} : kNetworkControl,
      .total_length = static_cast<uint16_t>(sizeof(Ipv4) + options.size() + message_size),
      .hop_limit = envelope.hop_limit,
      .protocol = envelope.protocol,
      .source = envelope.source.v4(),
      .destination = envelope.destination.v4(),
  };
  ip.checksum = checksum_finish(checksum_add(checksum_add(0, bytes_of(ip)), options));
  return append(store(to, ip), options);
}

uint8_t* write_ipv6(uint8_t* to, const Envelope& envelope, Bytes options, size_t message_size) {
  const Ipv6 ip{
      .payload_length = static_cast<uint16_t>(options.size() + message_size),
      .protocol = options.empty() ? envelope.protocol : kProtocolHopByHop,
      .hop_limit = envelope.hop_limit,
      .source = envelope.source,
      .destination = envelope.destination,
  };
  return append(store(to, ip), options);
}

}  // namespace

std::variant<Datagram, Counter> parse_datagram(const Frame& frame) {
  const wire::Ethernet& header = frame.header;
  if (header.type == wire::kEtherTypeIpv4) return parse_ipv4(header.source, frame.payload);
  if (header.type == wire::kEtherTypeIpv6) return parse_ipv6(header.source, frame.payload);
  return &Counters::rx_other_protocol;
}

bool Sender::forward(const Frame& frame) {
  uint8_t* payload = start_frame(frame.header, frame.payload.size());
  if (payload != nullptr) append(payload, frame.payload);
  return payload != nullptr;
}

void Sender::send(const MacAddress& peer, const Arp& arp) {
  forward({{peer, network_.status().mac, wire::kEtherTypeArp}, bytes_of(arp)});
}

bool Sender::send(const Envelope& envelope, const MessageHeader& header,
                  std::initializer_list<Bytes> body) {
  const bool v4 = envelope.destination.is_v4();
  Bytes options;
  if (envelope.hop_limit == 1) options = v4 ? Bytes(kRouterAlert4) : Bytes(kRouterAlert6);
  size_t size = sizeof header;
  for (const Bytes part : body) size += part.size();

  const uint16_t type = v4 ? wire::kEtherTypeIpv4 : wire::kEtherTypeIpv6;
  uint8_t* packet = start_frame({envelope.peer, network_.status().mac, type},
                                (v4 ? sizeof(Ipv4) : sizeof(Ipv6)) + options.size() + size);
  if (packet == nullptr) return false;
  uint8_t* message = (v4 ? write_ipv4 : write_ipv6)(packet, envelope, options, size);
  uint8_t* end = store(message, header);
  for (const Bytes part : body) end = append(end, part);
  store(message + offsetof(MessageHeader, checksum), Be16(checksum_of(envelope, {message, size})));
  return true;
}

// Returns where the payload goes, or null.
uint8_t* Sender::start_frame(wire::Ethernet header, size_t payload_size) {
  FrameQueue& queue = network_.outgoing();
  if (queue.room() == 0 || payload_size > network_.status().mtu) {
    ++counters_.tx_control_drops;
    return nullptr;
  }
  const size_t tag_size = network_.vlan_id() == 0 ? 0 : sizeof(wire::VlanTag);
  uint8_t* frame = queue.push(sizeof header + tag_size + payload_size).data();
  network_.note_outgoing();
  if (tag_size == 0) return store(frame, header);
  const wire::VlanTag tag{network_.vlan_id(), header.type};
  header.type = wire::kEtherTypeVlan;
  return store(store(frame, header), tag);
}

}  // namespace uroce::pmd
