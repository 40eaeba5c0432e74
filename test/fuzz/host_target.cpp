// An IP host takes ARP, neighbour discovery, echo requests and group queries, while its addresses,
// groups and link change. Checksums are right unless the input spoils them afterwards.
#include "test/fuzz/target.h"
#include "test/unit/pmd/virtual_host.h"

namespace uroce::fuzz {
namespace {

using namespace std::chrono_literals;
using pmd::Octets;

/// The same roles in both families: ours, one that we may add, neighbours, a gateway, a far host.
using Addresses = std::array<const char*, 12>;
constexpr Addresses kHostsV4 = {"192.0.2.1",       "192.0.2.2", "192.0.2.3", "192.0.2.9",
                                "192.0.2.254",     "192.0.2.7", "0.0.0.0",   "198.51.100.1",
                                "255.255.255.255", "224.0.0.1", "239.1.2.3", "239.1.2.4"};
constexpr Addresses kHostsV6 = {"2001:db8::1", "2001:db8::2",   "fe80::ff:fe00:2",
                                "2001:db8::9", "2001:db8::fe",  "fe80::ff:fe00:1",
                                "::",          "2001:db8:1::1", "ff02::1:ff00:1",
                                "ff02::1",     "ff05::123",     "ff01::5"};
constexpr size_t kAddable = 3;
constexpr size_t kFirstGroup = 9;
constexpr const char* kPinned = "192.0.2.7";

pmd::HostSettings some_settings(Input& input) {
  pmd::HostSettings settings = pmd::usual_settings(
      "192.0.2.254,2001:db8::fe", text(kPinned, "=", pmd::kOtherMac), input.one_in(4) ? 5 : 0);
  settings.answers = !input.one_in(8);
  return settings;
}

class Neighbourhood {
 public:
  explicit Neighbourhood(Input input)
      : input_(input),
        network_(adapter_, some_settings(input_), nullptr, counters_, now_),
        link_(adapter_, network_, counters_, now_) {
    adapter_.set_up(true);
  }

