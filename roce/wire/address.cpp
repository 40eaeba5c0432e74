#include "roce/wire/address.h"

#include <arpa/inet.h>

#include <charconv>

namespace uroce {

std::optional<MacAddress> MacAddress::parse(std::string_view text) {
  MacAddress address;
  if (text.size() != 3 * address.bytes.size() - 1) return std::nullopt;
  for (size_t i = 0; i < address.bytes.size(); ++i) {
    const char* digits = &text[3 * i];
    if (i > 0 && digits[-1] != ':' && digits[-1] != '-') return std::nullopt;
    if (std::from_chars(digits, digits + 2, address.bytes[i], 16).ptr != digits + 2) {
      return std::nullopt;
    }
  }
  return address;
}

std::array<uint8_t, 8> MacAddress::eui64() const {
  const auto first = static_cast<uint8_t>(bytes[0] ^ 2);
  return {first, bytes[1], bytes[2], 0xFF, 0xFE, bytes[3], bytes[4], bytes[5]};
}

IpAddress IpAddress::link_local(const MacAddress& mac) {
  IpAddress address{{0xFE, 0x80}};
  store(&address.bytes[8], mac.eui64());
  return address;
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  const std::string terminated(text);
  if (Ipv4Bytes v4; inet_pton(AF_INET, terminated.c_str(), v4.data()) == 1) return from_v4(v4);
  if (IpAddress v6; inet_pton(AF_INET6, terminated.c_str(), v6.bytes.data()) == 1) return v6;
  return std::nullopt;
}

MacAddress IpAddress::multicast_mac() const {
  if (!is_v4()) return {{0x33, 0x33, bytes[12], bytes[13], bytes[14], bytes[15]}};
  return {{0x01, 0x00, 0x5E, static_cast<uint8_t>(bytes[13] & 0x7F), bytes[14], bytes[15]}};
}

std::string to_string(const MacAddress& address) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : address.bytes) text += {kDigits[byte >> 4], kDigits[byte & 15], ':'};
  text.pop_back();
  return text;
}

std::string to_string(const IpAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool v4 = address.is_v4();
  return inet_ntop(v4 ? AF_INET : AF_INET6, &address.bytes[v4 ? 12 : 0], text.data(), text.size());
}

}  // namespace uroce
