#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {
namespace {

Octets who_has(const std::string& address, const MacAddress& to = kBroadcastMac) {
  return arp(1, kUs, {{}, address}, to);
}

Octets solicitation(const End& from, const End& to, const std::string& target,
                    const Octets& options) {
  return message(from, to, 58, 255, hex("8700 0000 00000000") + octets_of(ip(target)) + options);
}

Octets advertisement(const End& from, const End& to, uint8_t flags) {
  return message(from, to, 58, 255,
                 hex("8800 0000") + Octets{flags, 0, 0, 0} + octets_of(ip(from.address)) +
                     hex("0201") + octets_of(from.mac));
}

Octets source_option(const MacAddress& mac) { return hex("0101") + octets_of(mac); }

void meet_peer(VirtualHost& host) {
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::pending);
  host.poll();
  CHECK_EQ(host.only_sent(), who_has(kPeer.address));
  host.inject(arp(2, kPeer, kUs, kOurMac));
}

// Returns how long that took.
Duration run_until_news(VirtualHost& host) {
  const Time start = host.now;
  const uint32_t epoch = host.network.epoch();
  while (host.network.epoch() == epoch && host.now - start < 100s) host.run(1ms);
  return host.now - start;
}

std::string nth_host(uint32_t n) { return text("10.", n >> 16, ".", n >> 8 & 255, ".", n & 255); }

}  // namespace

TEST(arp_finds_a_neighbour_and_moves_the_epoch) {
  VirtualHost host;
  const uint32_t epoch = host.network.epoch();
  meet_peer(host);
  CHECK(host.network.epoch() != epoch);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::resolved);
  CHECK_EQ(host.hop_to(kPeer.address).mac, kPeerMac);
  host.run(20s);
  CHECK(host.adapter.sent.empty());
}

TEST(a_silent_host_is_asked_quickly_then_unreachable_then_worth_asking_again) {
  VirtualHost host;
  host.hop_to(kPeer.address);
  host.run(100ms);
  CHECK_EQ(host.adapter.sent.size(), 4);
  const Duration rest = run_until_news(host);
  CHECK(rest > 2800ms);
  CHECK(rest < 3000ms);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::unreachable);
  CHECK_EQ(host.counters.neighbour_failures, 1);
  CHECK(run_until_news(host) <= Neighbours::kGivenUp);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::pending);
}

TEST(a_pause_in_polling_does_not_use_up_the_search) {
  VirtualHost host;
  host.hop_to(kPeer.address);
  host.poll();
  host.now += 60s;
  host.run(1s);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::pending);
}

TEST(a_neighbour_in_use_is_checked_without_a_gap_in_service) {
  VirtualHost host;
  meet_peer(host);
  CHECK(run_until_news(host) >= Neighbours::kTrusted);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::resolved);
  host.poll();
  CHECK_EQ(host.only_sent(), who_has(kPeer.address, kPeerMac));

  host.run(1s);
  CHECK_EQ(host.take_sent().back(), who_has(kPeer.address));
  CHECK_EQ(host.hop_to(kPeer.address).mac, kPeerMac);
  run_until_news(host);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::unreachable);
}

TEST(an_unused_neighbour_is_forgotten_in_silence) {
  VirtualHost host;
  meet_peer(host);
  host.run(Neighbours::kTrusted + Neighbours::kUnused + 2s);
  CHECK(host.adapter.sent.empty());
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::pending);
}

TEST(an_announcement_corrects_an_entry_but_makes_none) {
  VirtualHost host;
  meet_peer(host);
  const uint32_t epoch = host.network.epoch();
  for (const char* address : {"192.0.2.2", "192.0.2.3"}) {
    host.inject(arp(1, {kOtherMac, address}, {{}, address}, kBroadcastMac));
  }
  CHECK(host.network.epoch() != epoch);
  CHECK_EQ(host.hop_to("192.0.2.2").mac, kOtherMac);
  CHECK_EQ(host.hop_to("192.0.2.3").state, Hop::pending);
}

