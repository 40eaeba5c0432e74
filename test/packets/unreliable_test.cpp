// UC and UD: nothing is answered, and no packet can kill the QP.
#include <uroce/cm.h>

#include "test/packets/script.h"

namespace uroce::packets {
namespace {

constexpr QpConfig kUc{.type = IBV_QPT_UC};
constexpr QpConfig kUd{.type = IBV_QPT_UD};
constexpr uint32_t kSlot = 40;

TEST(uc_completes_a_request_once_it_is_sent_and_never_resends) {
  Script s(kUc);
  s.post_send(1, 3 * kMtu);
  s.post_write(2, 2 * kMtu);
  s.out(send_packets(0, 3));
  s.out(write_packets(3, far(), 2));
  for (const uint64_t id : {1, 2}) s.completes(id);
  s.quiet(10s);
}

TEST(uc_has_no_window) {
  Script s(kUc, {.device = {.window = 2}});
  s.post_send(1, 20 * kMtu);
  s.out(send_packets(0, 20));
}

TEST(uc_drops_the_rest_of_a_message_after_a_gap_and_reuses_its_receive) {
  Script s(kUc);
  s.post_receive(1);
  s.post_receive(2);
  s.in({send(kFirst, 0, chunk(0)), send(kMiddle, 2, chunk(2)), send(kLast, 3, chunk(3))});
  s.in({send(kMiddle, 1, chunk(1)), send(kLast, 2, chunk(2))});
  s.no_completion();
  s.in(send(kOnly, 4, chunk(9, 5)));
  CHECK_EQ(s.completes(1).byte_len, 5);
  CHECK(s.landing.holds(0, chunk(9, 5)));
  CHECK_EQ(s.counter("uc_abandoned_messages"), 1);
  CHECK(s.counter("uc_lost_packets") >= 1);
}

TEST(uc_starts_afresh_at_any_first_or_only) {
  Script s(kUc);
  for (const int32_t psn : {1000, -1000, 1 << 23}) {
    s.post_receive(1);
    s.in(send(kFirst, psn - 1, chunk(5)));
    s.in(send_packets(psn, 2));
    CHECK_EQ(s.completes(1).byte_len, 2 * kMtu);
    CHECK(s.landing.holds(0, bytes(2 * kMtu)));
  }
}

TEST(uc_keeps_what_a_broken_write_has_placed_and_takes_the_next_message) {
  Script s(kUc);
  s.post_receive(1, 8, 4096);
  s.in({write(kFirst, 0, chunk(0), s.landing.remote(), 3 * kMtu),
        write(kLast, 2, chunk(2)).immediate(7)});
  s.no_completion();
  CHECK(s.landing.holds(0, chunk(0)));
  CHECK(s.landing.holds(kMtu, Data(2 * kMtu)));
  s.in(send(kOnly, 3, bytes(8)));
  CHECK_EQ(s.completes(1).opcode, IBV_WC_RECV);
}

TEST(uc_drops_a_message_that_finds_no_receive_even_if_one_comes_in_its_middle) {
  Script s(kUc);
  s.in(send(kFirst, 0, chunk(0)));
  s.post_receive(1);
  s.in(send(kLast, 1, chunk(1)));
  s.no_completion();
  CHECK_EQ(s.counter("out_of_buffer"), 1);
  s.in(send(kOnly, 2, bytes(8)));
  s.completes(1);
}

TEST(uc_drops_a_bad_request_and_lives_on) {
  Script s(kUc);
  for (const std::vector<Packet>& bad : std::initializer_list<std::vector<Packet>>{
           write_packets(0, far(), 3),
           {write_only(0, bytes(8), far()).immediate(7)},
           {write(kOnly, 0, bytes(8), s.landing.remote(), 9)},
           {send(kFirst, 0, bytes(8)), send(kLast, 1, bytes(8))},
           {write(kLast, 0, chunk(0))},
           {read(0, s.source.remote(), 8), fetch_add(1, s.landing.remote(), 1), ack(0)}}) {
    const test::Note note(bad.front());
    s.post_receive(1);
    s.in(bad);
    s.no_completion();
    s.in(send(kOnly, 9));
    s.completes(1);
  }
  CHECK(s.landing.is_zero());
}

void post_datagram(Script& s, uint32_t size, uint32_t qkey) {
  s.post({.id = 1,
          .sges = {s.source.sge(0, size)},
          .ah = s.host.create_ah(s.peer.address()),
          .qp_num = kPeerQp,
          .qkey = qkey});
}

TEST(ud_sends_the_qkey_of_the_request_or_with_its_top_bit_the_qps_own) {
  Script s(kUd);
  post_datagram(s, 5, 0x01234567);
  s.out(datagram(bytes(5), 0x01234567));
  post_datagram(s, 4096, 0x80000001);
  s.out(datagram(bytes(4096), test::kQkey).with(&Packet::psn, 1));
}

TEST(ud_ignores_psn_ackreq_and_sender_and_tells_the_source_qp) {
  Script s(kUd);
  s.envelope.source = IpAddress::from_v4({203, 0, 113, 9});
  for (const int32_t psn : {77, 77, -5}) {
    s.post_receive(1);
    s.in(datagram(bytes(5), test::kQkey).with(&Packet::psn, psn).immediate(0x01020304).ask());
    const ibv_wc wc = s.completes(1);
    CHECK_EQ(wc.src_qp, kPeerQp);
    CHECK_EQ(wc.byte_len, kSlot + 5);
    CHECK_EQ(wc.wc_flags & (IBV_WC_GRH | IBV_WC_WITH_IMM), IBV_WC_GRH | IBV_WC_WITH_IMM);
    CHECK_EQ(be32toh(wc.imm_data), 0x01020304);
  }
}

TEST(ud_puts_the_ip_header_at_the_end_of_a_zeroed_slot) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    Script s({.type = IBV_QPT_UD, .gid = gid});
    s.envelope.traffic_class = 0x68;
    s.landing.write(0, Data(kSlot, 0xEE));
    s.post_receive(1, kSlot + 5);
    const Frame frame = s.frame_of(datagram(bytes(5), test::kQkey));
    s.in_frame(frame);
    s.completes(1);
    const uint32_t header = gid == test::kIpv4Gid ? 20 : 40;
    CHECK(s.landing.holds(0, Data(kSlot - header)));
    CHECK(s.landing.holds(kSlot - header, Bytes(frame).subspan(14, header)));
    CHECK(s.landing.holds(kSlot, bytes(5)));
  }
}

