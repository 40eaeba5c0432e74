// Channels, and calls that are wrong or come at the wrong time.
#include <fcntl.h>

#include <sys/epoll.h>

#include "pmd/kernel/descriptor.h"
#include "test/cm/program.h"

namespace uroce::test {

TEST(an_event_that_queues_behind_an_unread_one_gives_an_edge) {
  Scene scene;
  const Descriptor poller(epoll_create1(0));
  epoll_event edge{.events = EPOLLIN | EPOLLET};
  must(epoll_ctl(poller.get(), EPOLL_CTL_ADD, scene.server.channel->fd, &edge));
  scene.server.listen();
  for (int count = 0; count < 3; ++count) {
    scene.client.connect(scene.server.address());
    scene.client.expect_nothing();
    CHECK_EQ(epoll_wait(poller.get(), &edge, 1, 0), 1);
    CHECK_EQ(epoll_wait(poller.get(), &edge, 1, 0), 0);
  }
  for (int count = 0; count < 3; ++count) CHECK(scene.server.poll());
  CHECK(!scene.server.has_event());
}

TEST(a_channel_is_readable_while_it_has_events) {
  Scene scene;
  rdma_cm_event* event = nullptr;
  CHECK_EQ(failure(uroce_cm_get_event(scene.client.channel, &event)), EAGAIN);
  const std::array ids = {scene.client.create_id(), scene.client.create_id(),
                          scene.client.create_id()};
  for (rdma_cm_id* id : ids) must(uroce_cm_resolve_addr(id, nullptr, scene.server.address(), 0));
  CHECK(scene.client.poll().value().id == ids[0]);
  Program::destroy(ids[1]);
  CHECK(scene.client.has_event());
  Program::destroy(ids[2]);
  CHECK(!scene.client.has_event());
}

TEST(getting_an_event_drives_the_engine) {
  for (const int flags : {O_NONBLOCK, 0}) {
    Scene scene;
    scene.server.listen();
    CHECK_EQ(fcntl(scene.server.channel->fd, F_SETFL, flags), 0);
    scene.client.connect(scene.server.address());
    scene.world.fabric().advance_to(scene.world.now() + 1ms);
    CHECK(!scene.server.has_event());
    rdma_cm_event* event = nullptr;
    must(uroce_cm_get_event(scene.server.channel, &event));
    CHECK_EQ(event->event, RDMA_CM_EVENT_CONNECT_REQUEST);
    must(uroce_cm_ack_event(event));
  }
}

TEST(an_event_outlives_its_id) {
  Scene scene;
  rdma_cm_id* listener = scene.server.listen();
  scene.client.connect(scene.server.address());
  CHECK(scene.world.run_until([&] { return scene.server.has_event(); }));
  rdma_cm_event* event = nullptr;
  must(uroce_cm_get_event(scene.server.channel, &event));
  Program::destroy(event->id);
  Program::destroy(listener);
  CHECK_EQ(event->listen_id->ps, RDMA_PS_TCP);
  CHECK_EQ(failure(uroce_cm_reject(event->id, nullptr, 0)), ENOENT);
  CHECK_EQ(failure(uroce_cm_destroy_id(event->id)), ENOENT);
  must(uroce_cm_ack_event(event));
}

TEST(an_id_takes_its_events_and_requests_to_another_channel) {
  Scene scene;
  rdma_cm_id* listener = scene.server.listen();
  scene.client.connect(scene.server.address());
  CHECK(scene.world.run_until([&] { return scene.server.has_event(); }));
  rdma_event_channel* first = scene.server.channel;
  rdma_event_channel* second = must(uroce_cm_create_event_channel(scene.server.host.context));
  CHECK_EQ(failure(uroce_cm_destroy_event_channel(first)), EBUSY);
  CHECK_EQ(failure(uroce_cm_migrate_id(listener, scene.client.channel)), EINVAL);
  must(uroce_cm_migrate_id(listener, second));
  CHECK(!scene.server.has_event());
  must(uroce_cm_destroy_event_channel(first));

  scene.server.channel = second;
  CHECK(scene.server.accept()->channel == second);
  scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  scene.server.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK_EQ(failure(uroce_cm_destroy_event_channel(second)), EBUSY);
}

TEST(null_arguments_are_refused) {
  Scene scene;
  rdma_cm_id* id = scene.client.resolve(scene.client.create_id(), scene.server.address());
  rdma_cm_event* event = nullptr;
  ibv_qp_init_attr attr{.qp_type = IBV_QPT_RC};
  const rdma_conn_param no_data{.private_data_len = 1};
  int mask = 0;
  CHECK(uroce_cm_create_event_channel(nullptr) == nullptr);
  CHECK_EQ(failure(uroce_cm_create_id(nullptr, &id, nullptr, RDMA_PS_TCP)), EINVAL);
  CHECK_EQ(failure(uroce_cm_create_id(scene.client.channel, nullptr, nullptr, RDMA_PS_TCP)),
           EINVAL);
  CHECK_EQ(failure(uroce_cm_get_event(nullptr, &event)), EINVAL);
  CHECK_EQ(failure(uroce_cm_get_event(scene.client.channel, nullptr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_ack_event(nullptr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_destroy_id(nullptr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_bind_addr(id, nullptr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_create_qp(id, nullptr, &attr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_create_qp(id, scene.client.host.pd, &attr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_init_qp_attr(id, nullptr, &mask)), EINVAL);
  CHECK_EQ(failure(uroce_cm_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, nullptr, 1)),
           EINVAL);
  CHECK_EQ(failure(uroce_cm_connect(id, nullptr)), EINVAL);
  CHECK_EQ(failure(uroce_cm_connect(id, &no_data)), EINVAL);
}

TEST(bad_addresses_and_options_are_refused) {
  Scene scene;
  rdma_cm_id* id = scene.client.create_id();
  const sockaddr local{.sa_family = AF_UNIX};
  CHECK_EQ(failure(uroce_cm_create_id(scene.client.channel, &id, nullptr, RDMA_PS_IPOIB)), EINVAL);
  CHECK_EQ(failure(uroce_cm_bind_addr(id, &local)), EAFNOSUPPORT);
  CHECK_EQ(failure(uroce_cm_bind_addr(id, scene.server.address())), EADDRNOTAVAIL);
  CHECK_EQ(failure(uroce_cm_resolve_addr(id, Address("::"), scene.server.address(), 0)), EINVAL);
  CHECK_EQ(failure(uroce_cm_resolve_addr(id, nullptr, scene.server.address(), -1)), EINVAL);
  CHECK_EQ(failure(set_option<int>(id, RDMA_OPTION_ID_TOS, 0)), EINVAL);
  CHECK_EQ(failure(set_option<uint8_t>(id, RDMA_OPTION_ID_ACK_TIMEOUT, 32)), EINVAL);
  CHECK_EQ(failure(set_option<uint8_t>(id, UROCE_CM_OPTION_RESPONSE_TIMEOUT, 32)), EINVAL);
  CHECK_EQ(failure(set_option<uint8_t>(id, UROCE_CM_OPTION_RETRIES, 16)), EINVAL);
  CHECK_EQ(failure(set_option(id, 99, 0)), ENOSYS);
  CHECK_EQ(failure(uroce_cm_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, "", 1)), ENOSYS);
  must(uroce_cm_bind_addr(id, scene.client.address()));
  CHECK_EQ(failure(set_option(id, RDMA_OPTION_ID_REUSEADDR, 1)), EINVAL);
}

TEST(calls_out_of_order_are_refused_and_change_nothing) {
  Scene scene;
  rdma_cm_id* listener = scene.server.listen();
  rdma_cm_id* id = scene.client.create_id();
  const rdma_conn_param param{.qp_num = 5};
  ibv_qp_init_attr attr{.send_cq = scene.client.host.cq,
                        .recv_cq = scene.client.host.cq,
                        .cap = {1, 1, 1, 1},
                        .qp_type = IBV_QPT_RC};
  CHECK_EQ(failure(uroce_cm_create_qp(id, scene.client.host.pd, &attr)), EINVAL);
  for (rdma_cm_id* early : {id, listener}) {
    CHECK_EQ(failure(uroce_cm_resolve_route(early, 0)), EINVAL);
    CHECK_EQ(failure(uroce_cm_connect(early, &param)), EINVAL);
    CHECK_EQ(failure(uroce_cm_accept(early, &param)), EINVAL);
    CHECK_EQ(failure(uroce_cm_reject(early, nullptr, 0)), EINVAL);
    CHECK_EQ(failure(uroce_cm_disconnect(early)), EINVAL);
    CHECK_EQ(failure(uroce_cm_destroy_qp(early)), EINVAL);
  }
  const auto [active, passive] = scene.establish(kIpv4Gid, id);
  for (rdma_cm_id* late : {active, passive}) {
    CHECK_EQ(failure(uroce_cm_bind_addr(late, Address("::", 1))), EINVAL);
    CHECK_EQ(failure(uroce_cm_resolve_addr(late, nullptr, scene.server.address(), 0)), EINVAL);
    CHECK_EQ(failure(uroce_cm_listen(late, 0)), EINVAL);
    CHECK_EQ(failure(uroce_cm_create_qp(late, scene.client.host.pd, &attr)), EINVAL);
    CHECK_EQ(failure(uroce_cm_connect(late, nullptr)), EINVAL);
    CHECK_EQ(failure(uroce_cm_accept(late, nullptr)), EINVAL);
    CHECK_EQ(failure(uroce_cm_reject(late, nullptr, 0)), EINVAL);
    CHECK_EQ(failure(uroce_cm_establish(late)), EINVAL);
  }
  scene.check_data_flows({active, passive});
}

TEST(terms_that_cannot_be_met_are_refused_and_can_be_mended) {
  Scene scene;
  scene.server.listen();
  const std::vector<uint8_t> data(197);
  const auto sized = [&](uint8_t size) { return rdma_conn_param{data.data(), size}; };
  const auto plain_qp = [](const Program& program, rdma_cm_id* id, ibv_qp_type type) {
    ibv_qp_init_attr attr{nullptr, program.host.cq, program.host.cq, nullptr, {1, 1, 1, 1}, type};
    return uroce_cm_create_qp(id, program.host.pd, &attr);
  };
  rdma_cm_id* active = scene.client.resolve(scene.client.create_id(), scene.server.address());
  const rdma_conn_param wide{.qp_num = 1U << 24};
  CHECK_EQ(failure(uroce_cm_connect(active, &wide)), EINVAL);
  CHECK_EQ(failure(plain_qp(scene.client, active, IBV_QPT_UD)), EINVAL);
  must(plain_qp(scene.client, active, IBV_QPT_RC));
  for (const rdma_conn_param& bad :
       {sized(57), {.responder_resources = 129}, {.initiator_depth = 129}}) {
    CHECK_EQ(failure(uroce_cm_connect(active, &bad)), EINVAL);
  }
  must(uroce_cm_connect(active, nullptr));

  rdma_cm_id* passive = scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  CHECK_EQ(failure(uroce_cm_accept(passive, nullptr)), EINVAL);
  CHECK_EQ(failure(plain_qp(scene.server, passive, IBV_QPT_UC)), EINVAL);
  must(plain_qp(scene.server, passive, IBV_QPT_RC));
  const rdma_conn_param too_long = sized(197);
  CHECK_EQ(failure(uroce_cm_accept(passive, &too_long)), EINVAL);
  must(uroce_cm_accept(passive, nullptr));
  scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  scene.check_data_flows({active, passive});
}

}  // namespace uroce::test
