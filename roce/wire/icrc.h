// The invariant CRC that ends every RoCE packet. A `packet` here starts at the IP header, and holds
// at least IP, UDP and BTH.
#pragma once

#include <cstdlib>

#include "roce/wire/headers.h"
#include "roce/wire/kernel/kernel.h"

namespace uroce::wire {

/// The ICRC of `packet`, which runs to its last pad byte. The wire carries the result least
/// significant byte first.
[[nodiscard]] inline uint32_t icrc(Bytes packet) { return active_kernel.icrc(packet); }

/// How many packets at the start have the right ICRC. It reads only within their sizes, even if
/// another process is changing them.
[[nodiscard]] inline size_t count_intact(std::span<const Unchecked> packets) {
  return active_kernel.count_intact(packets);
}

/// Whether the last four bytes of `packet` are the ICRC of the rest.
[[nodiscard]] inline bool icrc_matches(Bytes packet) {
  const Unchecked only{packet.data(), packet.size()};
  return count_intact({&only, 1}) == 1;
}

/// Finishes a packet whose headers are in place: appends `payload`, the pad and the ICRC. For a
/// payload in registered memory, which may fault, use roce/resource/memory.h.
inline void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  if (!active_kernel.copy_and_seal(packet, header_size, payload)) std::abort();
}

/// Finishes a packet whose payload is in place too.
inline void seal(uint8_t* packet, uint32_t size) { copy_and_seal(packet, size, {}); }

}  // namespace uroce::wire
