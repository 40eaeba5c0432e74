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

/// The first packet that has a wrong ICRC, or `end`. It reads only within their sizes, even if
/// another process is changing them.
template <std::derived_from<Unchecked> Packet>
[[nodiscard]] const Packet* skip_intact(const Packet* first, const Packet* end) {
  return static_cast<const Packet*>(active_kernel.skip_intact(first, end, sizeof(Packet)));
}

/// Whether the last four bytes of `packet` are the ICRC of the rest.
[[nodiscard]] inline bool icrc_matches(Bytes packet) {
  const Unchecked only{packet.data(), packet.size()};
  return skip_intact(&only, &only + 1) != &only;
}

/// Finishes a packet whose headers are in place: appends `payload`, the pad and the ICRC. For a
/// payload in registered memory, which may fault, use roce/resource/memory.h.
inline void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  if (!active_kernel.copy_and_seal(packet, header_size, payload)) std::abort();
}

/// Finishes a packet whose payload is in place too.
inline void seal(uint8_t* packet, uint32_t size) { copy_and_seal(packet, size, {}); }

}  // namespace uroce::wire
