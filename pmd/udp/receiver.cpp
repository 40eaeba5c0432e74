#include "pmd/udp/receiver.h"

#include <netinet/udp.h>

#include "pmd/kernel/no_cancel.h"
#include "pmd/kernel/sockaddr.h"

namespace uroce::udp {
namespace {

constexpr size_t kShortestSegment = sizeof(wire::Bth) + wire::kIcrcSize;

/// Sets the identification of a header that has none, and updates its checksum (RFC 1624).
void set_id(uint8_t* header, uint16_t id) {
  uint8_t* checksum = header + offsetof(wire::Ipv4, checksum);
  const auto sum = static_cast<uint16_t>(~load<Be16>(checksum));
  store(header + offsetof(wire::Ipv4, id), Be16(id));
  store(checksum, Be16(wire::checksum_finish(uint32_t{sum} + id)));
}

}  // namespace

Receiver::Receiver(const UdpNetwork& network, Counters& counters)
    : network_(network), counters_(counters) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.data = {buffers_->datagrams[i].data(), kMaxDatagramSize};
    messages_[i].msg_hdr = {&slot.source,  sizeof slot.source, &slot.data, 1,
                            &slot.control, sizeof slot.control};
  }
}

void Receiver::read(int socket) {
  constexpr size_t kBytesPerRead = 64 * 1024;
  for (mmsghdr& message : std::span(messages_).first(count_)) {
    message.msg_hdr.msg_namelen = sizeof(Slot::source);
    message.msg_hdr.msg_controllen = sizeof(Slot::control);
  }
  const NoCancel no_cancel;
  next_ = 0;
  count_ = std::max(recvmmsg(socket, messages_.data(), batch_, 0, nullptr), 0);
  if (count_ == 0) return;
  counters_.udp_rx_datagrams += count_;
  size_t bytes = 1;
  for (const mmsghdr& message : std::span(messages_).first(count_)) bytes += message.msg_len;
  batch_ = std::clamp<size_t>(kBytesPerRead * count_ / bytes, 2, messages_.size());
}

std::span<const wire::RxFrame> Receiver::next_burst() {
  burst_size_ = 0;
  next_frame_ = buffers_->frames.data();
  while (has_datagrams() && burst_size_ < burst_.size()) {
    if (!datagram_.rest.empty() || open(messages_[next_])) add_segments();
    if (datagram_.rest.empty()) ++next_;
  }
  return {burst_.data(), burst_size_};
}

bool Receiver::open(mmsghdr& message) {
  const Slot& slot = slots_[next_];
  const Bytes data(static_cast<const uint8_t*>(slot.data.iov_base), message.msg_len);
  Datagram& datagram = datagram_;
  datagram.segment_size = data.size();
  datagram.source = ip_of(reinterpret_cast<const sockaddr*>(&slot.source)).value_or(IpAddress{});
  // Both families have the port in the same place.
  datagram.source_port = ntohs(slot.source.sin6_port);
  datagram.destination = {};
  datagram.headers_for = 0;
  for_each_control_message(message.msg_hdr, [&datagram](int key, const uint8_t* value) {
    switch (key) {
      case control_key(IPPROTO_UDP, UDP_GRO):
        datagram.segment_size = load<int>(value);
        break;
      case control_key(IPPROTO_IP, IP_PKTINFO):
        datagram.destination =
            IpAddress::from_v4(load<Ipv4Bytes>(value + offsetof(in_pktinfo, ipi_addr)));
        break;
      case control_key(IPPROTO_IPV6, IPV6_PKTINFO):
        datagram.destination = load<IpAddress>(value + offsetof(in6_pktinfo, ipi6_addr));
        break;
      case control_key(IPPROTO_IP, IP_TOS):
        datagram.traffic_class = *value;
        break;
      case control_key(IPPROTO_IPV6, IPV6_TCLASS):
        datagram.traffic_class = static_cast<uint8_t>(load<int>(value));
        break;
      case control_key(IPPROTO_IP, IP_TTL):
      case control_key(IPPROTO_IPV6, IPV6_HOPLIMIT):
        datagram.hop_limit = static_cast<uint8_t>(load<int>(value));
        break;
      default:
        break;
    }
  });
  // A socket on an interface also gets broadcasts, and what is sent to the host's other addresses.
  if (!network_.is_ours(datagram.destination) && !datagram.destination.is_multicast()) {
    ++counters_.rx_other_address;
    return false;
  }
  if (data.size() < kShortestSegment) {
    const bool is_local = datagram.source == datagram.destination;
    if (!is_local || !on_short_datagram || !on_short_datagram(data)) ++counters_.rx_bad_header;
    return false;
  }
  datagram.rest = data;
  return true;
}

