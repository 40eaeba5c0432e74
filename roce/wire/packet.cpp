#include "roce/wire/packet.h"

#include <algorithm>
#include <atomic>

#include "roce/wire/icrc.h"

namespace uroce::wire {
namespace {

// Each step reads the headers from `head`, which starts with the same bytes as `datagram`.

// The IP checksum goes unchecked: the ICRC covers every field of the header that we act on.
Verdict parse_ipv4(const uint8_t* head, Bytes& datagram, Packet& packet) {
  if (datagram.size() < sizeof(Ipv4)) return Verdict::malformed;
  const auto ip = load<Ipv4>(head);
  if (ip.protocol != kProtocolUdp) return Verdict::not_roce;
  if (ip.version_and_length != Ipv4::kNoOptions || (ip.fragment & Ipv4::kFragmentBits) != 0 ||
      ip.total_length > datagram.size()) {
    return Verdict::malformed;
  }
  packet.source = IpAddress::from_v4(ip.source);
  packet.destination = IpAddress::from_v4(ip.destination);
  packet.ip_header = {head, sizeof ip};
  datagram = datagram.first(ip.total_length);
  return Verdict::good;
}

Verdict parse_ipv6(const uint8_t* head, Bytes& datagram, Packet& packet) {
  if (datagram.size() < sizeof(Ipv6)) return Verdict::malformed;
  const auto ip = load<Ipv6>(head);
  if (ip.protocol != kProtocolUdp) return Verdict::not_roce;
  // A mapped address in an IPv6 header would pass for the IPv4 peer that it names.
  if (ip.version_class_flow >> 28 != 6 || sizeof ip + ip.payload_length > datagram.size() ||
      ip.source.is_v4() || ip.destination.is_v4()) {
    return Verdict::malformed;
  }
  packet.source = ip.source;
  packet.destination = ip.destination;
  packet.ip_header = {head, sizeof ip};
  datagram = datagram.first(sizeof ip + ip.payload_length);
  return Verdict::good;
}

Verdict parse_transport(const uint8_t* head, Bytes datagram, Packet& packet) {
  const size_t ip_size = packet.ip_header.size();
  if (datagram.size() < ip_size + sizeof(Udp)) return Verdict::malformed;
  const auto udp = load<Udp>(head + ip_size);
  if (udp.destination_port != kRocePort) return Verdict::not_roce;
  if (udp.length != datagram.size() - ip_size || udp.length % 4 != 0 ||
      udp.length < sizeof udp + sizeof(Bth) + kIcrcSize) {
    return Verdict::malformed;
  }
  if (datagram.size() < kShortestIpv6Packet) datagram = {head, datagram.size()};
  if (!icrc_matches(datagram)) return Verdict::bad_icrc;

  packet.transport = head + ip_size + sizeof udp;
  packet.bth = load<Bth>(packet.transport);
  if ((packet.bth.flags & Bth::kVersionMask) != 0) return Verdict::bad_version;
  packet.info = &kOpcodes[packet.bth.opcode];
  const size_t size = udp.length - sizeof udp - kIcrcSize;
  const size_t overhead = packet.info->size + packet.bth.pad();
  if (size < overhead) return Verdict::malformed;
  packet.payload = datagram.subspan(ip_size + sizeof udp + packet.info->size, size - overhead);
  return Verdict::good;
}

[[gnu::flatten]] Verdict parse_frame(const uint8_t* head, Bytes frame, Packet& packet) {
  if (frame.size() < sizeof(Ethernet) + sizeof(VlanTag)) return Verdict::malformed;
  uint16_t type = load<Ethernet>(head).type;
  size_t offset = sizeof(Ethernet);
  packet.tagged = type == kEtherTypeVlan;
  if (packet.tagged) {
    const auto tag = load<VlanTag>(head + offset);
    packet.vlan = tag.control;
    type = tag.type;
    offset += sizeof tag;
  }
  head += offset;
  Bytes datagram = frame.subspan(offset);
  Verdict verdict = Verdict::not_roce;
  if (type == kEtherTypeIpv4) verdict = parse_ipv4(head, datagram, packet);
  if (type == kEtherTypeIpv6) verdict = parse_ipv6(head, datagram, packet);
  return verdict == Verdict::good ? parse_transport(head, datagram, packet) : verdict;
}

}  // namespace

QpNumber peek_destination(Bytes frame) {
  size_t offset = sizeof(Ethernet);
  if (frame.size() <= offset + sizeof(VlanTag)) return {};
  if (load<Be16>(&frame[offsetof(Ethernet, type)]) == kEtherTypeVlan) offset += sizeof(VlanTag);
  offset += (frame[offset] >> 4 == 4 ? sizeof(Ipv4) : sizeof(Ipv6)) + sizeof(Udp);
  return offset + sizeof(Bth) <= frame.size() ? load<Bth>(&frame[offset]).qp() : QpNumber{};
}

Verdict parse(Bytes frame, Packet& packet) { return parse_frame(frame.data(), frame, packet); }

Verdict parse_exposed(Bytes frame, HeaderCopy& headers, Packet& packet) {
  if (frame.size() > headers.size()) {
    headers = load<HeaderCopy>(frame.data());
  } else {
    std::copy_n(frame.data(), frame.size(), headers.data());
    frame = {headers.data(), frame.size()};
  }
  // Or the compiler could go back to the frame for what it has copied.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return parse_frame(headers.data(), frame, packet);
}

}  // namespace uroce::wire
