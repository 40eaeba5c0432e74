#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {
namespace {

Octets igmp_report(uint8_t record) {
  return message(kUs, group("224.0.0.22"), 2, 1,
                 hex("2200 0000 00000001") + Octets{record} + hex("000000 ef010203"));
}

Octets mld_report(uint8_t record, const std::string& address = "ff05::77") {
  return message(kUsLocal, group("ff02::16"), 58, 1,
                 hex("8f00 0000 00000001") + Octets{record, 0, 0, 0} + octets_of(ip(address)));
}

Octets igmp_query(std::string_view body) {
  return message(kPeer, group("224.0.0.1"), 2, 1, hex(body));
}

void join_quietly(VirtualHost& host, std::string_view address) {
  host.network.join(ip(address), host.now);
  host.run(2s);
  host.take_sent();
}

}  // namespace

TEST(joins_are_counted_and_each_change_is_reported_twice) {
  for (const bool v4 : {true, false}) {
    VirtualHost host;
    const End end = group(v4 ? "239.1.2.3" : "ff05::77");
    const Octets frame = roce(v4 ? kPeer : kPeer6, end);
    host.network.join(ip(end.address), host.now);
    host.network.join(ip(end.address), host.now);
    host.network.leave(ip(end.address), host.now);
    host.run(5s);
    CHECK(host.take_sent() == std::vector(2, v4 ? igmp_report(4) : mld_report(4)));
    CHECK(host.adapter.groups.contains(end.mac));
    host.inject(frame);

    host.network.leave(ip(end.address), host.now);
    host.run(5s);
    CHECK(host.take_sent() == std::vector(2, v4 ? igmp_report(3) : mld_report(3)));
    CHECK(!host.adapter.groups.contains(end.mac));
    host.inject(frame);
    CHECK_EQ(host.delivered.size(), 1);
  }
}

TEST(solicited_node_groups_are_reported_but_all_nodes_is_not) {
  VirtualHost host;
  CHECK_EQ(std::ranges::count(host.greetings, mld_report(4, "ff02::1:ff00:1")), 2);
  CHECK_EQ(host.counters.group_reports, 2);
}

TEST(queries_are_answered_in_time) {
  VirtualHost host;
  join_quietly(host, "239.1.2.3");
  join_quietly(host, "ff05::77");
  for (const char* body : {"110a 0000 00000000 027d0000", "110a 0000 ef010203 027d0000"}) {
    host.inject(igmp_query(body));
    host.run(1001ms);
    CHECK_EQ(host.only_sent(), igmp_report(2));
  }
  host.inject(igmp_query("110a 0000 ef010204 027d0000"));
  const Octets query = hex("8200 0000 03e80000") + octets_of(ip("ff05::77")) + hex("027d0000");
  host.inject(message(kPeerLocal, group("ff05::77"), 58, 1, query));
  host.run(1001ms);
  CHECK_EQ(host.only_sent(), mld_report(2));

  host.inject(message(kPeer6, group("ff05::77"), 58, 1, query));
  host.inject(igmp_query("110a 0000 00000000 027d"));
  host.inject(igmp_query("110a 0000 c0000201 027d0000"));
  CHECK_EQ(host.counters.rx_bad_header, 3);
}

TEST(an_older_querier_gets_older_reports_for_a_while) {
  VirtualHost host;
  join_quietly(host, "239.1.2.3");
  host.inject(igmp_query("110a 0000 00000000"));
  host.run(1001ms);
  CHECK_EQ(host.only_sent(), message(kUs, group("239.1.2.3"), 2, 1, hex("1600 0000 ef010203")));
  host.network.leave(ip("239.1.2.3"), host.now);
  host.poll();
  CHECK_EQ(host.only_sent(), message(kUs, group("224.0.0.2"), 2, 1, hex("1700 0000 ef010203")));

  join_quietly(host, "239.1.2.3");
  host.inject(igmp_query("1100 0000 00000000"));
  host.run(10001ms);
  CHECK_EQ(host.only_sent(), message(kUs, group("239.1.2.3"), 2, 1, hex("1200 0000 ef010203")));

  host.now += 260s;
  host.network.leave(ip("239.1.2.3"), host.now);
  host.poll();
  CHECK_EQ(host.only_sent(), igmp_report(3));

  host.inject(message(kPeerLocal, group("ff02::1"), 58, 1, hex("8200 0000 00000000") + Octets(16)));
  CHECK_EQ(host.only_sent(), message(kUsLocal, group("ff02::1:ff00:1"), 58, 1,
                                     hex("8300 0000 00000000") + octets_of(ip("ff02::1:ff00:1"))));
}

TEST(thousands_of_groups_are_all_reported) {
  constexpr size_t kGroups = 8192;
  VirtualHost host;
  for (size_t n = 0; n < kGroups; ++n)
    host.network.join(ip(text("ff05::", n / 100, ":", n % 100)), host.now);
  host.run(2s);
  host.take_sent();
  host.inject(message(kPeerLocal, group("ff02::1"), 58, 1, hex("8200 0000 00640000") + Octets(20)));
  host.run(110ms);
  std::set<Octets> reported;
  for (const Octets& frame : host.take_sent()) {
    constexpr size_t kFirstRecord = 14 + 40 + 8 + 8;
    CHECK_EQ(frame.size(), kFirstRecord + 20 * frame[kFirstRecord - 1]);
    for (auto at = frame.begin() + kFirstRecord; at != frame.end(); at += 20)
      reported.emplace(at, at + 20);
  }
  CHECK_EQ(reported.size(), kGroups + 1);
  CHECK_EQ(host.counters.tx_control_drops, 0);
}

TEST(a_refused_join_leaves_nothing_behind) {
  VirtualHost host;
  check_refused(EINVAL, "not a multicast", [&] { host.network.join(ip(kPeer.address), host.now); });
  host.adapter.refuses_groups = true;
  check_refused(ENOSPC, "full", [&] { host.network.join(ip("239.1.2.3"), host.now); });
  check_refused(ENOSPC, "full",
                [&] { host.network.add_address(parse_prefix("2001:db8::7/64"), host.now); });
  host.run(1s);
  CHECK(!host.network.has_joined(ip("239.1.2.3")));
  CHECK(host.adapter.sent.empty());
  CHECK(!host.network.addresses().contains(ip("2001:db8::7")));
}

}  // namespace uroce::pmd
