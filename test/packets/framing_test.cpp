// What a frame must look like, and which frames are dropped in silence.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

void expect_delivery(Script& s, int32_t psn) {
  s.out(ack(psn));
  CHECK_EQ(s.completes(psn).byte_len, 5);
}

TEST(codec_gives_the_icrc_of_a_connectx_cnp) {
  const Envelope envelope{.source = IpAddress::from_v4({10, 0, 17, 1}),
                          .destination = IpAddress::from_v4({10, 0, 18, 1}),
                          .ip_id = 0x718C,
                          .source_port = 0};
  const Frame frame =
      encode(envelope, cnp().with(&Packet::qp, 0x118).with(&Packet::migrated, false).ask(false));
  CHECK(Data(frame.end() - 4, frame.end()) == Data{0x82, 0xFD, 0x00, 0x2A});
}

TEST(pitfall_odd_lengths_are_padded_and_the_icrc_covers_the_pad) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    for (const uint32_t size : {1U, 2U, 3U, 5U, kMtu + 1}) {
      const test::Note note("GID ", gid, ", ", size, " bytes");
      const auto message = [size](auto make, int32_t psn) {
        if (size <= kMtu) return std::vector{make(kOnly, psn, bytes(size))};
        return std::vector{make(kFirst, psn, chunk(0)), make(kLast, psn + 1, chunk(1, 1))};
      };
      const auto write_to = [size](Remote target) {
        return [=](Place place, int32_t psn, const Data& data) {
          return place == kLast ? write(place, psn, data) : write(place, psn, data, target, size);
        };
      };
      const int32_t count = size <= kMtu ? 1 : 2;
      Script s({.gid = gid});

      s.post_send(1, size);
      s.post_write(2, size);
      s.post_read(3, size);
      s.out(message(send, 0));
      s.out(message(write_to(far()), count));
      s.out(read(2 * count, far(), size));
      s.in(message(response, 2 * count));
      for (const uint64_t id : {1, 2}) s.completes(id);
      CHECK_EQ(s.completes(3).byte_len, size);

      s.post_receive(4, size, 1000);
      s.in(message(send, 0));
      s.out(ack(count - 1));
      CHECK_EQ(s.completes(4).byte_len, size);
      s.in(message(write_to(s.landing.remote(2000)), count));
      s.out(ack(2 * count - 1));
      s.in(read(2 * count, s.source.remote(), size));
      s.out(message(response, 2 * count));
      for (const uint32_t offset : {0, 1000, 2000}) {
        CHECK(s.landing.holds(offset, bytes(size)));
        CHECK(s.landing.bytes[offset + size] == 0);
      }
    }
  }
}

TEST(pitfall_a_field_changed_in_flight_passes_the_icrc_only_if_it_is_masked) {
  struct Change {
    const char* field;
    uint8_t gid;
    size_t offset;
    uint8_t bits;
    bool passes;
  };
  for (const Change& change : std::initializer_list<Change>{{"DSCP", 1, 15, 0xFC, true},
                                                            {"ECN", 1, 15, 0x03, true},
                                                            {"TTL", 1, 22, 0x41, true},
                                                            {"IP checksum", 1, 24, 0xFF, true},
                                                            {"UDP checksum", 1, 40, 0x5A, true},
                                                            {"FECN and BECN", 1, 46, 0xC0, true},
                                                            {"IP id", 1, 19, 1, false},
                                                            {"DF", 1, 20, 0x40, false},
                                                            {"source address", 1, 29, 0x80, false},
                                                            {"source port", 1, 35, 1, false},
                                                            {"AckReq", 1, 50, 0x80, false},
                                                            {"payload", 1, 54, 1, false},
                                                            {"pad", 1, 61, 1, false},
                                                            {"ICRC", 1, 65, 0x80, false},
                                                            {"traffic class", 2, 14, 0x0F, true},
                                                            {"flow label", 2, 16, 0xFF, true},
                                                            {"hop limit", 2, 21, 0x41, true},
                                                            {"UDP checksum", 2, 60, 0x5A, true},
                                                            {"source address", 2, 37, 0x80, false},
                                                            {"source port", 2, 55, 1, false}}) {
    const test::Note note(change.field, " on GID ", change.gid);
    Script s({.gid = change.gid});
    s.post_receive(0);
    Frame frame = s.frame_of(send(kOnly, 0, bytes(5)));
    frame.at(change.offset) ^= change.bits;
    s.in_frame(frame);
    if (change.passes) expect_delivery(s, 0);
    s.no_completion();
    CHECK_EQ(s.landing.is_zero(), !change.passes);
    CHECK_EQ(s.counter("rx_icrc_errors"), change.passes ? 0 : 1);
  }
}

