// A received frame, checked and taken apart.
#pragma once

#include "roce/base/branch.h"
#include "roce/wire/frame.h"
#include "roce/wire/icrc.h"
#include "roce/wire/opcode.h"

namespace uroce::wire {

enum class Verdict : uint8_t {
  good,
  not_roce,
  /// Cut short, lengths that disagree, IP options or fragments, or an impossible pad count.
  malformed,
  bad_icrc,
  bad_version,
};

struct Packet {
  const uint8_t* ip = nullptr;
  /// Without the pad.
  Bytes payload;
  /// Where the BTH starts.
  const uint8_t* transport = nullptr;
  Bth bth;
  /// The 802.1Q control word, or 0 for an untagged frame.
  uint32_t vlan = 0;

  [[nodiscard]] const OpcodeInfo& info() const { return kOpcodes[bth.opcode]; }
  [[nodiscard]] XrcEth xrc() const { return get<XrcEth>(Header::xrc); }
  [[nodiscard]] Deth deth() const { return get<Deth>(Header::deth); }
  [[nodiscard]] Feth feth() const { return get<Feth>(Header::feth); }
  [[nodiscard]] Reth reth() const { return get<Reth>(Header::reth); }
  [[nodiscard]] AtomicEth atomic() const { return get<AtomicEth>(Header::atomic); }
  [[nodiscard]] Aeth aeth() const { return get<Aeth>(Header::aeth); }
  [[nodiscard]] AtomicAckEth atomic_ack() const { return get<AtomicAckEth>(Header::atomic_ack); }
  [[nodiscard]] Immediate immediate() const { return get<Immediate>(Header::extra); }
  [[nodiscard]] Ieth ieth() const { return get<Ieth>(Header::extra); }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(payload.size()); }

  [[nodiscard]] bool is_v4() const { return ip[0] == Ipv4::kNoOptions; }
  [[nodiscard]] Bytes ip_header() const { return {ip, is_v4() ? sizeof(Ipv4) : sizeof(Ipv6)}; }
  [[nodiscard]] IpAddress source() const {
    return address(offsetof(Ipv4, source), offsetof(Ipv6, source));
  }
  [[nodiscard]] IpAddress destination() const {
    return address(offsetof(Ipv4, destination), offsetof(Ipv6, destination));
  }
  [[nodiscard]] uint8_t traffic_class() const {
    return is_v4() ? ip[1] : static_cast<uint8_t>(load<Be16>(ip) >> 4);
  }

 private:
  template <class T>
  [[nodiscard]] T get(Header header) const {
    return load<T>(transport + info().offset(header));
  }
  [[nodiscard]] IpAddress address(size_t v4_offset, size_t v6_offset) const {
    return is_v4() ? IpAddress::from_v4(load<Ipv4Bytes>(ip + v4_offset))
                   : load<IpAddress>(ip + v6_offset);
  }
};

/// Room for the longest headers that a frame can have.
using HeaderCopy = std::array<uint8_t, 128>;

/// A frame whose headers and whose other bytes may be read from different places.
struct FrameView {
  /// Starts with the same bytes as `frame`.
  const uint8_t* headers;
  Bytes frame;

  explicit FrameView(Bytes whole) : headers(whole.data()), frame(whole) {}
  /// For a frame that another process may change meanwhile: its headers are read from `copy`.
  FrameView(Bytes exposed, HeaderCopy& copy)
      : headers(copy.data()), frame(copy_headers(exposed, copy)) {}

 private:
  /// Returns the frame, which is the copy if that holds all of it.
  static Bytes copy_headers(Bytes exposed, HeaderCopy& copy);
};

/// The first half of parse(): it checks the ICRC only of a frame with bad transport headers. If the
/// verdict is good, `checked_by_icrc` runs from the IP header to the end of the ICRC.
[[nodiscard]] Verdict parse_headers(const FrameView& view, Packet& packet,
                                    Unchecked& checked_by_icrc);

/// The same parser, inline and with each offset a constant. False unless the frame is good,
/// untagged IPv4.
[[nodiscard]] inline bool parse_usual_headers(const FrameView& view, Packet& packet,
                                              Unchecked& checked_by_icrc);

/// Fills `packet` if the verdict is good. It points into `frame`, and every header that its opcode
/// calls for is there. An opcode that has no meaning is good too: RC must answer it.
[[nodiscard]] Verdict parse(Bytes frame, Packet& packet);

/// As parse(), for a frame that may change meanwhile. All but the payload points into `headers`.
[[nodiscard]] Verdict parse_exposed(Bytes frame, HeaderCopy& headers, Packet& packet);

/// Where a good frame would have its destination QP. It checks nothing, so it is fit only for
/// choosing who gets to parse the frame. An agreement on selective acknowledgement is sent to QP1,
/// but belongs to the QP that it names.
[[nodiscard]] QpNumber peek_destination(Bytes frame);
/// Whether a good frame would be an ACK, a NAK or a response. It checks as little.
[[nodiscard]] bool looks_like_response(Bytes frame);

