// Packets to frames and back, written apart from the engine's so that each checks the other.
#pragma once

#include "test/packets/packet.h"
#include "test/support/station.h"

namespace uroce::packets {

using test::Frame;

/// What lies below the BTH.
struct Envelope {
  MacAddress source_mac;
  MacAddress destination_mac;
  /// The whole 802.1Q control word.
  std::optional<uint16_t> vlan;
  IpAddress source;
  IpAddress destination;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
  uint32_t flow_label = 0;
  uint16_t ip_id = 0;
  uint16_t source_port = 0xC123;
  /// Sets every reserved bit of the transport headers, and FECN and BECN.
  bool noisy = false;
};

/// `packet` has its transport, its QP and an absolute PSN. A short frame is not padded.
Frame encode(const Envelope& envelope, Packet packet);

struct Decoded {
  Envelope envelope;
  Packet packet;
};

/// Fails the test unless the frame is, bit for bit, what encode() makes of the result.
Decoded decode(const Frame& frame);

}  // namespace uroce::packets