TEST(pitfall_any_ip_id_or_source_port_is_accepted) {
  Script s;
  s.envelope.ip_id = 0x718C;
  s.envelope.source_port = 0;
  s.post_receive(0);
  s.in(send(kOnly, 0, bytes(5)));
  expect_delivery(s, 0);
}

TEST(pitfall_vlan_100_works_with_the_tag_left_or_stripped_and_replies_are_tagged) {
  for (const bool strips : {false, true}) {
    Script s({}, {.station = {.vlan_id = 100, .strips_vlan = strips}});
    s.post_receive(0);
    s.in(send(kOnly, 0, bytes(5)));
    expect_delivery(s, 0);
    CHECK_EQ(s.last_envelope.vlan, 100);
  }
}

TEST(pitfall_the_link_local_gid_works) {
  Script s({.gid = test::kLinkLocalGid});
  s.post_receive(0);
  s.in(send(kOnly, 0, bytes(5)));
  expect_delivery(s, 0);
  CHECK_EQ(s.last_envelope.source, IpAddress::link_local(s.host.station.mac()));
}

TEST(reserved_bits_and_pad_bytes_are_ignored) {
  Script s;
  s.envelope.noisy = true;
  s.post_receive(0);
  s.in(send(kOnly, 0, bytes(5)));
  expect_delivery(s, 0);
}

TEST(the_reserved_bits_of_a_read_are_ignored_after_an_unanswered_offer) {
  Script s({}, {}, Manner::adaptive);
  s.post_write(1, 16 * kMtu);
  s.world.run_for(100us);
  s.take_all();
  s.in(ack(15));
  s.completes(1);
  CHECK(!s.management.empty());

  s.envelope.noisy = true;
  s.in(read(0, s.source.remote(), 2 * kMtu));
  s.out(responses(0, 2));
}

TEST(migreq_may_have_either_value) {
  Script s;
  for (const int32_t psn : {0, 1}) {
    s.post_receive(psn);
    s.in(send(kOnly, psn, bytes(5)).with(&Packet::migrated, psn == 1));
    expect_delivery(s, psn);
  }
  s.host.expect_no_event();
}

TEST(ethernet_padding_is_not_payload) {
  Script s;
  for (const int32_t psn : {0, 1}) {
    s.post_receive(psn);
    Frame frame = s.frame_of(send(kOnly, psn));
    CHECK_EQ(frame.size(), 58);
    frame.resize(psn == 0 ? 60 : 90, 0xEE);
    s.in_frame(frame);
    s.out(ack(psn));
    CHECK_EQ(s.completes(psn).byte_len, 0);
  }
  CHECK(s.landing.is_zero());
}

TEST(a_frame_cut_short_at_any_byte_is_dropped) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    Script s({.gid = gid});
    const Frame whole = s.frame_of(write_only(0, bytes(8), s.landing.remote()));
    for (auto end = whole.begin(); end != whole.end(); ++end) s.in_frame({whole.begin(), end});
    CHECK_EQ(s.counter("rx_malformed"), whole.size());
    CHECK(s.landing.is_zero());
  }
}

TEST(the_path_sets_the_ip_header_and_the_flow_label_the_source_port) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    Script s({.gid = gid});
    s.reconnect(IBV_QPS_INIT);
    test::Transition rtr = test::to_rtr(s.config, s.peer_end());
    rtr.attr.ah_attr.grh.traffic_class = 0x68;
    rtr.attr.ah_attr.grh.hop_limit = 9;
    rtr.attr.ah_attr.grh.flow_label = 0xABCDE;
    test::must(rtr.apply(s.qp));
    s.in(write_only(0, {}, {}));
    s.out(ack(0));
    const Envelope& sent = s.last_envelope;
    CHECK(sent.source == s.envelope.destination);
    CHECK(sent.destination == s.envelope.source);
    CHECK_EQ(sent.destination_mac, s.peer.mac());
    CHECK_EQ(sent.traffic_class & 0xFC, 0x68);
    CHECK_EQ(sent.hop_limit, 9);
    CHECK_EQ(sent.flow_label, gid == test::kIpv6Gid ? 0xABCDE : 0);
    CHECK_EQ(sent.source_port, 0xC000 | ((0xABCDE & 0x3FFF) ^ (0xABCDE >> 14)));
  }
}

