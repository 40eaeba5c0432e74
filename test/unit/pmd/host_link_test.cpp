#include "roce/base/random.h"
#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {
namespace {

uint64_t sum_of_drops(const Counters& counters) {
  std::vector<NamedCount> counts;
  counters.append_to(counts);
  uint64_t sum = 0;
  for (const auto& [name, value] : counts)
    sum += std::string_view(name).starts_with("rx_") ? value : 0;
  return sum;
}

Octets with_byte(Octets frame, size_t offset, uint8_t value) {
  frame.at(offset) = value;
  return frame;
}

Frames one_of_each_kind() {
  const Octets target = octets_of(ip(kUs6.address));
  const Octets option = hex("0101") + octets_of(kPeerMac);
  return {
      roce(kPeer, kUs),
      roce(kPeer6, kUs6),
      arp(1, kPeer, {{}, kUs.address}, kBroadcastMac),
      message(kPeer, kUs, 1, 64, hex("0800 0000 00010001 aabb")),
      message(kPeer6, kUs6, 58, 64, hex("8000 0000 00010001")),
      message(kPeer6, kUs6, 58, 255, hex("8700 0000 00000000") + target + option),
      message(kPeer6, kUs6, 58, 255, hex("8800 0000 60000000") + target + option),
      message(kPeer, group("224.0.0.1"), 2, 1, hex("1164 0000 00000000 027d0000")),
      message(kPeerLocal, group("ff02::1"), 58, 1, hex("8200 0000 03e80000") + Octets(20)),
  };
}

}  // namespace

TEST(roce_for_each_of_our_addresses_comes_up_in_order) {
  VirtualHost host;
  const std::vector frames = {roce(kPeer, kUs, 1), roce(kPeer6, kUs6, 2),
                              roce(kPeerLocal, kUsLocal, 3)};
  for (const Octets& frame : frames) {
    host.adapter.incoming.push_back({frame});
    host.adapter.incoming.push_back({udp(kPeer, kUs, 53)});
  }
  host.poll();
  CHECK(host.delivered == frames);
}

TEST(each_drop_has_its_counter) {
  const Octets ping = message(kPeer, kUs, 1, 64, hex("0800 0000 00010001"));
  const Octets ping6 = message(kPeer6, kUs6, 58, 64, hex("8000 0000 00010001"));
  const std::vector<std::pair<Octets, Counter>> rows = {
      {roce(kPeer, {kOtherMac, kUs.address}), &Counters::rx_other_mac},
      {tagged(roce(kPeer, kUs), 7), &Counters::rx_other_vlan},
      {roce(kPeer, {kOurMac, "192.0.2.9"}), &Counters::rx_other_address},
      {roce(kPeer6, {kOurMac, "2001:db8::9"}), &Counters::rx_other_address},
      {roce(kPeer6, {kOurMac, "::"}), &Counters::rx_other_address},
      {roce(kPeer, group("239.1.1.1")), &Counters::rx_other_address},
      {arp(1, kPeer, {{}, "192.0.2.9"}, kBroadcastMac), &Counters::rx_other_address},
      {roce(kUs, group("239.1.1.1")), &Counters::rx_own_frames},
      {udp(kPeer, kUs, 4792), &Counters::rx_other_protocol},
      {ethernet(kPeerMac, kOurMac, 0x88CC) + Octets(46), &Counters::rx_other_protocol},
      {Octets(17), &Counters::rx_bad_header},
      {with_byte(ping, 14, 0x44), &Counters::rx_bad_header},
      {with_byte(ping, 17, 29), &Counters::rx_bad_header},
      {with_byte(ping6, 19, 9), &Counters::rx_bad_header},
      {arp(3, kPeer, kUs, kOurMac), &Counters::rx_bad_header},
      {arp(1, {kBroadcastMac, kPeer.address}, kUs, kOurMac), &Counters::rx_bad_header},
      {with_byte(ping, 22, 63), &Counters::rx_bad_checksum},
      {with_byte(ping, 41, 2), &Counters::rx_bad_checksum},
      {with_byte(ping6, 61, 2), &Counters::rx_bad_checksum},
  };
  VirtualHost host;
  for (const auto& [frame, counter] : rows) {
    const test::Note note(frame);
    host.counters = {};
    host.inject(frame);
    CHECK_EQ(host.counters.*counter, 1);
    CHECK_EQ(sum_of_drops(host.counters), 1);
    CHECK(host.delivered.empty());
    CHECK(host.adapter.sent.empty());
  }
}

