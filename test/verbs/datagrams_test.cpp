// UD: address handles, the GRH slot, keys and multicast.
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr uint32_t kMulticastQpNumber = 0xFFFFFF;

ibv_grh* grh_of(const Host& host) { return reinterpret_cast<ibv_grh*>(host.buffer.bytes.data()); }

TEST(a_datagram_can_be_answered_from_its_completion) {
  for (const uint8_t gid : {kLinkLocalGid, kIpv4Gid, kIpv6Gid}) {
    const Note note("GID ", gid);
    Connection c({.type = IBV_QPT_UD, .gid = gid});
    ibv_ah_attr path = path_to(c.b.station.address(gid), gid);
    path.grh.traffic_class = 0x68;
    c.ah = must(uroce_create_ah(c.a.pd, &path));
    c.b.buffer.write(0, pattern(kGrh));
    c.receive(1, {c.b.buffer.sge(0, 100)});
    c.send({.flags = 0});
    must(uroce_destroy_ah(c.ah));
    ibv_wc wc = c.b.expect(1);
    CHECK(wc.src_qp == c.from->qp_num);
    CHECK(wc.byte_len == kGrh);
    // With no VLAN priority to report, an SL of 2 marks IPv4, as on ConnectX.
    CHECK_EQ(wc.sl, gid == kIpv4Gid ? 2 : 0);
    if (gid == kIpv4Gid) {
      CHECK(c.b.buffer.holds(0, std::vector<uint8_t>(20)));
      CHECK(c.b.buffer.bytes[20] == 0x45);
      CHECK(c.b.buffer.holds(32, c.a.station.address().v4()));
    } else {
      CHECK(load<IpAddress>(grh_of(c.b)->sgid.raw) == c.a.station.address(gid));
    }

    ibv_ah_attr back{};
    must(uroce_init_ah_from_wc(c.b.context, 1, &wc, grh_of(c.b), &back));
    CHECK(back.grh.sgid_index == gid);
    CHECK(back.grh.traffic_class == 0x68);
    CHECK(back.is_global == 1);
    post_receive(c.from, 2, {c.a.buffer.sge(0, 100)});
    post(c.to,
         {.ah = must(uroce_create_ah_from_wc(c.b.pd, &wc, grh_of(c.b), 1)), .qp_num = wc.src_qp});
    c.a.expect(2);
  }
}

TEST(an_address_that_cannot_be_is_refused) {
  const Connection c({.type = IBV_QPT_UD});
  using A = ibv_ah_attr;
  const auto attempt = [&](void (*spoil)(A&)) {
    A path = path_to(c.b.station.address());
    spoil(path);
    return uroce_create_ah(c.a.pd, &path);
  };
  refused(attempt([](A& a) { a.is_global = 0; }), EINVAL, "is_global");
  refused(attempt([](A& a) { a.port_num = 2; }), EINVAL, "port_num");
  refused(attempt([](A& a) { a.sl = 16; }), EINVAL, "sl");
  refused(attempt([](A& a) { a.static_rate = 200; }), EINVAL, "static_rate");
  refused(attempt([](A& a) { a.grh.sgid_index = 9; }), EINVAL, "sgid_index");
  refused(attempt([](A& a) { a.grh.sgid_index = kIpv6Gid; }), EINVAL, "IP versions");
  refused(attempt([](A& a) { a.grh.dgid = {}; }), EINVAL, "dgid");

  ibv_wc wc{};
  refused(uroce_create_ah_from_wc(c.a.pd, &wc, grh_of(c.a), 1), EINVAL, "no GRH");
  wc.wc_flags = IBV_WC_GRH;
  refused(uroce_create_ah_from_wc(c.a.pd, &wc, grh_of(c.a), 1), EINVAL, "no IP header");

  refused(try_post(c.from, {}), EINVAL, "ah is NULL");
  refused(try_post(c.to, {.ah = c.ah}), EINVAL, "another device");
}

TEST(an_address_handle_of_another_pd_fails_its_request_in_order) {
  for (const bool behind_another : {false, true}) {
    const Connection c({.type = IBV_QPT_UD});
    ibv_ah_attr path = path_to(c.b.station.address());
    Request foreign = c.addressed({.id = 2, .flags = 0});
    foreign.ah = must(uroce_create_ah(uroce_alloc_pd(c.a.context), &path));
    std::array requests = {c.addressed({.id = 1}), foreign, c.addressed({.id = 3})};
    std::array list = {work_request(requests[0]), work_request(requests[1]),
                       work_request(requests[2])};
    list[0].next = &list[1];
    list[1].next = &list[2];
    ibv_send_wr* bad = nullptr;
    must(ibv_post_send(c.from, &list[behind_another ? 0 : 1], &bad));
    if (behind_another) c.a.expect(1);
    expect_error(c.a, 2, IBV_WC_LOC_QP_OP_ERR, Cause::ah_domain);
    c.a.expect(3, IBV_WC_WR_FLUSH_ERR);
    CHECK_EQ(c.a.counter("tx_packets"), behind_another ? 1 : 0);
    CHECK_EQ(state_of(c.from), IBV_QPS_SQE);

    move_to(c.from, IBV_QPS_RTS);
    c.send({.id = 4});
    c.a.expect(4);
  }
}

