#include "roce/wire/icrc.h"

#include <isa-l/crc.h>

#include "roce/wire/headers.h"
#include "roce/wire/inet.h"

namespace uroce::wire {

uint32_t icrc(Bytes packet) {
  constexpr uint32_t kAfterEightOnes = 0x2144DF1C;
  const bool v4 = packet[0] >> 4 == 4;
  const size_t ip_size = v4 ? sizeof(Ipv4) : sizeof(Ipv6);
  const size_t size = ip_size + sizeof(Udp) + sizeof(Bth);
  std::array<uint8_t, 64> masked{};
  std::memcpy(masked.data(), packet.data(), size);
  if (v4) {
    masked[1] = masked[8] = masked[10] = masked[11] = 0xFF;
  } else {
    masked[0] |= 0x0F;
    masked[1] = masked[2] = masked[3] = masked[7] = 0xFF;
  }
  masked[ip_size + 6] = masked[ip_size + 7] = masked[ip_size + 12] = 0xFF;
  const uint32_t head = crc32_gzip_refl(kAfterEightOnes, masked.data(), size);
  return crc32_gzip_refl(head, packet.data() + size, packet.size() - size);
}

bool icrc_matches(Bytes packet) {
  const size_t size = packet.size() - kIcrcSize;
  return icrc(packet.first(size)) == load<uint32_t>(&packet[size]);
}

void seal(uint8_t* packet, uint32_t size) {
  store(packet + size, uint32_t{0});
  size += pad_for(size);
  store(packet + size, icrc({packet, size}));
}

void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  if (!payload.empty()) std::memcpy(packet + header_size, payload.data(), payload.size());
  seal(packet, header_size + static_cast<uint32_t>(payload.size()));
}

}  // namespace uroce::wire
