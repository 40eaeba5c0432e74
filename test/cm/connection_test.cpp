// Making, using, refusing and ending connections on a network that works.
#include "test/cm/program.h"

namespace uroce::test {
namespace {

void move_own_qp(rdma_cm_id* id, ibv_qp* qp) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    Transition move{.attr = {.qp_state = state}};
    must(uroce_cm_init_qp_attr(id, &move.attr, &move.mask));
    must(move.apply(qp));
  }
}

}  // namespace

TEST(a_connection_carries_data_and_ends_over_each_kind_of_address) {
  for (const uint8_t gid : {kLinkLocalGid, kIpv4Gid, kIpv6Gid}) {
    const Note note("GID ", gid);
    Scene scene;
    scene.server.listen();
    const auto [active, passive] = scene.establish(gid);
    CHECK_EQ(describe(rdma_get_peer_addr(active)), describe(scene.server.address(gid)));
    CHECK_EQ(describe(rdma_get_local_addr(passive)), describe(scene.server.address(gid)));
    CHECK_EQ(describe(rdma_get_peer_addr(passive)), describe(rdma_get_local_addr(active)));
    CHECK_EQ(active->route.path_rec->mtu, IBV_MTU_4096);
    scene.check_data_flows({active, passive});

    post_receive(passive->qp, 3);
    must(uroce_cm_disconnect(active));
    CHECK_EQ(state_of(active->qp), IBV_QPS_ERR);
    scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
    must(uroce_cm_disconnect(passive));
    scene.server.host.expect(3, IBV_WC_WR_FLUSH_ERR);
    scene.client.expect(RDMA_CM_EVENT_DISCONNECTED);
    scene.client.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
    scene.server.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
    must(uroce_cm_disconnect(active));
    scene.client.expect_nothing();
  }
}

TEST(private_data_and_terms_reach_the_peer_and_the_qps) {
  Scene scene;
  int context = 0;
  rdma_cm_id* listener = scene.server.listen();
  listener->context = &context;
  const std::vector<uint8_t> hello = pattern(56, 1);
  const std::vector<uint8_t> welcome = pattern(196, 2);
  const rdma_conn_param asked{hello.data(), 56, 2, 8, 1, 5, 3};
  rdma_cm_id* active = scene.client.connect(scene.server.address(), &asked);

  const Seen request = scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  CHECK(request.listen_id == listener);
  CHECK(request.id->context == &context);
  CHECK(request.carries(hello, 56));
  CHECK_EQ(request.param.conn.responder_resources, 8);
  CHECK_EQ(request.param.conn.initiator_depth, 2);
  CHECK_EQ(request.param.conn.qp_num, active->qp->qp_num);
  const rdma_conn_param granted{welcome.data(), 196, 4, 16, 0, 1, 6};
  scene.server.create_qp(request.id);
  must(uroce_cm_accept(request.id, &granted));
  CHECK(scene.client.expect(RDMA_CM_EVENT_ESTABLISHED).carries(welcome, 196));

  const ibv_qp_attr client = attributes_of(active->qp);
  const ibv_qp_attr server = attributes_of(request.id->qp);
  CHECK(client.max_rd_atomic == 4);
  CHECK(server.max_dest_rd_atomic == 4);
  CHECK(server.max_rd_atomic == 2);
  CHECK(client.max_dest_rd_atomic == 2);
  CHECK(client.retry_cnt == 5);
  CHECK(server.retry_cnt == 5);
  CHECK(client.rnr_retry == 6);
  CHECK(server.rnr_retry == 3);
}

