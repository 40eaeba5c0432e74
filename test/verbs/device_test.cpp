// What a device tells of itself: queries, port events, counters, and structs that may grow.
#include "test/support/descriptors.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

ibv_port_attr port_of(const Host& host) {
  ibv_port_attr port{};
  must(uroce_query_port(host.context, 1, &port));
  return port;
}

TEST(the_port_follows_its_link) {
  const TwoHosts net;
  const ibv_port_attr up = port_of(net.a);
  CHECK(up.state == IBV_PORT_ACTIVE);
  CHECK(up.link_layer == IBV_LINK_LAYER_ETHERNET);
  CHECK(up.active_mtu == IBV_MTU_4096);
  CHECK(up.lid == 0);
  CHECK((up.flags & IBV_QPF_GRH_REQUIRED) != 0);
  for (const bool is_up : {false, true}) {
    net.a.station.set_link_up(is_up);
    CHECK_EQ(port_of(net.a).state, is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
    CHECK(is_readable(net.a.context->async_fd));
    CHECK_EQ(
        net.a.expect_event(is_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR).element.port_num, 1);
    CHECK(!is_readable(net.a.context->async_fd));
  }
  ibv_port_attr other{};
  refused(uroce_query_port(net.a.context, 2, &other), EINVAL, "port_num");
  ibv_async_event event{};
  CHECK(uroce_get_async_event(net.a.context, &event) == -1);
  CHECK(errno == EAGAIN);
}

TEST(a_query_of_the_port_polls_it) {
  const Connection c;
  c.send({.opcode = IBV_WR_RDMA_WRITE});
  c.a.world.fabric().advance_to(c.world.now() + 1ms);
  port_of(c.b);
  CHECK_EQ(c.b.counter("rx_packets"), 1);
}

TEST(the_gid_table_follows_the_addresses) {
  const TwoHosts net;
  ibv_context* context = net.a.context;
  net.a.station.set_address(kIpv4Gid, {});
  net.a.expect_event(IBV_EVENT_GID_CHANGE);

  ibv_gid gid{};
  must(uroce_query_gid(context, 1, kIpv6Gid, &gid));
  CHECK(load<IpAddress>(gid.raw) == net.a.station.address(kIpv6Gid));
  must(uroce_query_gid(context, 1, 255, &gid));
  CHECK(load<IpAddress>(gid.raw) == IpAddress{});
  refused_with_errno(uroce_query_gid(context, 1, -1, &gid), EINVAL, "index");

  std::array<ibv_gid_entry, 2> table{};
  CHECK_EQ(uroce_query_gid_ex(context, 1, kIpv4Gid, table.data(), 0), ENODATA);
  refused(uroce_query_gid_ex(context, 1, 0, table.data(), 1), EINVAL, "flags");
  CHECK_EQ(uroce_query_gid_table(context, table.data(), 1, 0), -EINVAL);
  CHECK_EQ(uroce_query_gid_table(context, table.data(), 2, 0), 2);
  CHECK(table[1].gid_index == kIpv6Gid);
  CHECK(table[1].gid_type == IBV_GID_TYPE_ROCE_V2);
}

TEST(the_p_key_table_is_in_network_order_and_announces_changes) {
  const TwoHosts net;
  ibv_context* context = net.a.context;
  CHECK_EQ(uroce_get_pkey_index(context, 1, 0xFFFF), 0);
  refused_with_errno(uroce_get_pkey_index(context, 1, htobe16(0x8001)), ENOENT, "P_Key");
  for (int i = 0; i < 2; ++i) must(uroce_set_pkey(context, 3, 0x8001));
  net.a.expect_event(IBV_EVENT_PKEY_CHANGE);
  net.a.expect_no_event();
  __be16 pkey = 0;
  must(uroce_query_pkey(context, 1, 3, &pkey));
  CHECK(be16toh(pkey) == 0x8001);
  CHECK(uroce_get_pkey_index(context, 1, pkey) == 3);
}

TEST(a_destroyed_qp_takes_its_unread_events_with_it) {
  const TwoHosts net;
  ibv_srq* srq = net.a.create_srq();
  const QpPair pair = connected_pair(net.a, net.a, {.srq = srq});
  move_to(pair.a, IBV_QPS_ERR);
  move_to(pair.b, IBV_QPS_ERR);
  must(uroce_destroy_qp(pair.a));
  CHECK(net.a.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == pair.b);
  CHECK(!is_readable(net.a.context->async_fd));
}

TEST(a_refused_access_is_an_event_or_else_the_receives_error) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    const Connection c;
    c.receive(1);
    c.send({2, opcode, {c.a.buffer.sge(0, 8)}});
    expect_error(c.a, 2, IBV_WC_REM_ACCESS_ERR, Cause::nak_remote_access);
    if (opcode == IBV_WR_RDMA_WRITE) {
      CHECK(c.b.expect_event(IBV_EVENT_QP_ACCESS_ERR).element.qp == c.to);
    } else {
      expect_error(c.b, 1, IBV_WC_LOC_ACCESS_ERR, Cause::remote_key);
    }
    c.b.expect_no_event();
    CHECK(std::string(uroce_vendor_err_str(status_of(c.to).vendor_err)).find("rkey") !=
          std::string::npos);
    CHECK(c.a.counter("req_remote_access_errors") == 1);
    CHECK(c.b.counter("nak_remote_access_sent") == 1);
  }
  CHECK_EQ(std::string(uroce_vendor_err_str(UINT32_MAX)), "unknown cause");
}

