// What a QP does in each state, on an alternate path, and under a rate limit.
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

Request long_write(const Connection& c, uint64_t id, uint32_t length = 200'000) {
  return {id, IBV_WR_RDMA_WRITE, {c.a.buffer.sge(0, length)}, c.b.buffer.remote()};
}

TEST(err_flushes_each_request_once_and_in_order) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    const Note note("type ", type);
    Connection c({.type = type});
    c.a.station.limit_bursts(0);
    for (uint64_t id = 0; id < 3; ++id) {
      c.send({.id = id, .flags = 0});
      post_receive(c.from, 10 + id);
    }
    post(c.to, {.ah = c.b.create_ah(c.a.station.address()), .qp_num = c.from->qp_num});
    move_to(c.from, IBV_QPS_ERR);
    for (const uint64_t id : {0, 1, 2, 10, 11, 12}) {
      CHECK_EQ(expect_error(c.a, id, IBV_WC_WR_FLUSH_ERR, Cause::flushed).qp_num, c.from->qp_num);
    }
    c.send({.id = 3});
    c.a.expect(3, IBV_WC_WR_FLUSH_ERR);
    post_receive(c.from, 13);
    c.a.expect(13, IBV_WC_WR_FLUSH_ERR);
    c.a.expect_no_completion();
    c.a.expect_no_event();
    CHECK_EQ(status_of(c.from).vendor_err, static_cast<uint32_t>(Cause::asked));
  }
}

TEST(reset_drops_requests_and_completions_and_the_qp_works_again) {
  Connection c;
  c.send({.id = 1, .opcode = IBV_WR_RDMA_WRITE});
  c.world.run_for(1ms);
  c.send(long_write(c, 2));
  c.receive(3);
  for (ibv_qp* qp : {c.from, c.to}) move_to(qp, IBV_QPS_RESET);
  c.a.expect_no_completion();
  connect(c.from, {.psn = 50}, {c.b.station.address(), c.to->qp_num});
  connect(c.to, {}, {c.a.station.address(), c.from->qp_num, 50});
  c.receive(4);
  c.send({.id = 5});
  c.b.expect(4);
  c.a.expect(5);
}