TEST(reads_are_allowed_only_if_responder_resources_were_agreed) {
  Scene scene;
  scene.server.listen();
  const rdma_conn_param reads_only{.responder_resources = 0, .initiator_depth = 1};
  rdma_cm_id* active = scene.client.connect(scene.server.address(), &reads_only);
  scene.server.accept();
  scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK_EQ(attributes_of(active->qp).qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
  scene.server.host.buffer.set_word(0, 42);
  post(active->qp, {.id = 1,
                    .opcode = IBV_WR_RDMA_READ,
                    .sges = {scene.client.host.buffer.sge(0, 8)},
                    .remote = scene.server.host.buffer.remote()});
  scene.client.host.expect(1);
  CHECK_EQ(scene.client.host.buffer.word(0), 42);
}

TEST(traffic_class_and_ack_timeout_serve_both_ends_unless_the_listener_has_its_own) {
  Scene scene;
  rdma_cm_id* listener = scene.server.listen();
  for (const uint8_t server_timeout : {12, 9}) {
    if (server_timeout == 9) must(set_option<uint8_t>(listener, RDMA_OPTION_ID_ACK_TIMEOUT, 9));
    rdma_cm_id* id = scene.client.create_id();
    must(set_option<uint8_t>(id, RDMA_OPTION_ID_TOS, 0x68));
    must(set_option<uint8_t>(id, RDMA_OPTION_ID_ACK_TIMEOUT, 12));
    const auto [active, passive] = scene.establish(kIpv4Gid, id);
    CHECK_EQ(attributes_of(active->qp).ah_attr.grh.traffic_class, 0x68);
    CHECK_EQ(attributes_of(passive->qp).ah_attr.grh.traffic_class, 0x68);
    CHECK_EQ(attributes_of(active->qp).timeout, 12);
    CHECK_EQ(attributes_of(passive->qp).timeout, server_timeout);
  }
}

TEST(uc_connects) {
  Scene scene;
  scene.server.listen();
  rdma_cm_id* id = scene.client.create_id();
  id->qp_type = IBV_QPT_UC;
  const Scene::Connection connection = scene.establish(kIpv4Gid, id);
  CHECK_EQ(connection.passive->qp->qp_type, IBV_QPT_UC);
  scene.check_data_flows(connection);
}

TEST(xrc_connects) {
  Scene scene;
  scene.server.listen(Address("::"), RDMA_PS_IB);
  rdma_cm_id* id = scene.client.create_id(RDMA_PS_IB);
  id->qp_type = IBV_QPT_XRC_SEND;
  const auto [active, passive] = scene.establish(kIpv4Gid, id);
  CHECK_EQ(passive->qp_type, IBV_QPT_XRC_RECV);
  ibv_srq* srq = scene.server.host.create_xrc_srq();
  post_receive(srq, 1, {scene.server.host.buffer.sge(0, 64)});
  post(active->qp,
       {.id = 2, .sges = {scene.client.host.buffer.sge(0, 5)}, .srq_num = number_of(srq)});
  CHECK_EQ(scene.server.host.expect(1).byte_len, 5);
  scene.client.host.expect(2);
}

TEST(a_program_can_move_its_own_qp) {
  Scene scene;
  scene.server.listen();
  ibv_qp* client_qp = create_qp(scene.client.host);
  ibv_qp* server_qp = create_qp(scene.server.host);
  rdma_cm_id* active = scene.client.resolve(scene.client.create_id(), scene.server.address());
  rdma_conn_param param{.retry_count = 7, .qp_num = client_qp->qp_num};
  must(uroce_cm_connect(active, &param));
  CHECK_EQ(failure(uroce_cm_establish(active)), EINVAL);

  rdma_cm_id* passive = scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  CHECK_EQ(failure(uroce_cm_establish(passive)), EINVAL);
  move_own_qp(passive, server_qp);
  param.qp_num = server_qp->qp_num;
  must(uroce_cm_accept(passive, &param));
  scene.client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  move_own_qp(active, client_qp);
  scene.server.expect_nothing();
  must(uroce_cm_establish(active));
  scene.server.expect(RDMA_CM_EVENT_ESTABLISHED);

  post_receive(client_qp, 1);
  post(server_qp, {.id = 2});
  scene.client.host.expect(1);
  must(uroce_cm_disconnect(active));
  CHECK_EQ(state_of(client_qp), IBV_QPS_RTS);
}

TEST(a_reject_brings_its_private_data) {
  Scene scene;
  scene.server.listen();
  rdma_cm_id* active = scene.client.connect(scene.server.address());
  rdma_cm_id* passive = scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  const std::vector<uint8_t> why = pattern(149);
  CHECK_EQ(failure(uroce_cm_reject(passive, why.data(), 149)), EINVAL);
  must(uroce_cm_reject(passive, why.data(), 148));
  CHECK(scene.client.expect(RDMA_CM_EVENT_REJECTED, 28).carries(why, 148));
  CHECK_EQ(state_of(active->qp), IBV_QPS_ERR);
  scene.server.expect_nothing();
}

TEST(a_device_that_never_used_the_connection_manager_rejects) {
  Scene scene;
  const Host& bare = scene.world.add_host();
  scene.client.connect(Address(bare.station.address()));
  CHECK_EQ(scene.client.expect(RDMA_CM_EVENT_REJECTED, 8).reason, "nothing listens on that port");
  CHECK_EQ(bare.counter("cm_no_listener"), 1);
}

TEST(a_connection_takes_the_path_mtu_that_both_links_carry) {
  Scene scene;
  scene.server.listen();
  scene.server.host.station.set_mtu(1500);
  const Scene::Connection lowered = scene.establish();
  CHECK_EQ(attributes_of(lowered.active->qp).path_mtu, IBV_MTU_1024);
  CHECK_EQ(attributes_of(lowered.passive->qp).path_mtu, IBV_MTU_1024);
  CHECK_EQ(lowered.active->route.path_rec->mtu, IBV_MTU_1024);
  scene.check_data_flows(lowered);

  scene.client.host.station.set_mtu(1000);
  const Scene::Connection connection = scene.establish();
  CHECK_EQ(attributes_of(connection.passive->qp).path_mtu, IBV_MTU_512);
  scene.check_data_flows(connection);
}

TEST(destroying_an_id_tells_the_peer_at_every_stage) {
  Scene scene;
  scene.server.listen();
  rdma_cm_id* active = scene.client.connect(scene.server.address());
  scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  Program::destroy(active);
  scene.server.expect(RDMA_CM_EVENT_REJECTED, 4);

  scene.client.connect(scene.server.address());
  Program::destroy(scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  scene.client.expect(RDMA_CM_EVENT_REJECTED, 28);

  active = scene.client.connect(scene.server.address());
  scene.server.accept();
  CHECK(scene.world.run_until([&] { return scene.client.has_event(); }));
  Program::destroy(active);
  scene.server.expect(RDMA_CM_EVENT_REJECTED, 28);
  scene.client.expect_nothing();

  const Scene::Connection connection = scene.establish();
  Program::destroy(connection.active);
  scene.client.host.close();
  scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST(a_qp_that_cannot_be_moved_gives_a_connect_error_and_a_reject) {
  Scene scene;
  scene.server.listen();
  rdma_cm_id* active = scene.client.connect(scene.server.address());
  move_to(active->qp, IBV_QPS_ERR);
  scene.server.accept();
  scene.client.expect(RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL);
  Program::destroy(active);
  scene.server.expect(RDMA_CM_EVENT_REJECTED, 28);
}

TEST(both_ends_may_disconnect_at_once) {
  Scene scene;
  scene.server.listen();
  const auto [active, passive] = scene.establish();
  must(uroce_cm_disconnect(active));
  must(uroce_cm_disconnect(passive));
  for (const Program* program : {&scene.client, &scene.server}) {
    program->expect(RDMA_CM_EVENT_DISCONNECTED);
    program->expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  }
}

}  // namespace uroce::test