TEST(a_frame_gets_the_same_verdict_whatever_came_before_it) {
  for (const uint16_t vlan : {0, 100}) {
    for (const Octets& untagged : {roce(kPeer, kUs), roce(kPeer6, kUs6)}) {
      const Octets good = vlan == 0 ? untagged : tagged(untagged, vlan);
      std::vector<FakeAdapter::Arrival> variants = {{good, 0}, {good, 100}};
      for (size_t at = 0; at < good.size(); ++at) {
        variants.push_back({with_byte(good, at, good[at] ^ 0x04)});
        variants.push_back({{good.begin(), good.begin() + static_cast<int>(at)}});
      }
      for (const FakeAdapter::Arrival& variant : variants) {
        const test::Note note(variant.frame, ", stripped: ", variant.stripped_vlan.has_value());
        VirtualHost fresh(usual_settings("", "", vlan));
        fresh.inject(variant.frame, variant.stripped_vlan);
        VirtualHost used(usual_settings("", "", vlan));
        used.inject(good);
        // In the middle of a burst, so that a check of the first or last frame alone fails.
        used.adapter.incoming = {{good}, variant, {good}};
        used.poll();
        CHECK_EQ(used.delivered.size(), 3 + fresh.delivered.size());
        CHECK_EQ(sum_of_drops(used.counters), sum_of_drops(fresh.counters));
      }
    }
  }
}

TEST(a_frame_cut_short_is_counted_and_not_answered) {
  VirtualHost host;
  for (const Octets& frame : one_of_each_kind()) {
    for (size_t size = 0; size < frame.size(); ++size) {
      const test::Note note(frame, " cut to ", size);
      host.counters = {};
      host.delivered.clear();
      host.inject({frame.begin(), frame.begin() + static_cast<int>(size)});
      CHECK_EQ(sum_of_drops(host.counters) + host.delivered.size(), 1);
      CHECK(host.adapter.sent.empty());
    }
  }
}

TEST(the_host_still_works_after_random_messages) {
  VirtualHost host;
  Random random(1);
  const Frames frames = one_of_each_kind();
  for (int round = 0; round < 10000; ++round, host.now += 1ms) {
    Octets frame = frames[random.below(frames.size())];
    frame[random.below(frame.size())] = random.next();
    host.inject(frame);

    // These have right checksums, so they get further.
    Octets body(4 + random.below(48));
    for (uint8_t& byte : body) byte = random.chance(0.7) ? 0 : random.next();
    body[0] = std::array{8, 0x11, 128, 130, 135, 136}[random.below(6)];
    body[2] = body[3] = 0;
    const uint8_t hop_limit = random.chance(0.5) ? 1 : 255;
    host.inject(body[0] < 128 ? message(kPeer, kUs, 1 + random.below(2), hop_limit, body)
                              : message(kPeerLocal, kUs6, 58, hop_limit, body));
  }
  host.run(30s);
  host.take_sent();
  host.inject(arp(1, kPeer, {{}, kUs.address}, kBroadcastMac));
  CHECK_EQ(host.only_sent(), arp(2, kUs, kPeer, kPeerMac));
}