void Receiver::build_headers(size_t segment_size) {
  Datagram& datagram = datagram_;
  const IpAddress& from = datagram.source;
  const IpAddress& to = datagram.destination;
  const MacAddress& own = network_.status().mac;
  const auto udp_length = static_cast<uint16_t>(sizeof(wire::Udp) + segment_size);
  uint8_t* at = store(datagram.headers.data(),
                      wire::Ethernet{to.is_multicast() ? to.multicast_mac() : own,
                                     network_.is_ours(from) ? own : kRemoteMac,
                                     to.is_v4() ? wire::kEtherTypeIpv4 : wire::kEtherTypeIpv6});
  if (to.is_v4()) {
    wire::Ipv4 ip{.traffic_class = datagram.traffic_class,
                  .total_length = static_cast<uint16_t>(sizeof ip + udp_length),
                  .hop_limit = datagram.hop_limit,
                  .protocol = wire::kProtocolUdp,
                  .source = from.v4(),
                  .destination = to.v4()};
    const auto bytes = std::bit_cast<std::array<uint8_t, sizeof ip>>(ip);
    ip.checksum = wire::checksum_finish(wire::checksum_add(0, bytes));
    at = store(at, ip);
  } else {
    at = store(at, wire::Ipv6{6U << 28 | uint32_t{datagram.traffic_class} << 20, udp_length,
                              wire::kProtocolUdp, datagram.hop_limit, from, to});
  }
  at = store(at, wire::Udp{datagram.source_port, wire::kRocePort, udp_length});
  datagram.header_size = at - datagram.headers.data();
  datagram.headers_for = segment_size;
}

// Copying a segment behind its headers also computes the ICRC that it has with identification 0.
void Receiver::add_segments() {
  constexpr size_t kCacheLine = 64;
  Datagram& datagram = datagram_;
  const size_t size = std::min(datagram.segment_size, datagram.rest.size());
  if (size != datagram.headers_for) build_headers(size);
  const size_t packet_size = datagram.header_size - sizeof(wire::Ethernet) + size;
  if (size < kShortestSegment || size % 4 != 0 || packet_size > kMaxMtu) {
    ++(packet_size > kMaxMtu ? counters_.rx_oversize : counters_.rx_bad_header);
    datagram.rest = {};
    return;
  }
  const size_t count = std::min(datagram.rest.size() / size, burst_.size() - burst_size_);
  const size_t frame_size = datagram.header_size + size;
  const size_t stride = (frame_size + kCacheLine - 1) / kCacheLine * kCacheLine;
  // All headers come first: the CPU would stall on reading one that it has only just written.
  for (size_t i = 0; i < count; ++i) {
    uint8_t* frame = next_frame_ + i * stride;
    store(frame, datagram.headers);
    store(frame + datagram.header_size, load<wire::Bth>(&datagram.rest[i * size]));
  }
  for (size_t i = 0; i < count; ++i, next_frame_ += stride) {
    const Bytes segment = datagram.rest.subspan(i * size, size);
    const MutableBytes packet(next_frame_ + sizeof(wire::Ethernet), packet_size);
    wire::copy_and_seal(packet.data(), packet_size - size + sizeof(wire::Bth),
                        segment.subspan(sizeof(wire::Bth), size - kShortestSegment));
    const bool is_intact =
        settle_id(packet, load<uint32_t>(&segment[size - wire::kIcrcSize]), count > 1);
    burst_[burst_size_++] = {
        .data = next_frame_, .size = static_cast<uint32_t>(frame_size), .icrc_checked = is_intact};
  }
  datagram.rest = datagram.rest.subspan(count * size);
}

bool Receiver::settle_id(MutableBytes packet, uint32_t received_icrc, bool has_siblings) {
  uint8_t* icrc = &packet[packet.size() - wire::kIcrcSize];
  const uint32_t difference = load<uint32_t>(icrc) ^ received_icrc;
  const uint16_t expected = std::exchange(expected_id_, 1);
  if (difference == 0) return true;
  store(icrc, received_icrc);
  const bool is_v4 = datagram_.destination.is_v4();
  uint16_t id = expected;
  if (!is_v4 || !has_siblings || id >= kMaxSegments ||
      difference != id_changes_.of(id, packet.size())) {
    const Syndrome syndrome(difference, packet.size());
    if (!is_v4 || !syndrome.id()) {
      note_bad_icrc(syndrome);
      return false;
    }
    id = *syndrome.id();
    if (id != expected) ++counters_.udp_rx_id_solved;
  }
  set_id(packet.data(), id);
  expected_id_ = id + 1;
  return true;
}

// Damage gives a new syndrome each time, and a rewritten address or port always the same one.
void Receiver::note_bad_icrc(const Syndrome& syndrome) {
  uint16_t& latest = syndromes_[datagram_.source_port % syndromes_.size()];
  if (std::exchange(latest, syndrome.rest()) != syndrome.rest()) return;
  counters_.count_failure(&Counters::udp_rx_nat, [this] {
    return text("packets from ", datagram_.source, " to ", datagram_.destination,
                " all fail the ICRC in the same way, so NAT is probably rewriting their addresses "
                "or ports: RoCE needs a path without NAT");
  });
}

}  // namespace uroce::udp
