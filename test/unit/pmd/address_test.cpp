#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {
namespace {

struct FakeTap final : Tap {
  [[nodiscard]] uint32_t interface_index() const override { return 42; }

  bool write(const Frame& frame) override {
    written.push_back(ethernet(frame.header.source, frame.header.destination, frame.header.type) +
                      Octets(frame.payload.begin(), frame.payload.end()));
    return true;
  }

  std::optional<Frame> read() override {
    if (readable.empty()) return std::nullopt;
    lent = std::exchange(readable, {});
    return Frame{load<wire::Ethernet>(lent.data()), Bytes(lent).subspan(sizeof(wire::Ethernet))};
  }

  void add_address(const Prefix& prefix) override { added.push_back(prefix); }
  void remove_address(const Prefix& prefix) override { std::erase(added, prefix); }

  Frames written;
  Octets readable;
  Octets lent;
  std::vector<Prefix> added;
};

}  // namespace

TEST(gid_0_is_link_local_and_gid_1_the_first_ipv4_address) {
  VirtualHost host;
  CHECK(host.network.status().addresses ==
        std::vector{ip(kUsLocal.address), ip(kUs.address), ip(kUs6.address)});
}

TEST(addresses_come_and_go_while_the_others_keep_their_index) {
  VirtualHost host;
  const uint32_t epoch = host.network.epoch();
  host.network.remove_address(ip(kUs.address), host.now);
  CHECK(host.network.epoch() != epoch);
  CHECK(host.network.status().addresses ==
        std::vector{ip(kUsLocal.address), IpAddress{}, ip(kUs6.address)});
  CHECK_EQ(host.network.next_hop(ip(kUs.address), ip("239.1.1.1"), host.now).state,
           Hop::unreachable);
  host.inject(roce(kPeer, kUs));
  CHECK(host.delivered.empty());

  const End added{kOurMac, "10.0.0.1"};
  host.network.add_address(parse_prefix("10.0.0.1/8"), host.now);
  CHECK_EQ(host.network.status().addresses[1], ip(added.address));
  host.inject(roce(kPeer, added));
  CHECK_EQ(host.delivered.size(), 1);
  CHECK_EQ(host.only_sent(), arp(1, added, {{}, added.address}, kBroadcastMac));

  check_refused(EEXIST, "already",
                [&] { host.network.add_address(parse_prefix("10.0.0.1/9"), host.now); });
  check_refused(EADDRNOTAVAIL, "no address",
                [&] { host.network.remove_address(ip(kUs.address), host.now); });
  check_refused(EINVAL, "GID 0",
                [&] { host.network.remove_address(ip(kUsLocal.address), host.now); });
}

TEST(all_256_gids_work) {
  VirtualHost host;
  for (int n = 3; n < 256; ++n)
    host.network.add_address(parse_prefix(text("10.0.0.", n, "/24")), host.now);
  check_refused(ENOSPC, "256",
                [&] { host.network.add_address(parse_prefix("10.1.0.1/24"), host.now); });
  for (const IpAddress& gid : host.network.status().addresses) {
    host.inject(roce(gid.is_v4() ? kPeer : kPeer6, {kOurMac, to_string(gid)}));
  }
  CHECK_EQ(host.delivered.size(), 256);
  CHECK_EQ(host.counters.tx_control_drops, 0);
}

TEST(the_source_is_on_the_narrowest_subnet_of_the_destination) {
  VirtualHost host(parse_settings("10.0.0.1/8,10.1.2.129/25,2001:db8::1/63", "", "", 0));
  const auto source = [&](std::string_view to) {
    return to_string(host.network.source_for(ip(to)).value_or(IpAddress{}));
  };
  CHECK_EQ(source("10.1.2.128"), "10.1.2.129");
  CHECK_EQ(source("10.1.2.127"), "10.0.0.1");
  CHECK_EQ(source("239.0.0.1"), "10.0.0.1");
  CHECK_EQ(source("2001:db8:0:1::1"), "2001:db8::1");
  CHECK_EQ(source("2001:db8:0:2::1"), "::");
  CHECK_EQ(source("fe80::9"), kUsLocal.address);
}