TEST(a_vlan_works_tagged_or_stripped_and_replies_are_tagged) {
  VirtualHost host(usual_settings("", "", 100));
  const Octets request = arp(1, kPeer, {{}, kUs.address}, kBroadcastMac);
  host.inject(tagged(request, 0x6000 | 100));
  CHECK_EQ(host.only_sent(), tagged(arp(2, kUs, kPeer, kPeerMac), 100));
  host.inject(request, 100);
  CHECK_EQ(host.only_sent(), tagged(arp(2, kUs, kPeer, kPeerMac), 100));
  CHECK(host.hop_to(kPeer.address).vlan_id == 100);

  host.inject(tagged(roce(kPeer, kUs), 100));
  host.inject(roce(kPeer, kUs), 0xE000 | 100);
  host.inject(roce(kPeer, kUs));
  host.inject(roce(kPeer, kUs), 101);
  host.inject(tagged(roce(kPeer, kUs), 100), 100);
  CHECK_EQ(host.delivered.size(), 2);
  CHECK_EQ(host.counters.rx_other_vlan, 3);
}

TEST(a_tag_with_only_a_priority_is_no_vlan) {
  VirtualHost host;
  host.inject(tagged(roce(kPeer, kUs), 0x6000));
  CHECK_EQ(host.delivered.size(), 1);
  CHECK(!host.hop_to(kPeer.address).vlan_id);
}

TEST(frames_to_ourselves_come_back_and_stay_off_the_wire) {
  VirtualHost host;
  CHECK_EQ(host.hop_to(kUs6.address).mac, kOurMac);
  offer(host.link,
        {roce(kUs, kUs, 1), roce(kUs, kPeer, 2, 100), roce(kUs6, kUs6, 3), roce(kUs, kPeer, 4)},
        host.now);
  host.run(3ms);
  CHECK(host.delivered == Frames{roce(kUs, kUs, 1), roce(kUs6, kUs6, 3)});
  CHECK(host.take_sent() == Frames{roce(kUs, kPeer, 2, 100), roce(kUs, kPeer, 4)});
  CHECK_EQ(host.counters.loopback_packets, 2);
}

TEST(only_a_joined_group_gets_a_copy) {
  VirtualHost host;
  host.network.join(ip("239.1.1.1"), host.now);
  // The second group has the same MAC.
  const std::vector frames = {roce(kUs, group("239.1.1.1")), roce(kUs, group("238.1.1.1"))};
  offer(host.link, frames, host.now);
  CHECK(host.take_sent() == frames);
  host.poll();
  CHECK(host.delivered == Frames{frames[0]});
}

TEST(a_full_loopback_pushes_back_and_does_not_starve_the_wire) {
  VirtualHost host;
  const std::vector burst(wire::kBurstSize, roce(kUs, kUs));
  size_t accepted = 0;
  for (int i = 0; i < 10; ++i) accepted += offer(host.link, burst, host.now);
  CHECK_EQ(accepted, FrameQueue::kCapacity);
  host.inject(roce(kPeer, kUs, 7));
  host.poll();
  CHECK_EQ(host.delivered.back(), roce(kPeer, kUs, 7));
  host.run(10ms);
  CHECK_EQ(host.delivered.size(), accepted + 1);
}

TEST(a_link_that_is_down_discards_but_still_loops_back) {
  VirtualHost host;
  const uint32_t epoch = host.network.epoch();
  host.adapter.set_up(false);
  host.poll();
  CHECK(!host.network.status().link_up);
  CHECK(host.network.epoch() != epoch);
  CHECK_EQ(host.counters.link_downed, 1);
  offer(host.link, {roce(kUs, kPeer), roce(kUs, kUs)}, host.now);
  host.poll();
  CHECK(host.adapter.sent.empty());
  CHECK_EQ(host.counters.tx_discards, 1);
  CHECK_EQ(host.delivered.size(), 1);
}

TEST(replies_wait_for_a_busy_port_up_to_a_bound) {
  VirtualHost host;
  host.adapter.room = 0;
  for (int i = 0; i < 200; ++i) host.inject(arp(1, kPeer, {{}, kUs.address}, kBroadcastMac));
  host.adapter.room = 5;
  host.poll();
  CHECK_EQ(host.adapter.sent.size(), FrameQueue::kCapacity);
  CHECK_EQ(host.counters.tx_control_drops, 200 - FrameQueue::kCapacity);
}

}  // namespace uroce::pmd
