#include "test/unit/pmd/frames.h"

#include <algorithm>

namespace uroce::pmd {
namespace {

void seal(Octets& field_owner, size_t offset, const Octets& pseudo_header = {}) {
  const Octets all = pseudo_header + field_owner + Octets(1);
  uint32_t sum = 0;
  for (size_t i = 0; i + 1 < all.size(); i += 2) sum += all[i] * 256 + all[i + 1];
  while (sum > 0xFFFF) sum = sum % 0x10000 + sum / 0x10000;
  std::ranges::copy(be16(0xFFFF - sum), &field_owner.at(offset));
}

Octets ip_frame(const End& from, const End& to, uint8_t protocol, uint8_t hop_limit,
                const Octets& payload) {
  const Octets addresses = octets_of(ip(from.address)) + octets_of(ip(to.address));
  const bool alert = hop_limit == 1;
  if (ip(to.address).is_v4()) {
    const Octets options = hex(alert ? "94040000" : "");
    Octets header = hex(alert ? "46c0" : "4500") + be16(20 + options.size() + payload.size()) +
                    hex("0000 4000") + Octets{hop_limit, protocol, 0, 0} + addresses + options;
    seal(header, 10);
    return ethernet(from.mac, to.mac, 0x0800) + header + payload;
  }
  const Octets options = alert ? Octets{protocol} + hex("00 05020000 0100") : Octets();
  return ethernet(from.mac, to.mac, 0x86DD) + hex("60000000") +
         be16(options.size() + payload.size()) + Octets{alert ? uint8_t{0} : protocol, hop_limit} +
         addresses + options + payload;
}

}  // namespace

std::string to_string(const Octets& octets) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const uint8_t byte : octets) digits += {kDigits[byte / 16], kDigits[byte % 16]};
  return digits;
}

Octets hex(std::string_view digits) {
  std::string packed(digits);
  std::erase(packed, ' ');
  Octets octets;
  for (size_t i = 0; i < packed.size(); i += 2)
    octets.push_back(std::stoi(packed.substr(i, 2), nullptr, 16));
  return octets;
}

Octets be16(size_t value) {
  return {static_cast<uint8_t>(value / 256), static_cast<uint8_t>(value)};
}

Octets octets_of(const MacAddress& mac) { return {mac.bytes.begin(), mac.bytes.end()}; }

Octets octets_of(const IpAddress& address) {
  return {address.bytes.begin() + (address.is_v4() ? 12 : 0), address.bytes.end()};
}

IpAddress ip(std::string_view text) { return IpAddress::parse(text).value(); }

End group(const std::string& address) { return {ip(address).multicast_mac(), address}; }

Octets ethernet(const MacAddress& from, const MacAddress& to, uint16_t type) {
  return octets_of(to) + octets_of(from) + be16(type);
}

Octets tagged(Octets frame, uint16_t control) {
  return Octets(frame.begin(), frame.begin() + 12) + hex("8100") + be16(control) +
         Octets(frame.begin() + 12, frame.end());
}

Octets arp(uint16_t operation, const End& sender, const End& target, const MacAddress& to) {
  return ethernet(sender.mac, to, 0x0806) + hex("0001 0800 06 04") + be16(operation) +
         octets_of(sender.mac) + octets_of(ip(sender.address)) + octets_of(target.mac) +
         octets_of(ip(target.address));
}

Octets message(const End& from, const End& to, uint8_t protocol, uint8_t hop_limit, Octets body) {
  Octets pseudo_header;
  if (protocol == 58) {
    pseudo_header =
        octets_of(ip(from.address)) + octets_of(ip(to.address)) + be16(body.size()) + be16(58);
  }
  seal(body, 2, pseudo_header);
  return ip_frame(from, to, protocol, hop_limit, body);
}

Octets udp(const End& from, const End& to, uint16_t port, uint8_t mark, size_t size) {
  return ip_frame(from, to, 17, 64,
                  hex("c000") + be16(port) + be16(8 + size) + be16(0) + Octets(size, mark));
}

size_t offer(wire::Link& link, const Frames& frames, Time now) {
  const std::span<wire::TxFrame> buffers = link.reserve();
  const size_t count = std::min(buffers.size(), frames.size());
  for (size_t i = 0; i < count; ++i) {
    std::ranges::copy(frames[i], buffers[i].data);
    buffers[i].size = frames[i].size();
  }
  if (count > 0) link.transmit(count, now);
  return count;
}

}  // namespace uroce::pmd
