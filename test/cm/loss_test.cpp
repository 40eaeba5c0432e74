// Connections on a network that loses, delays and repeats.
#include "roce/wire/icrc.h"
#include "roce/wire/inet.h"
#include "test/cm/program.h"

namespace uroce::test {
namespace {

template <class Body>
void connect_and_disconnect_losing_one() {
  Scene scene;
  scene.intercept<Body>(Fate::drop);
  scene.server.listen();
  const auto [active, passive] = scene.establish();
  scene.check_data_flows({active, passive});
  must(uroce_cm_disconnect(active));
  scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
  must(uroce_cm_disconnect(passive));
  scene.client.expect(RDMA_CM_EVENT_DISCONNECTED);
  for (const Program* program : {&scene.client, &scene.server}) {
    program->expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
    program->expect_nothing(1s);
  }
  CHECK_EQ(scene.intercepted, 1);
}

/// For an untagged IPv4 frame that needs no pad.
Frame from_another_address(Frame frame) {
  uint8_t* packet = &frame[sizeof(wire::Ethernet)];
  auto ip = load<wire::Ipv4>(packet);
  ++ip.source[2];
  ip.checksum = 0;
  store(packet, ip);
  ip.checksum = wire::checksum_finish(wire::checksum_add(0, {packet, sizeof ip}));
  store(packet, ip);
  wire::seal(packet, ip.total_length - sizeof(uint32_t));
  return frame;
}

}  // namespace

TEST(one_lost_req_changes_nothing) { connect_and_disconnect_losing_one<cm::Req>(); }
TEST(one_lost_rep_changes_nothing) { connect_and_disconnect_losing_one<cm::Rep>(); }
TEST(one_lost_rtu_changes_nothing) { connect_and_disconnect_losing_one<cm::Rtu>(); }
TEST(one_lost_dreq_changes_nothing) { connect_and_disconnect_losing_one<cm::Dreq>(); }
TEST(one_lost_drep_changes_nothing) { connect_and_disconnect_losing_one<cm::Drep>(); }

TEST(a_lost_reject_is_repeated_with_its_data_after_the_id_is_gone) {
  Scene scene;
  scene.intercept<cm::Rej>(Fate::drop);
  scene.server.listen();
  scene.client.connect(scene.server.address());
  rdma_cm_id* passive = scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  must(uroce_cm_reject(passive, "busy", 4));
  Program::destroy(passive);
  CHECK(scene.client.expect(RDMA_CM_EVENT_REJECTED, 28).carries({'b', 'u', 's', 'y'}, 148));
  scene.server.expect_nothing(1s);
  CHECK_EQ(scene.intercepted, 1);
}

TEST(a_slow_server_keeps_its_client_waiting_although_an_mra_is_lost) {
  Scene scene;
  scene.intercept<cm::Mra>(Fate::drop);
  scene.server.listen();
  scene.client.connect(scene.server.address());
  scene.client.expect_nothing(30s);
  scene.server.accept();
  scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  scene.server.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK_EQ(scene.intercepted, 1);
}

TEST(data_that_overtakes_the_rtu_establishes_once) {
  Scene scene;
  scene.intercept<cm::Rtu>(Fate::hold, 100);
  scene.server.listen();
  rdma_cm_id* active = scene.client.connect(scene.server.address());
  rdma_cm_id* passive = scene.server.accept();
  scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  scene.server.expect_nothing();
  scene.check_data_flows({active, passive});
  scene.server.expect(RDMA_CM_EVENT_ESTABLISHED);
  scene.world.fabric().release_held();
  scene.server.expect_nothing(1s);
  CHECK_EQ(scene.intercepted, 1);
}

TEST(a_silent_host_fails_in_the_time_that_was_set) {
  Scene scene;
  scene.server.host.close();
  rdma_cm_id* id = scene.client.create_id();
  hurry(id, 3);
  scene.client.connect(scene.server.address(), nullptr, id);
  scene.client.expect_nothing(20ms);
  const Time before = scene.world.now();
  scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  CHECK(scene.world.now() - before < 1ms);
  CHECK_EQ(scene.client.host.counter("cm_resent"), 3);
  CHECK_EQ(scene.client.host.counter("cm_timeout"), 1);
}

TEST(a_host_that_loses_its_neighbour_entry_fails_at_once) {
  Scene scene;
  rdma_cm_id* id = scene.client.resolve(scene.client.create_id(), scene.server.address());
  scene.client.create_qp(id);
  scene.client.host.station.set_neighbour(scene.server.host.station.address(),
                                          wire::NextHop::State::unreachable);
  const Time before = scene.world.now();
  must(uroce_cm_connect(id, nullptr));
  scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, -EHOSTUNREACH);
  CHECK(scene.world.now() - before < 1ms);
}

TEST(a_disconnect_from_a_dead_peer_ends_and_destroy_does_not_wait_for_it) {
  Scene scene;
  scene.server.listen();
  rdma_cm_id* waiting = scene.establish().active;
  rdma_cm_id* hasty = scene.establish().active;
  scene.server.host.close();
  Program::destroy(hasty);
  CHECK_EQ(scene.client.host.counter("cm_connections"), 2);
  must(uroce_cm_disconnect(waiting));
  scene.client.expect(RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
  Program::destroy(waiting);
  scene.client.expect_nothing(1s);
  CHECK_EQ(scene.client.host.counter("cm_connections"), 0);
}

TEST(a_destroyed_id_keeps_telling_its_peer) {
  Scene scene;
  scene.intercept<cm::Dreq>(Fate::drop, 5);
  scene.server.listen();
  Program::destroy(scene.establish().active);
  scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST(a_dreq_replayed_from_another_address_is_counted_and_harmless) {
  Scene scene;
  scene.server.listen();
  const Scene::Connection connection = scene.establish();
  Frame dreq;
  scene.world.fabric().set_filter([&](Station& /*sender*/, const Frame& frame) {
    dreq = frame;
    return Fate::drop;
  });
  // Without its QP the id can ask to disconnect and leave the QP running.
  ibv_qp* qp = std::exchange(connection.active->qp, nullptr);
  must(uroce_cm_disconnect(connection.active));
  connection.active->qp = qp;
  scene.intercept<cm::Dreq>(Fate::drop, 100);
  CHECK(std::holds_alternative<cm::Dreq>(message_in(dreq).value().body));

  scene.server.host.station.inject(from_another_address(dreq));
  scene.server.expect_nothing();
  CHECK_EQ(scene.server.host.counter("cm_drop_wrong_address"), 1);
  scene.check_data_flows(connection);
  scene.server.host.station.inject(dreq);
  scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

}  // namespace uroce::test