TEST(sqd_finishes_what_was_begun_and_holds_the_rest) {
  Connection c;
  c.send(long_write(c, 1));
  c.send(long_write(c, 2));
  Transition drain{{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                   IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY};
  must(drain.apply(c.from));
  CHECK_EQ(attributes_of(c.from).sq_draining, 1);
  Transition retune{{.timeout = 10}, IBV_QP_TIMEOUT};
  refused(retune.apply(c.from), EBUSY, "draining");

  CHECK(c.a.expect_event(IBV_EVENT_SQ_DRAINED).element.qp == c.from);
  c.a.expect(1);
  c.a.expect_no_completion();
  CHECK_EQ(attributes_of(c.from).sq_draining, 0);
  CHECK_EQ(std::string(status_of(c.from).waiting_for), "state");
  must(retune.apply(c.from));

  post_receive(c.from, 3);
  post(c.to, {});
  c.a.expect(3);
  move_to(c.from, IBV_QPS_RTS);
  c.a.expect(2);
  move_to(c.from, IBV_QPS_SQD);
  c.a.expect_no_event();
}

TEST(sqe_stops_only_the_send_queue_of_uc_and_ud) {
  for (const ibv_qp_type type : {IBV_QPT_UC, IBV_QPT_UD}) {
    const Note note("type ", type);
    Connection c({.type = type});
    post_receive(c.from, 9, {c.a.buffer.sge(0, 100)});
    c.send({.id = 1, .sges = {{0, 1, 0}}});
    c.send({.id = 2});
    c.a.expect(1, IBV_WC_LOC_PROT_ERR);
    c.a.expect(2, IBV_WC_WR_FLUSH_ERR);
    CHECK_EQ(state_of(c.from), IBV_QPS_SQE);

    post(c.to, {.flags = 0, .ah = c.b.create_ah(c.a.station.address()), .qp_num = c.from->qp_num});
    c.a.expect(9);
    move_to(c.from, IBV_QPS_RTS);
    c.receive(3, {c.b.buffer.sge(0, 100)});
    c.send({.id = 4});
    c.b.expect(3);
    c.a.expect(4);
  }
}

TEST(the_first_request_in_rtr_raises_comm_est_once) {
  const TwoHosts net;
  ibv_qp* from = create_qp(net.a);
  ibv_qp* to = create_qp(net.b);
  connect(from, {}, {net.b.station.address(), to->qp_num});
  must(to_init({}).apply(to));
  must(to_rtr({}, {net.a.station.address(), from->qp_num}).apply(to));
  for (uint64_t id = 0; id < 2; ++id) {
    post(from, {.id = id, .opcode = IBV_WR_RDMA_WRITE});
    net.a.expect(id);
  }
  CHECK(net.b.expect_event(IBV_EVENT_COMM_EST).element.qp == to);
  net.b.expect_no_event();
}

/// Both ends have the other's IPv6 address as their alternate path.
struct Armed : Connection {
  Armed() {
    rearm(from, b);
    rearm(to, a);
    for (uint64_t id = 0; id < 2; ++id) {
      send(long_write(*this, id, 8));
      a.expect(id);
    }
    for (ibv_qp* qp : {from, to}) CHECK_EQ(attributes_of(qp).path_mig_state, IBV_MIG_ARMED);
  }

  static void rearm(ibv_qp* qp, const Host& peer) {
    Transition move{{.path_mig_state = IBV_MIG_REARM,
                     .alt_ah_attr = path_to(peer.station.address(kIpv6Gid), kIpv6Gid),
                     .alt_port_num = 1,
                     .alt_timeout = 12},
                    IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE};
    must(move.apply(qp));
  }

  void check_migrated() const {
    CHECK(a.expect_event(IBV_EVENT_PATH_MIG).element.qp == from);
    CHECK(b.expect_event(IBV_EVENT_PATH_MIG).element.qp == to);
    for (ibv_qp* qp : {from, to}) {
      const ibv_qp_attr attr = attributes_of(qp);
      CHECK(attr.path_mig_state == IBV_MIG_MIGRATED);
      CHECK(attr.ah_attr.grh.sgid_index == kIpv6Gid);
      CHECK_EQ(attr.timeout, 12);
    }
  }
};

TEST(a_qp_migrates_when_its_retries_run_out) {
  const Armed c;
  c.a.station.set_neighbour(c.b.station.address(), wire::NextHop::State::unreachable);
  c.a.buffer.write(0, pattern(200'000));
  c.send(long_write(c, 5));
  c.a.expect(5);
  CHECK(c.b.buffer.holds(0, pattern(200'000)));
  c.check_migrated();
}

TEST(a_qp_migrates_when_asked_in_mid_message) {
  const Armed c;
  c.a.buffer.write(0, pattern(200'000));
  c.send(long_write(c, 5));
  must(Transition{{.path_mig_state = IBV_MIG_MIGRATED}, IBV_QP_PATH_MIG_STATE}.apply(c.from));
  c.a.expect(5);
  CHECK(c.b.buffer.holds(0, pattern(200'000)));
  c.check_migrated();
}

TEST(a_migration_to_a_path_that_the_peer_lacks_raises_path_mig_err) {
  const Armed c;
  Transition elsewhere{{.alt_ah_attr = path_to(c.a.station.address(kLinkLocalGid), kLinkLocalGid),
                        .alt_port_num = 1},
                       IBV_QP_ALT_PATH};
  must(elsewhere.apply(c.to));
  must(Transition{{.path_mig_state = IBV_MIG_MIGRATED}, IBV_QP_PATH_MIG_STATE}.apply(c.from));
  c.send(long_write(c, 5, 8));
  c.a.expect(5, IBV_WC_RETRY_EXC_ERR);
  CHECK(c.b.expect_event(IBV_EVENT_PATH_MIG_ERR).element.qp == c.to);
  c.b.expect_no_event();
}

TEST(arming_needs_an_alternate_path) {
  const Connection c;
  refused(Transition{{.path_mig_state = IBV_MIG_REARM}, IBV_QP_PATH_MIG_STATE}.apply(c.from),
          EINVAL, "alternate path");
}

/// In virtual time, counting whole frames.
void check_rate(const Connection& c, double megabits) {
  const Time start = c.world.now();
  const uint64_t before = counter(c.from, "tx_bytes");
  for (uint64_t id = 0; id < 120; ++id) c.send({.id = id, .sges = {c.a.buffer.sge(0, 4096)}});
  for (uint64_t id = 0; id < 120; ++id) c.a.expect(id);
  const double measured = static_cast<double>(counter(c.from, "tx_bytes") - before) * 8000 /
                          static_cast<double>((c.world.now() - start).count());
  const Note note("measured ", measured, " Mb/s");
  CHECK(measured > megabits * 0.97);
  CHECK(measured < megabits * 1.03);
}

TEST(a_rate_limit_paces_every_transport) {
  for (const ibv_qp_type type : kSendingTypes) {
    const Note note("type ", type);
    const Connection c({.type = type, .cap = {128, 256, 1, 1}});
    if (c.srq != nullptr) {
      ibv_srq_attr deeper{.max_wr = 256};
      must(uroce_modify_srq(c.srq, &deeper, IBV_SRQ_MAX_WR));
    }
    for (int i = 0; i < 240; ++i) c.receive(0, {c.b.buffer.sge(0, 5000)});
    ibv_qp_rate_limit_attr limit{.rate_limit = 100'000};
    must(ibv_modify_qp_rate_limit(c.from, &limit));
    CHECK_EQ(attributes_of(c.from).rate_limit, 100'000);
    check_rate(c, 100);
    must(Transition{{.rate_limit = 1'000'000}, IBV_QP_RATE_LIMIT}.apply(c.from));
    check_rate(c, 1000);
    limit.comp_mask = 1;
    refused(ibv_modify_qp_rate_limit(c.from, &limit), EINVAL, "comp_mask");
  }
}

TEST(a_static_rate_paces_a_path) {
  Connection c({.type = IBV_QPT_UD});
  ibv_ah_attr path = path_to(c.b.station.address());
  path.static_rate = IBV_RATE_2_5_GBPS;
  c.ah = must(uroce_create_ah(c.a.pd, &path));
  check_rate(c, 2500);
}

}  // namespace
}  // namespace uroce::test