TEST(a_datagram_needs_the_receivers_q_key) {
  const Connection c({.type = IBV_QPT_UD});
  c.receive(1, {c.b.buffer.sge(0, 100)});
  c.send({.qkey = kQkey + 1});
  c.b.expect_no_completion();
  ibv_port_attr port{};
  must(uroce_query_port(c.b.context, 1, &port));
  CHECK_EQ(port.qkey_viol_cntr, 1);
  // The top bit stands for the sending QP's own.
  c.send({.qkey = 0x80000000});
  c.b.expect(1);
}

TEST(a_datagram_that_finds_no_room_costs_neither_qp_nor_receive) {
  const Connection c({.type = IBV_QPT_UD});
  c.send({});
  c.b.expect_no_completion();
  c.receive(1, {c.b.buffer.sge(0, 100)});
  c.send({.sges = {c.a.buffer.sge(0, 512)}});
  c.send({.sges = {c.a.buffer.sge(0, 60)}});
  CHECK_EQ(c.b.expect(1).byte_len, 100);
  CHECK(c.b.counter("out_of_buffer") == 1);
  CHECK(c.b.counter("rx_datagram_too_long") == 1);
}

TEST(a_datagram_over_the_ports_mtu_is_a_length_error) {
  const Connection c({.type = IBV_QPT_UD});
  c.send({.id = 1, .sges = {c.a.buffer.sge(0, 4097)}});
  expect_error(c.a, 1, IBV_WC_LOC_LEN_ERR, Cause::message_too_long);
}

TEST(p_keys_match_if_equal_and_one_is_a_full_member) {
  struct Row {
    uint16_t at_a;
    uint16_t at_b;
    bool match;
  };
  for (const ibv_qp_type type : {IBV_QPT_UD, IBV_QPT_RC}) {
    for (const Row& row : {Row{0x8005, 0x8005, true},
                           {0x0005, 0x8005, true},
                           {0x8005, 0x0005, true},
                           {0x0005, 0x0005, false},
                           {0x8005, 0x8006, false},
                           {0x8000, 0x8000, false}}) {
      const Note note("type ", type, ", keys ", row.at_a, " and ", row.at_b);
      Connection c({.type = type, .pkey_index = 15});
      must(uroce_set_pkey(c.a.context, 15, row.at_a));
      must(uroce_set_pkey(c.b.context, 15, row.at_b));
      c.receive(1, {c.b.buffer.sge(0, 100)});
      c.send({});
      c.world.run_for(100us);
      CHECK_EQ(c.b.poll().has_value(), row.match);
      ibv_port_attr port{};
      must(uroce_query_port(c.b.context, 1, &port));
      CHECK_EQ(port.bad_pkey_cntr, row.match ? 0 : 1);
    }
  }
}

TEST(each_attached_qp_gets_one_copy_of_a_multicast) {
  for (const char* name : {"::ffff:239.1.2.3", "ff0e::1:2"}) {
    const IpAddress group = IpAddress::parse(name).value();
    const ibv_gid gid = gid_of(group);
    const Connection c({.type = IBV_QPT_UD});
    const QpPair more = connected_pair(c.b, c.b, {.type = IBV_QPT_UD});
    const Request to_group{.flags = 0,
                           .ah = c.a.create_ah(group, group.is_v4() ? kIpv4Gid : kIpv6Gid),
                           .qp_num = kMulticastQpNumber};
    for (ibv_qp* qp : {c.to, c.to, more.a, c.from}) must(uroce_attach_mcast(qp, &gid, 0));
    for (int i = 0; i < 3; ++i) {
      post_receive(c.from, 0, {c.a.buffer.sge(0, 100)});
      post_receive(c.to, 1, {c.b.buffer.sge(0, 100)});
      post_receive(more.a, 2, {c.b.buffer.sge(0, 100)});
      post_receive(more.b, 3, {c.b.buffer.sge(0, 100)});
    }
    post(c.from, to_group);
    c.a.expect(0);
    c.b.expect(1);
    ibv_wc wc = c.b.expect(2);
    c.b.expect_no_completion();
    must(uroce_create_ah_from_wc(c.b.pd, &wc, grh_of(c.b), 1));

    refused(uroce_destroy_qp(c.to), EBUSY, "multicast");
    must(uroce_detach_mcast(c.to, &gid, 0));
    refused(uroce_detach_mcast(c.to, &gid, 0), EINVAL, "not attached");
    post(c.from, to_group);
    c.b.expect(2);
    c.b.expect_no_completion();
    CHECK(c.b.station.has_joined(group));
    must(uroce_detach_mcast(more.a, &gid, 0));
    CHECK(!c.b.station.has_joined(group));
    c.a.close();
    CHECK(!c.a.station.has_joined(group));
  }
}

TEST(only_a_ud_qp_joins_and_only_a_group) {
  const Connection c;
  const ibv_gid group = gid_of(IpAddress::from_v4({239, 0, 0, 1}));
  const ibv_gid host = gid_of(c.b.station.address());
  refused(uroce_attach_mcast(c.from, &group, 0), EINVAL, "UD");
  refused(uroce_attach_mcast(create_qp(c.a, {.type = IBV_QPT_UD}), &host, 0), EINVAL, "multicast");
}

}  // namespace
}  // namespace uroce::test
