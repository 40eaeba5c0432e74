// The invariant CRC that ends every RoCE packet. A `packet` here starts at the IP header.
#pragma once

#include "roce/wire/headers.h"

namespace uroce::wire {

/// The ICRC of `packet`, which runs to its last pad byte and holds at least IP, UDP and BTH.
/// The wire carries the result least significant byte first.
[[nodiscard]] uint32_t icrc(Bytes packet);

/// Whether the last four bytes of `packet` are the ICRC of the rest.
[[nodiscard]] inline bool icrc_matches(Bytes packet) {
  const size_t size = packet.size() - kIcrcSize;
  return icrc(packet.first(size)) == load<uint32_t>(&packet[size]);
}

/// A packet with its ICRC.
struct Unchecked {
  const uint8_t* packet;
  size_t size;
};

/// How many packets at the start have the right ICRC.
[[nodiscard]] size_t count_intact(std::span<const Unchecked> packets);

/// Finishes a packet whose headers and payload are in place: appends the pad and the ICRC.
void seal(uint8_t* packet, uint32_t size);

/// As seal(), copying `payload` behind the headers in the same pass. It reads each payload byte
/// once and none beside them, so the ICRC fits the copy even if another thread is writing there.
/// A page fault may abandon the call, so nothing in it has a destructor.
void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload);

/// The arguments of copy_and_seal().
struct Unsealed {
  uint8_t* packet;
  const uint8_t* payload;
  uint32_t header_size;
  uint32_t payload_size;
};

void copy_and_seal_all(std::span<const Unsealed> packets);

}  // namespace uroce::wire