namespace detail {

template <size_t kIpSize>
inline constexpr size_t kShortestPacket = kIpSize + sizeof(Udp) + sizeof(Bth) + kIcrcSize;

/// The verdict on an IPv4 packet that parse_ipv4() refuses.
inline Verdict flaw_of_ipv4(Bytes packet) {
  const bool is_other_protocol =
      packet.size() >= sizeof(Ipv4) && packet[offsetof(Ipv4, protocol)] != kProtocolUdp;
  return is_other_protocol ? Verdict::not_roce : Verdict::malformed;
}

/// Each of the two IP parsers sets `size` to the length of the IP packet. The IPv4 checksum goes
/// unchecked, because the ICRC covers every field of the header that we act on.
[[gnu::always_inline]] inline Verdict parse_ipv4(const uint8_t* ip, size_t& size) {
  // One word holds the fragment field, the hop limit and the protocol.
  constexpr uint32_t kMask = raw(Be32(uint32_t{Ipv4::kFragmentBits} << 16 | 0xFF));
  if (size >= sizeof(Ipv4) && usually(ip[0] == Ipv4::kNoOptions) &&
      usually((load<uint32_t>(ip + offsetof(Ipv4, fragment)) & kMask) == raw(Be32(kProtocolUdp)))) {
    const size_t total_length = load<Be32>(ip) & 0xFFFF;
    if (total_length <= size) [[likely]] {
      size = total_length;
      return Verdict::good;
    }
  }
  return flaw_of_ipv4({ip, size});
}

[[gnu::always_inline]] inline Verdict parse_ipv6(const uint8_t* ip, size_t& size) {
  if (size < sizeof(Ipv6)) return Verdict::malformed;
  if (ip[offsetof(Ipv6, protocol)] != kProtocolUdp) return Verdict::not_roce;
  const size_t total_length = sizeof(Ipv6) + load<Be16>(ip + offsetof(Ipv6, payload_length));
  // A mapped address in an IPv6 header would pass for the IPv4 peer that it names.
  if (ip[0] >> 4 != 6 || total_length > size ||
      load<IpAddress>(ip + offsetof(Ipv6, source)).is_v4() ||
      load<IpAddress>(ip + offsetof(Ipv6, destination)).is_v4()) {
    return Verdict::malformed;
  }
  size = total_length;
  return Verdict::good;
}

/// `ip` is where the headers of `datagram` are read from. If `is_readable`, the caller has checked
/// that kShortestPacket bytes lie there, and may trust only a good verdict. `checked_by_icrc` is
/// set as soon as the lengths agree.
template <size_t kIpSize>
[[gnu::always_inline]] inline Verdict parse_transport(const uint8_t* ip, bool is_readable,
                                                      Bytes datagram, Packet& packet,
                                                      Unchecked& checked_by_icrc) {
  constexpr size_t kBthOffset = kIpSize + sizeof(Udp);
  const uint8_t* udp = ip + kIpSize;
  // One word holds the destination port and the length.
  if ((!is_readable && datagram.size() < kShortestPacket<kIpSize>) ||
      seldom(datagram.size() % 4 != 0) ||
      seldom(load<Be32>(udp + offsetof(Udp, destination_port)) !=
             static_cast<uint32_t>((kRocePort << 16) + datagram.size() - kIpSize))) {
    const bool is_other_port = datagram.size() >= kBthOffset &&
                               load<Be16>(udp + offsetof(Udp, destination_port)) != kRocePort;
    return is_other_port ? Verdict::not_roce : Verdict::malformed;
  }
  checked_by_icrc = {datagram.data(), datagram.size()};
  const uint8_t* bth = ip + kBthOffset;
  const size_t flags = bth[offsetof(Bth, flags)];
  if (seldom((flags & Bth::kVersionMask) != 0)) return Verdict::bad_version;
  const size_t transport_size = kOpcodes[bth[offsetof(Bth, opcode)]].size;
  const size_t overhead = kBthOffset + transport_size + (flags >> Bth::kPadShift & 3) + kIcrcSize;
  size_t payload_size = 0;
  if (seldom(__builtin_sub_overflow(datagram.size(), overhead, &payload_size))) {
    return Verdict::malformed;
  }

  packet.ip = ip;
  packet.payload = {datagram.data() + kBthOffset + transport_size, payload_size};
  packet.transport = bth;
  std::memcpy(&packet.bth, bth, sizeof(Bth));
  return Verdict::good;
}

[[gnu::always_inline]] inline Verdict parse_network(const EthernetPayload& network,
                                                    bool is_readable, const FrameView& view,
                                                    Packet& packet, Unchecked& checked_by_icrc) {
  const uint8_t* ip = network.bytes.data();
  const uint8_t* start = view.frame.data() + (ip - view.headers);
  size_t size = network.bytes.size();
  packet.vlan = network.vlan;
  if (network.type == kEtherTypeIpv4) {
    if (const Verdict verdict = parse_ipv4(ip, size); verdict != Verdict::good) return verdict;
    return parse_transport<sizeof(Ipv4)>(ip, is_readable, {start, size}, packet, checked_by_icrc);
  }
  if (network.type != kEtherTypeIpv6) return Verdict::not_roce;
  if (const Verdict verdict = parse_ipv6(ip, size); verdict != Verdict::good) return verdict;
  return parse_transport<sizeof(Ipv6)>(ip, false, {start, size}, packet, checked_by_icrc);
}

}  // namespace detail

[[gnu::always_inline]] inline bool parse_usual_headers(const FrameView& view, Packet& packet,
                                                       Unchecked& checked_by_icrc) {
  const Bytes headers(view.headers, view.frame.size());
  return usually(headers.size() >= sizeof(Ethernet) + detail::kShortestPacket<sizeof(Ipv4)>) &&
         usually(EthernetPayload::is_untagged_ipv4(headers)) &&
         detail::parse_network({headers.subspan(sizeof(Ethernet)), kEtherTypeIpv4}, true, view,
                               packet, checked_by_icrc) == Verdict::good;
}

}  // namespace uroce::wire