TEST(a_host_that_asks_for_us_is_answered_and_remembered) {
  VirtualHost host;
  host.inject(arp(1, kPeer, {{}, kUs.address}, kBroadcastMac));
  CHECK_EQ(host.only_sent(), arp(2, kUs, kPeer, kPeerMac));
  CHECK_EQ(host.hop_to(kPeer.address).mac, kPeerMac);
}

TEST(our_addresses_are_defended_and_conflicts_counted) {
  VirtualHost host;
  host.inject(arp(1, {kPeerMac, "0.0.0.0"}, {{}, kUs.address}, kBroadcastMac));
  CHECK_EQ(host.only_sent(), arp(2, kUs, {kPeerMac, "0.0.0.0"}, kPeerMac));
  host.inject(solicitation({kPeerMac, "::"}, group("ff02::1:ff00:1"), kUs6.address, {}));
  CHECK_EQ(host.only_sent(), advertisement(kUs6, group("ff02::1"), 0x20));

  host.inject(arp(1, {kPeerMac, kUs.address}, {{}, kUs.address}, kBroadcastMac));
  host.inject(advertisement({kPeerMac, kUs6.address}, group("ff02::1"), 0x20));
  CHECK_EQ(host.counters.address_conflicts, 2);
  CHECK_EQ(host.hop_to(kUs.address).mac, kOurMac);
}

TEST(each_address_is_announced_twice_whenever_the_link_comes_up) {
  VirtualHost host;
  host.adapter.set_up(false);
  host.poll();
  host.adapter.set_up(true);
  host.run(5s);
  for (const Frames& sent : {host.greetings, host.take_sent()}) {
    CHECK_EQ(std::ranges::count(sent, who_has(kUs.address)), 2);
    CHECK_EQ(std::ranges::count(sent, advertisement(kUs6, group("ff02::1"), 0x20)), 2);
    CHECK_EQ(std::ranges::count(sent, advertisement(kUsLocal, group("ff02::1"), 0x20)), 2);
  }
}

TEST(a_link_that_comes_up_revives_a_failed_search) {
  VirtualHost host;
  host.adapter.set_up(false);
  host.hop_to(kPeer.address);
  host.run(3100ms);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::unreachable);
  host.adapter.set_up(true);
  host.poll();
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::pending);
  CHECK_EQ(std::ranges::count(host.adapter.sent, who_has(kPeer.address)), 1);
}

TEST(discovery_finds_a_neighbour_and_heeds_the_override_flag) {
  VirtualHost host;
  host.hop_to(kPeer6.address);
  host.poll();
  CHECK_EQ(host.only_sent(),
           solicitation(kUs6, group("ff02::1:ff00:2"), kPeer6.address, source_option(kOurMac)));
  host.inject(advertisement(kPeer6, kUs6, 0x60));
  CHECK_EQ(host.hop_to(kPeer6.address).mac, kPeerMac);
  host.inject(advertisement({kOtherMac, kPeer6.address}, group("ff02::1"), 0));
  CHECK_EQ(host.hop_to(kPeer6.address).mac, kPeerMac);
  host.inject(advertisement({kOtherMac, kPeer6.address}, group("ff02::1"), 0x20));
  CHECK_EQ(host.hop_to(kPeer6.address).mac, kOtherMac);
}

TEST(a_solicitation_is_answered_past_unknown_options) {
  VirtualHost host;
  CHECK(host.adapter.groups.contains(group("ff02::1:ff00:1").mac));
  host.inject(solicitation(kPeerLocal, group("ff02::1:ff00:1"), kUsLocal.address,
                           hex("0e01 010203040506") + source_option(kPeerMac)));
  CHECK_EQ(host.only_sent(), advertisement(kUsLocal, kPeerLocal, 0x60));
  CHECK_EQ(host.hop_to(kPeerLocal.address).mac, kPeerMac);
}

