// The IP packets around ICMP, ICMPv6 and IGMP messages: taking them apart, and building them.
#pragma once

#include <initializer_list>
#include <variant>

#include "pmd/host/host_network.h"
#include "pmd/host/messages.h"

namespace uroce::pmd {

struct Envelope {
  static constexpr uint8_t kUsualHopLimit = 64;

  /// The source MAC of the frame.
  MacAddress peer;
  IpAddress source;
  IpAddress destination;
  uint8_t protocol = 0;
  uint8_t hop_limit = kUsualHopLimit;
};

struct Datagram : Envelope {
  /// At least kShortestMessage bytes, with a right checksum.
  Bytes message;

  [[nodiscard]] uint8_t type() const { return message[0]; }
};

/// The datagram in a frame, or the reason why there is none.
std::variant<Datagram, Counter> parse_datagram(const Frame& frame);

/// Builds frames in a network's outgoing queue, tagged if it is on a VLAN. A frame that finds no
/// room there, or exceeds the MTU, is counted and dropped.
class Sender {
 public:
  /// The longest IP headers that send() puts ahead of a message.
  static constexpr size_t kLongestHeaders = sizeof(wire::Ipv6) + 8;

  Sender(HostNetwork& network, Counters& counters) : network_(network), counters_(counters) {}

  /// Whether timer-driven messages may be sent. They leave half of the queue for replies.
  [[nodiscard]] bool has_room() const {
    return network_.outgoing().size() < FrameQueue::kCapacity / 2;
  }

  /// Returns whether it sent the frame.
  bool forward(const Frame& frame);
  void send(const MacAddress& peer, const Arp& arp);

  /// Fills in the checksum, which must be zero. A hop limit of 1 marks a group report, which
  /// carries a router alert. Returns whether it sent the message.
  bool send(const Envelope& envelope, const MessageHeader& header,
            std::initializer_list<Bytes> body);

 private:
  uint8_t* start_frame(wire::Ethernet header, size_t payload_size);

  HostNetwork& network_;
  Counters& counters_;
};

}  // namespace uroce::pmd