TEST(counters_are_kept_by_port_opcode_and_qp) {
  const Connection c;
  const QpPair idle = connected_pair(c.a, c.b);
  c.send({1, IBV_WR_RDMA_WRITE, {c.a.buffer.sge(0, 2048 + 4)}, c.b.buffer.remote()});
  c.a.expect(1);
  constexpr uint64_t kHeaders = 14 + 20 + 8 + 12 + 4;
  constexpr uint64_t kBytes = 3 * kHeaders + 16 + 2048 + 4;
  CHECK(c.a.counter("tx_packets") == 3);
  CHECK(c.a.counter("tx_bytes") == kBytes);
  CHECK(counter(c.to, "rx_packets") == 3);
  CHECK(counter(c.to, "rx_bytes") == kBytes);
  CHECK_EQ(c.b.counter("rx_rc_write_middle_bytes"), kHeaders + 1024);
  // The first packet asks for one too, to learn the round trip.
  CHECK(counter(c.to, "acks_sent") == 2);
  CHECK(counter(idle.b, "acks_sent") == 0);
  CHECK(counter(c.from, "round_trip_ns") >= 4000);
  CHECK(counter(c.from, "round_trip_ns") < 6000);

  const uroce_qp_status status = status_of(c.from);
  CHECK(status.next_psn == 3);
  CHECK(status.unacknowledged_psn == 3);
  CHECK(status_of(c.to).msn == 1);
  CHECK_EQ(std::string(status.waiting_for), "nothing");

  std::array<uroce_counter, 2> few{};
  CHECK(uroce_query_counters(c.a.context, few.data(), 1) > 2);
  CHECK(few[0].name != nullptr);
  CHECK(few[1].name == nullptr);
}

template <class T>
struct Later {
  T known;
  uint64_t added;
};

