#include "app/testpmd/base/address.h"

#include "app/common/parse.h"
#include "roce/base/error.h"

namespace uroce::testpmd {

Address Address::parse(std::string_view word) {
  if (const auto ip = IpAddress::parse(word)) return Address(std::bit_cast<ibv_gid>(*ip));
  refuse(EINVAL, app::quote(word), " is not an address like 192.0.2.1 or 2001:db8::1");
}

unsigned Address::shared_bits(const Address& other) const {
  unsigned bits = 0;
  for (size_t index = 0; index < sizeof gid_.raw && bits == index * 8; ++index) {
    bits += std::countl_zero<uint8_t>(gid_.raw[index] ^ other.gid_.raw[index]);
  }
  return bits;
}

}  // namespace uroce::testpmd