TEST(ud_drops_a_wrong_qkey_or_pkey_and_a_datagram_with_no_receive) {
  Script s(kUd);
  const Packet good = datagram(bytes(5), test::kQkey);
  s.in(good);
  s.post_receive(1);
  s.in({datagram(bytes(5), test::kQkey ^ 1), datagram(bytes(5), test::kQkey | 0x80000000),
        good.with(&Packet::pkey, 0x8001)});
  s.no_completion();
  CHECK_EQ(s.counter("out_of_buffer"), 1);
  CHECK_EQ(s.counter("rx_qkey_violations"), 2);
  CHECK_EQ(s.counter("rx_pkey_violations"), 1);
  s.in(good);
  s.completes(1);
}

TEST(qp1_drops_a_wrong_qkey_or_pkey) {
  Script s({.type = IBV_QPT_UD});
  test::must(uroce_cm_create_event_channel(s.host.context));
  const Packet mad = datagram(bytes(256), 0x80010000).with(&Packet::qp, 1);
  s.in({mad.with(&Packet::qkey, 0x00010000), mad.with(&Packet::pkey, 0x8001), mad});
  CHECK_EQ(s.counter("rx_qkey_violations"), 1);
  CHECK_EQ(s.counter("rx_pkey_violations"), 1);
  CHECK_EQ(s.counter("cm_received"), 1);
}

TEST(pitfall_a_512_byte_datagram_to_a_100_byte_receive_is_dropped_and_the_next_arrives) {
  Script s(kUd);
  s.post_receive(1, 100);
  s.in({datagram(bytes(512), test::kQkey), datagram(bytes(61), test::kQkey)});
  s.no_completion();
  CHECK(s.landing.is_zero());
  CHECK_EQ(s.counter("rx_datagram_too_long"), 2);
  s.in(datagram(bytes(60), test::kQkey));
  CHECK_EQ(s.completes(1).byte_len, 100);
}

TEST(multicast_goes_to_the_groups_mac_and_to_each_member_whose_keys_match) {
  for (const auto& [address, mac] : {std::pair{"239.129.2.3", "01:00:5e:01:02:03"},
                                     std::pair{"ff0e::8:1234:5678", "33:33:12:34:56:78"}}) {
    const IpAddress group = *IpAddress::parse(address);
    const uint8_t gid = group.is_v4() ? test::kIpv4Gid : test::kIpv6Gid;
    Script s({.type = IBV_QPT_UD, .gid = gid});
    const Packet packet = datagram({}, test::kQkey).with(&Packet::qp, 0xFFFFFF);
    s.post({.flags = 0, .ah = s.host.create_ah(group, gid), .qp_num = 0xFFFFFF});
    s.out(packet);
    CHECK_EQ(s.last_envelope.destination, group);
    CHECK_EQ(to_string(s.last_envelope.destination_mac), mac);

    const ibv_gid group_gid = test::gid_of(group);
    for (const uint32_t qkey : {test::kQkey, test::kQkey + 1, test::kQkey}) {
      ibv_qp* member = test::create_qp(s.host, kUd);
      test::connect(member, {.type = IBV_QPT_UD, .qkey = qkey});
      test::must(uroce_attach_mcast(member, &group_gid, 0));
      test::post_receive(member, qkey, {s.landing.sge(0, kSlot)});
    }
    s.post_receive(1);
    s.envelope.destination = group;
    s.in(packet);
    for (int copy = 0; copy < 2; ++copy) s.completes(test::kQkey);
    s.no_completion();
  }
}

}  // namespace
}  // namespace uroce::packets