TEST(bad_settings_are_refused_by_name) {
  struct Row {
    std::string_view addresses, gateways, neighbours, words;
  };
  const std::vector<Row> rows = {
      {"192.0.2.1", "", "", "192.0.2.1/24"},
      {"192.0.2.1/33", "", "", "0 to 32"},
      {"192.0.2.1/", "", "", "0 to 32"},
      {"::1/64x", "", "", "0 to 128"},
      {"192.0.2/24", "", "", "not an IPv4"},
      {"a\nb", "", "", "\"a?b\""},
      {"192.0.2.1/24,,10.0.0.1/8", "", "", "\"\""},
      {"224.0.0.1/24", "", "", "single host"},
      {"0.0.0.0/0", "", "", "single host"},
      {"192.0.2.1/24", "192.0.2.1", "", "own address"},
      {"192.0.2.1/24", "192.0.2.2,192.0.2.3", "", "two IPv4"},
      {"", "", "192.0.2.2", "not a neighbour"},
      {"", "", "192.0.2.2=02:00", "not a MAC"},
      {"", "", "192.0.2.2=01:00:00:00:00:01", "single host"},
  };
  for (const Row& row : rows) {
    check_refused(EINVAL, row.words,
                  [&] { parse_settings(row.addresses, row.gateways, row.neighbours, 0); });
  }
  check_refused(ENETUNREACH, "subnets", [] { parse_settings("192.0.2.1/24", "10.0.0.1", "", 0); });
  check_refused(EINVAL, "4094", [] { parse_settings("", "", "", 4095); });
}

TEST(pings_are_answered_without_their_padding) {
  VirtualHost host;
  const Octets rest = hex("0000 12340001 616263");
  host.inject(message(kPeer, kUs, 1, 9, hex("0800") + rest) + Octets(15, 0xEE));
  CHECK_EQ(host.only_sent(), message(kUs, kPeer, 1, 64, hex("0000") + rest));
  host.inject(message(kPeer6, kUs6, 58, 9, hex("8000") + rest));
  CHECK_EQ(host.only_sent(), message(kUs6, kPeer6, 58, 64, hex("8100") + rest));
  host.inject(message(kPeerLocal, group("ff02::1"), 58, 9, hex("8000") + rest));
  CHECK_EQ(host.only_sent(), message(kUsLocal, kPeerLocal, 58, 64, hex("8100") + rest));

  host.inject(message(kPeer, group("224.0.0.1"), 1, 9, hex("0800") + rest));
  host.inject(message({kPeerMac, "224.0.0.1"}, kUs, 1, 9, hex("0800") + rest));
  host.inject(message(kPeer, kUs, 1, 9, hex("0800") + rest + Octets(2000)));
  CHECK(host.adapter.sent.empty());
  CHECK_EQ(host.counters.echo_replies, 3);
}

TEST(a_tap_gets_what_we_do_not_answer_and_never_sees_the_vlan) {
  auto made = std::make_unique<FakeTap>();
  FakeTap& tap = *made;
  VirtualHost host(usual_settings("", "", 100), std::move(made));
  CHECK_EQ(host.network.status().interface_index, 42);
  const std::vector for_kernel = {udp(kPeer, kUs, 53), arp(2, kPeer, kUs, kOurMac)};
  for (const Octets& frame : for_kernel) host.inject(tagged(frame, 100));
  host.inject(tagged(roce(kPeer, kUs), 100));
  host.inject(tagged(arp(1, kPeer, {{}, kUs.address}, kBroadcastMac), 100));
  CHECK(tap.written == for_kernel);

  host.take_sent();
  tap.readable = udp(kUs, kPeer, 53);
  host.run(2ms);
  CHECK_EQ(host.only_sent(), tagged(udp(kUs, kPeer, 53), 100));

  host.network.add_address(parse_prefix("10.0.0.1/8"), host.now);
  CHECK_EQ(tap.added.size(), 1);
  host.network.remove_address(ip("10.0.0.1"), host.now);
  CHECK(tap.added.empty());
}

}  // namespace uroce::pmd
