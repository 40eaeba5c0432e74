// A received frame, checked and taken apart.
#pragma once

#include "roce/wire/inet.h"
#include "roce/wire/opcode.h"

namespace uroce::wire {

enum class Verdict : uint8_t {
  good,
  not_roce,
  /// Cut short, lengths that disagree, IP options or fragments, or a pad that cannot be.
  malformed,
  bad_icrc,
  bad_version,
};

struct Packet {
  IpAddress source;
  IpAddress destination;
  Bth bth;
  /// The 802.1Q control word, if `tagged`.
  uint16_t vlan = 0;
  bool tagged = false;
  const OpcodeInfo* info = nullptr;
  Bytes ip_header;
  const uint8_t* transport = nullptr;
  /// Without the pad.
  Bytes payload;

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
  [[nodiscard]] uint8_t traffic_class() const {
    return source.is_v4() ? ip_header[1] : static_cast<uint8_t>(load<Be16>(ip_header.data()) >> 4);
  }

 private:
  template <class T>
  [[nodiscard]] T get(Header header) const {
    return load<T>(transport + info->offset(header));
  }
};

/// Fills `packet` if the verdict is good. It points into `frame`, and every header that its opcode
/// calls for is there. An opcode that has no meaning is good too: RC must answer it.
[[nodiscard]] Verdict parse(Bytes frame, Packet& packet);

/// Which fields the ICRC skips depends on the IP version, so a shorter packet must not change its
/// version while it is checked.
inline constexpr size_t kShortestIpv6Packet = sizeof(Ipv6) + sizeof(Udp) + sizeof(Bth) + kIcrcSize;

/// Room for the longest headers that a frame can have.
using HeaderCopy = std::array<uint8_t, 128>;

/// As parse(), for a frame that may change meanwhile. All but the payload points into `headers`.
[[nodiscard]] Verdict parse_exposed(Bytes frame, HeaderCopy& headers, Packet& packet);

/// Where a good frame would have its destination QP. It checks nothing, so it is fit only for
/// choosing who gets to parse the frame.
[[nodiscard]] QpNumber peek_destination(Bytes frame);

}  // namespace uroce::wire
