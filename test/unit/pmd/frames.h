// Frames built from hex, without the code under test.
#pragma once

#include <string>
#include <vector>

#include "pmd/host/settings.h"
#include "roce/wire/link.h"
#include "test/support/check.h"

namespace uroce::pmd {

struct Octets : std::vector<uint8_t> {
  using vector::vector;
};

using Frames = std::vector<Octets>;

inline Octets operator+(Octets a, const Octets& b) {
  for (const uint8_t byte : b) a.push_back(byte);
  return a;
}

std::string to_string(const Octets& octets);
Octets hex(std::string_view digits);
Octets be16(size_t value);
Octets octets_of(const MacAddress& mac);
/// Four bytes for IPv4.
Octets octets_of(const IpAddress& address);

IpAddress ip(std::string_view text);

inline constexpr MacAddress kOurMac{{2, 0, 0, 0, 0, 1}};
inline constexpr MacAddress kPeerMac{{2, 0, 0, 0, 0, 2}};
inline constexpr MacAddress kOtherMac{{2, 0, 0, 0, 0, 3}};

struct End {
  MacAddress mac;
  std::string address;
};

/// The end of a multicast group.
End group(const std::string& address);

Octets ethernet(const MacAddress& from, const MacAddress& to, uint16_t type);
Octets tagged(Octets frame, uint16_t control);
Octets arp(uint16_t operation, const End& sender, const End& target, const MacAddress& to);
/// ICMP, IGMP or ICMPv6, whose checksum it fills in. A hop limit of 1 adds a router alert.
Octets message(const End& from, const End& to, uint8_t protocol, uint8_t hop_limit, Octets body);
/// Its payload is `size` bytes of `mark`.
Octets udp(const End& from, const End& to, uint16_t port, uint8_t mark = 0, size_t size = 20);
inline Octets roce(const End& from, const End& to, uint8_t mark = 0, size_t size = 20) {
  return udp(from, to, 4791, mark, size);
}

/// Returns how many of the frames the link had buffers for.
size_t offer(wire::Link& link, const Frames& frames, Time now);

/// Fails unless `call` throws an Error with this code, whose message has `words` in it.
template <class Call>
void check_refused(int code, std::string_view words, const Call& call,
                   const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  try {
    call();
  } catch (const Error& error) {
    const test::Note note(error.what());
    test::check_equal(error.code(), code, "errno", file, line);
    test::check(std::string_view(error.what()).find(words) != std::string::npos, "the words", file,
                line);
    return;
  }
  test::fail(text("nothing was refused for ", words), file, line);
}

}  // namespace uroce::pmd