TEST(a_struct_of_another_release_is_filled_as_far_as_it_goes) {
  const Loopback device;
  uroce_limits earlier{.size = offsetof(uroce_limits, qp_wr), .qp_wr = 7};
  must(uroce_query_limits(device.context, &earlier, nullptr));
  CHECK(earlier.qp == 262'144);
  CHECK(earlier.qp_wr == 7);
  CHECK(earlier.size == offsetof(uroce_limits, qp_wr));

  Later<uroce_qp_status> later{{.size = sizeof later}, 7};
  must(uroce_query_qp_status(device.create_qp(), &later.known));
  CHECK(later.added == 0);
  CHECK(later.known.waiting_for == std::string_view("state"));

  uroce_limits unsized{};
  refused(uroce_query_limits(device.context, nullptr, &unsized), EINVAL, "sizeof");
  refused(uroce_query_qp_status(device.create_qp(), nullptr), EINVAL, "NULL");
}

int open_error(const uroce_device_attr& attr) {
  try {
    open_loopback(attr);
    return 0;
  } catch (const Error& error) {
    return error.code();
  }
}

TEST(options_of_another_release_are_read_as_far_as_they_are_known) {
  const uroce_limits earlier{.size = offsetof(uroce_limits, qp_wr), .qp = 5, .qp_wr = 7};
  const uroce_limits limits = limits_of(open_loopback({.limits = &earlier}).get());
  CHECK(limits.qp == 5);
  CHECK(limits.qp_wr == 32'768);

  Later<uroce_limits> later{{.size = sizeof later}, 0};
  CHECK_EQ(open_error({.limits = &later.known}), 0);
  later.added = 1;
  CHECK_EQ(open_error({.limits = &later.known}), EOPNOTSUPP);
  CHECK_EQ(open_error({.flags = 1U << 31}), EOPNOTSUPP);
}

TEST(limits_can_be_lowered_and_not_raised) {
  uroce_limits lower{.size = sizeof lower, .mr_size = 64, .rd_atomic = 2, .mr = 1, .mw = 1};
  std::array<uint8_t, 65> memory{};
  const Loopback device({.limits = &lower});
  ibv_device_attr attr{};
  must(uroce_query_device(device.context, &attr));
  CHECK(attr.max_mr == 1);
  CHECK(attr.max_mr_size == 64);
  CHECK(attr.max_qp_rd_atom == 2);
  refused(uroce_reg_mr(device.pd, memory.data(), 65, 0), EINVAL, "max_mr_size");
  ibv_mr* only = device.reg(memory.data(), 64);
  refused(uroce_reg_mr(device.pd, memory.data(), 1, 0), ENOMEM, "max_mr");
  must(uroce_dereg_mr(only));
  must(ibv_alloc_null_mr(device.pd));
  must(ibv_alloc_mw(device.pd, IBV_MW_TYPE_1));
  refused(ibv_alloc_mw(device.pd, IBV_MW_TYPE_1), ENOMEM, "max_mw");

  lower.sge = 33;
  CHECK_EQ(open_error({.limits = &lower}), EINVAL);
}

TEST(predictable_numbers_are_small_and_a_single_thread_needs_no_locks) {
  uint64_t word = 0;
  const Loopback device({.flags = UROCE_DEVICE_PREDICTABLE_IDS | UROCE_DEVICE_SINGLE_THREADED});
  const QpPair pair = device.connected_pair();
  const ibv_mr* mr = device.reg(&word, sizeof word);
  CHECK(pair.a->qp_num < 256);
  CHECK(pair.b->qp_num == pair.a->qp_num + 1);
  CHECK(mr->rkey == 0x100);
  post(pair.a, {0, IBV_WR_RDMA_READ, {sge_of(mr, 0, 4)}, remote_of(mr, 4)});
  device.success();
}

TEST(a_query_zeroes_the_fields_of_a_later_rdma_core) {
  const TwoHosts net;
  struct {
    ibv_port_attr known;
    uint32_t later = UINT32_MAX;
  } port;
  must(verbs_get_ctx(net.a.context)->query_port(net.a.context, 1, &port.known, sizeof port));
  CHECK_EQ(port.known.state, IBV_PORT_ACTIVE);
  CHECK_EQ(port.later, 0);
}

}  // namespace
}  // namespace uroce::test