  void run() {
    while (!input_.empty()) act();
    adapter_.set_up(true);
    adapter_.room = wire::kBurstSize;
    // With nobody to talk to it falls silent, and no message has moved a permanent neighbour.
    for (int polls = 0; polls < 2 || !adapter_.incoming.empty() || network_.has_work(now_) ||
                        network_.deadline() != kNever;
         ++polls) {
      CHECK(polls < 10'000);
      poll();
      if (network_.deadline() != kNever) now_ = std::max(now_, network_.deadline());
    }
    CHECK_EQ(network_.next_hop(pmd::ip(kHostsV4[0]), pmd::ip(kPinned), now_).mac, pmd::kOtherMac);
  }

 private:
  void act() {
    const uint32_t action = input_.below(16);
    const Addresses& family = input_.flag() ? kHostsV4 : kHostsV6;
    if (action < 8) return send(some_frame(family));
    if (action < 10) return ask(family);
    if (action < 11) return reconfigure(family);
    if (action < 13) now_ += input_.duration(38);
    poll();
  }

  pmd::End some_end(const Addresses& family, size_t usual) {
    const char* address = input_.flag() ? family[usual] : input_.pick(family);
    if (pmd::ip(address).is_multicast()) return pmd::group(address);
    const MacAddress mac = usual == 0 ? pmd::kOurMac : pmd::kPeerMac;
    return {input_.one_in(8) ? input_.pick({pmd::kOurMac, pmd::kOtherMac, kBroadcastMac}) : mac,
            address};
  }

  Octets some_octets(size_t size) {
    const Bytes taken = input_.take(size);
    Octets octets(taken.begin(), taken.end());
    octets.resize(size);
    return octets;
  }

  Octets some_discovery() {
    const bool solicits = input_.flag();
    const auto flags = static_cast<uint8_t>(input_.number() & 0xE0);
    Octets body = Octets{static_cast<uint8_t>(solicits ? 135 : 136), 0, 0, 0, flags, 0, 0, 0} +
                  pmd::octets_of(pmd::ip(some_end(kHostsV6, solicits ? 0 : 1).address));
    for (uint32_t options = input_.pick({1, 1, 0, 2}); options > 0; --options) {
      body = body + Octets{input_.around<uint8_t>(solicits ? 1 : 2), input_.around<uint8_t>(1)} +
             pmd::octets_of(some_end(kHostsV6, 1).mac);
    }
    return body;
  }

  Octets some_query(const Addresses& family) {
    const Octets start = &family == &kHostsV4
                             ? Octets{0x11, input_.number(), 0, 0}
                             : pmd::hex("82000000") + some_octets(2) + pmd::hex("0000");
    return start + pmd::octets_of(pmd::ip(some_end(family, 6).address)) +
           some_octets(input_.pick({0, 4, 4, 2, 20}));
  }

  Octets some_frame(const Addresses& family) {
    const bool is_v4 = &family == &kHostsV4;
    const uint32_t kind = input_.below(8);
    const pmd::End from = some_end(family, kind == 4 || kind == 5 ? 2 : 1);
    const pmd::End to = some_end(family, 0);
    if (kind == 7) return pmd::udp(from, to, input_.around(wire::kRocePort));
    if (kind < 4 && is_v4) {
      return pmd::arp(input_.around<uint16_t>(1 + kind % 2), from, to, to.mac);
    }
    Octets body{static_cast<uint8_t>(is_v4 ? 8 : 128), 0, 0, 0};
    uint8_t hop_limit = kind < 4 ? 255 : 64;
    if (kind < 4) {
      body = some_discovery();
    } else if (kind < 6) {
      body = some_query(family);
      hop_limit = 1;
    } else {
      body.resize(input_.pick({8, 9, 64, 4, 1460, 1461, 1480, 1481, 9000}));
    }
    if (input_.one_in(4)) input_.spoil(body);
    if (input_.one_in(16)) body.resize(4 + input_.below(40));
    body[2] = body[3] = 0;
    const uint8_t over_ipv4 = kind < 6 ? pmd::kProtocolIgmp : pmd::kProtocolIcmp;
    const uint8_t protocol = is_v4 ? over_ipv4 : pmd::kProtocolIcmp6;
    return pmd::message(from, to, protocol, input_.around(hop_limit), body);
  }

  void send(Octets frame) {
    if (input_.one_in(4)) {
      input_.spoil(frame, 96);
      if (input_.flag()) mend_ipv4_checksum(frame);
    }
    const auto vlan = input_.around(network_.vlan_id());
    const bool stripped = vlan != 0 && input_.flag();
    if (vlan != 0 && !stripped) frame = pmd::tagged(frame, vlan);
    if (input_.one_in(16)) frame.resize(input_.below(128));
    adapter_.incoming.insert(adapter_.incoming.end(), input_.one_in(32) ? 100 : 1,
                             {frame, stripped ? std::optional(vlan) : std::nullopt});
  }

  static void mend_ipv4_checksum(Octets& frame) {
    const MutableBytes packet = MutableBytes(frame).subspan(sizeof(wire::Ethernet));
    const size_t size = size_t{4} * (packet[0] & 15);
    if (packet[0] >> 4 != 4 || size > packet.size()) return;
    uint8_t* field = &packet[offsetof(wire::Ipv4, checksum)];
    store(field, Be16{});
    store(field, Be16(wire::checksum_finish(wire::checksum_add(0, packet.first(size)))));
  }

  void ask(const Addresses& family) {
    const IpAddress to = pmd::ip(some_end(family, 1).address);
    const IpAddress from = network_.source_for(to).value_or(pmd::ip(family[0]));
    const wire::NextHop hop = network_.next_hop(from, to, now_);
    if (hop.state == pmd::Hop::resolved && pmd::is_unicast(to)) CHECK(!hop.mac.is_group());
  }

  void reconfigure(const Addresses& family) {
    const IpAddress group = pmd::ip(family[kFirstGroup + input_.below(3)]);
    const IpAddress address = pmd::ip(family[kAddable]);
    const uint32_t change = input_.below(6);
    if (change < 2) {
      network_.has_joined(group) ? network_.leave(group, now_) : network_.join(group, now_);
    } else if (change == 2) {
      network_.addresses().contains(address) ? network_.remove_address(address, now_)
                                             : network_.add_address({address, 24}, now_);
    } else if (change == 3) {
      adapter_.set_up(!adapter_.state().up);
    } else {
      adapter_.room = input_.pick<size_t>({0, 1, wire::kBurstSize});
    }
  }

  /// Nothing can make it send from another's address, or send what it would refuse itself.
  void poll() {
    link_.receive(now_);
    const size_t header_size = sizeof(wire::Ethernet) + (network_.vlan_id() != 0 ? 4 : 0);
    for (const Octets& frame : std::exchange(adapter_.sent, {})) {
      auto header = load<wire::Ethernet>(frame.data());
      CHECK_EQ(header.source, pmd::kOurMac);
      CHECK(frame.size() <= header_size + adapter_.mtu());
      header.type = load<Be16>(&frame[header_size - sizeof(Be16)]);
      if (header.type == wire::kEtherTypeArp) continue;
      const auto parsed = pmd::parse_datagram({header, Bytes(frame).subspan(header_size)});
      CHECK(std::holds_alternative<pmd::Datagram>(parsed));
      const IpAddress& source = std::get<pmd::Datagram>(parsed).source;
      if (source == pmd::ip(kHostsV4[kAddable]) || source == pmd::ip(kHostsV6[kAddable])) continue;
      CHECK(network_.addresses().contains(source));
    }
  }

  Input input_;
  Time now_{1s};
  pmd::Counters counters_;
  pmd::FakeAdapter adapter_;
  pmd::OwnNetwork network_;
  pmd::HostLink link_;
};

[[maybe_unused]] const bool kHostAdded =
    add_target("host", {[](Input input) { Neighbourhood(input).run(); }, random_seed});

}  // namespace
}  // namespace uroce::fuzz
