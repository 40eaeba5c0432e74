// The invariant CRC that ends every RoCE packet. A `packet` here starts at the IP header.
#pragma once

#include "roce/wire/bytes.h"

namespace uroce::wire {

/// The ICRC of `packet`, which runs to its last pad byte and holds at least IP, UDP and BTH.
/// The wire carries the result least significant byte first.
[[nodiscard]] uint32_t icrc(Bytes packet);

/// Whether the last four bytes of `packet` are the ICRC of the rest.
[[nodiscard]] bool icrc_matches(Bytes packet);

/// Finishes a packet whose headers and payload are in place: appends the pad and the ICRC.
void seal(uint8_t* packet, uint32_t size);

/// As seal(), copying `payload` behind the headers in the same pass. It reads each payload byte
/// once and none beside them, so the ICRC fits the copy even if another thread is writing there.
/// A page fault may abandon the call, so nothing in it has a destructor.
void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload);

}  // namespace uroce::wire