TEST(foreign_packets_are_dropped_and_counted) {
  const Packet good = send(kOnly, 0, bytes(5));
  for (const auto& [packet, counter] : std::initializer_list<std::pair<Packet, const char*>>{
           {good.with(&Packet::version, 1), "rx_bad_version"},
           {good.with(&Packet::qp, 0x123456), "rx_unknown_qp"},
           {good.with(&Packet::qp, 0), "rx_unknown_qp"},
           {good.with(&Packet::transport, 0x20), "rx_wrong_transport"},
           {good.with(&Packet::transport, 0x40), "rx_wrong_transport"},
           {good.with(&Packet::transport, 0x60), "rx_wrong_transport"},
           {good.with(&Packet::transport, 0xA0), "rx_wrong_transport"},
           {good.with(&Packet::pkey, 0x8001), "rx_pkey_violations"}}) {
    const test::Note note(counter);
    Script s;
    s.post_receive(0);
    s.in(packet);
    s.no_completion();
    CHECK_EQ(s.counter(counter), 1);
    s.in(good);
    expect_delivery(s, 0);
  }
}

TEST(a_qp_number_is_known_for_just_as_long_as_its_qp_exists) {
  constexpr uint32_t kNumber = 2;
  Script s;
  const Packet packet = small_write(s, 0).with(&Packet::qp, kNumber);
  ibv_qp_init_attr_ex attr{.send_cq = s.host.cq,
                           .recv_cq = s.host.cq,
                           .qp_type = IBV_QPT_RC,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = s.host.pd};
  s.in(packet);
  ibv_qp* qp = test::must(uroce_create_qp_numbered(s.host.context, &attr, kNumber));
  s.in(packet);
  test::must(uroce_destroy_qp(qp));
  s.in(packet);
  CHECK_EQ(s.counter("rx_wrong_state"), 1);
  CHECK_EQ(s.counter("rx_unknown_qp"), 2);
}

TEST(a_qp_hears_nothing_below_rtr_or_in_err) {
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_ERR}) {
    Script s;
    s.reconnect(state);
    if (state == IBV_QPS_ERR) test::move_to(s.qp, state);
    s.in(write_only(0, bytes(8), s.landing.remote()));
    CHECK(s.landing.is_zero());
    CHECK_EQ(s.counter("rx_wrong_state"), 1);
  }
}

TEST(the_first_request_in_rtr_raises_comm_est) {
  Script s;
  s.reconnect(IBV_QPS_RTR);
  for (const int32_t psn : {0, 1}) {
    s.in(write_only(psn, bytes(8), s.landing.remote()));
    s.out(ack(psn));
  }
  s.host.expect_event(IBV_EVENT_COMM_EST);
  s.host.expect_no_event();
}

TEST(pkeys_match_if_the_partition_is_the_same_and_one_side_is_a_full_member) {
  struct Pair {
    uint16_t ours;
    uint16_t theirs;
    bool match;
  };
  for (const auto [ours, theirs, match] : std::initializer_list<Pair>{{0xFFFF, 0x7FFF, true},
                                                                      {0x8005, 0x8005, true},
                                                                      {0x0005, 0x8005, true},
                                                                      {0x0005, 0x0005, false},
                                                                      {0x8005, 0xFFFF, false},
                                                                      {0xFFFF, 0x8000, false}}) {
    const test::Note note(ours, " and ", theirs);
    Script s;
    test::must(uroce_set_pkey(s.host.context, 3, ours));
    s.config.pkey_index = 3;
    s.reconnect();
    s.in(write_only(0, {}, {}).with(&Packet::pkey, theirs));
    if (match) s.out(ack(0).with(&Packet::pkey, ours));
    CHECK_EQ(s.counter("rx_pkey_violations"), match ? 0 : 1);
  }
}

TEST(pitfall_a_packet_or_cnp_from_another_address_is_dropped) {
  Script s;
  s.post_receive(0);
  s.post_write(9, 8);
  s.out(write_only(0, bytes(8), far()));
  s.envelope.source = s.world.fabric().add_station().address();
  s.in({send(kOnly, 0, bytes(5)), nak(0, kRemoteAccess), ack(0), cnp()});
  s.no_completion();
  CHECK_EQ(s.counter("rx_wrong_source"), 4);

  s.envelope.source = s.peer.address();
  s.in(send(kOnly, 0, bytes(5)));
  expect_delivery(s, 0);
  s.in(ack(0));
  s.completes(9);
}

TEST(a_packet_to_another_of_our_addresses_is_dropped) {
  Script s;
  s.envelope.destination = IpAddress::from_v4({198, 19, 0, 1});
  s.host.station.set_address(3, s.envelope.destination);
  s.in(write_only(0, bytes(8), s.landing.remote()));
  CHECK(s.landing.is_zero());
}

TEST(a_cnp_is_outside_the_sequence_and_is_never_acknowledged) {
  Script s;
  s.post_receive(1);
  s.in({send(kFirst, 0, chunk(0)), cnp().ask(), send(kLast, 1, chunk(1))});
  s.out(ack(1).after(1));
  s.completes(1);
}

}  // namespace
}  // namespace uroce::packets