TEST(malformed_discovery_is_dropped) {
  const End node = group("ff02::1:ff00:1");
  const std::vector frames = {
      message(kPeer6, node, 58, 254, hex("8700 0000 00000000") + octets_of(ip(kUs6.address))),
      message(kPeer6, node, 58, 255, hex("8701 0000 00000000") + octets_of(ip(kUs6.address))),
      message(kPeer6, node, 58, 255, hex("8700 0000 00000000 20010db8")),
      solicitation(kPeer6, node, "ff02::1", {}),
      solicitation(kPeer6, node, kUs6.address, hex("0100 020000000002")),
      solicitation(kPeer6, node, kUs6.address, hex("0e02 020000000002")),
      solicitation(kPeer6, node, kUs6.address, hex("0101")),
      solicitation(kPeer6, node, kUs6.address, source_option(kBroadcastMac)),
      solicitation({kPeerMac, "::"}, node, kUs6.address, source_option(kPeerMac)),
      advertisement(kPeer6, group("ff02::1"), 0x60),
  };
  VirtualHost host;
  for (uint64_t count = 0; const Octets& frame : frames) {
    const test::Note note(frame);
    host.inject(frame);
    CHECK_EQ(host.counters.rx_bad_header, ++count);
    CHECK(host.adapter.sent.empty());
  }
}

TEST(other_subnets_are_reached_through_a_gateway) {
  VirtualHost without;
  CHECK_EQ(without.hop_to("198.51.100.1").state, Hop::unreachable);
  CHECK(!without.network.source_for(ip("198.51.100.1")));

  VirtualHost host(usual_settings("192.0.2.2,fe80::ff:fe00:2"));
  CHECK_EQ(host.hop_to("198.51.100.1").state, Hop::pending);
  meet_peer(host);
  CHECK_EQ(host.hop_to("198.51.100.1").mac, kPeerMac);
  CHECK_EQ(host.hop_to("255.255.255.255").state, Hop::unreachable);

  CHECK_EQ(host.network.source_for(ip("2001:db8:1::1")).value(), ip(kUs6.address));
  host.hop_to("2001:db8:1::1");
  host.poll();
  CHECK_EQ(host.only_sent(), solicitation(kUsLocal, group("ff02::1:ff00:2"), kPeerLocal.address,
                                          source_option(kOurMac)));
}

TEST(a_permanent_neighbour_is_never_asked_for_or_corrected) {
  VirtualHost host(usual_settings("", "192.0.2.2=02:00:00:00:00:02, 10.0.0.1=02:00:00:00:00:03"));
  host.inject(arp(2, {kOtherMac, kPeer.address}, kUs, kOurMac));
  host.run(100s);
  CHECK_EQ(host.hop_to(kPeer.address).mac, kPeerMac);
  CHECK_EQ(host.hop_to("10.0.0.1").mac, kOtherMac);
  CHECK_EQ(host.counters.neighbour_requests, 0);

  const uint32_t epoch = host.network.epoch();
  host.network.set_neighbour(ip(kPeer.address), std::nullopt);
  CHECK(host.network.epoch() != epoch);
  CHECK_EQ(host.hop_to(kPeer.address).state, Hop::pending);
}

TEST(a_flood_of_askers_fills_only_part_of_the_table) {
  const End us{kOurMac, "10.200.0.1"};
  VirtualHost host(parse_settings("10.200.0.1/8", "", "", 0));
  for (uint32_t n = 1; n <= 2 * Neighbours::kUnaskedCapacity; ++n) {
    host.inject(arp(1, {kOtherMac, nth_host(n)}, {{}, us.address}, kBroadcastMac));
  }
  CHECK_EQ(host.hop_to(nth_host(Neighbours::kUnaskedCapacity)).state, Hop::resolved);
  CHECK_EQ(host.hop_to(nth_host(Neighbours::kUnaskedCapacity + 1)).state, Hop::pending);
}

TEST(a_full_table_refuses_and_recovers) {
  VirtualHost host(parse_settings("10.200.0.1/8", "", "", 0));
  for (uint32_t n = 1; n <= Neighbours::kCapacity; ++n) host.hop_to(nth_host(n));
  CHECK_EQ(host.hop_to("10.200.0.2").state, Hop::unreachable);
  CHECK_EQ(host.counters.neighbour_table_full, 1);
  host.run(10s);
  CHECK_EQ(host.counters.neighbour_failures, Neighbours::kCapacity);
  CHECK_EQ(host.counters.tx_control_drops, 0);
  CHECK_EQ(host.hop_to("10.200.0.2").state, Hop::pending);
}

}  // namespace uroce::pmd
