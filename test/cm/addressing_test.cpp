// Binding, listening and resolving.
#include "test/cm/program.h"

namespace uroce::test {
namespace {

using enum wire::NextHop::State;

rdma_cm_id* with_flag(rdma_cm_id* id, int option) {
  must(set_option(id, option, 1));
  return id;
}

uint16_t port_of(const rdma_cm_id* id) { return ntohs(id->route.addr.src_sin.sin_port); }

}  // namespace

TEST(an_ipv4_and_an_ipv6_wildcard_share_a_port_only_with_afonly) {
  Scene scene;
  rdma_cm_id* v4 = scene.server.listen(Address("0.0.0.0"));
  scene.client.connect(scene.server.address(kIpv6Gid));
  scene.client.expect(RDMA_CM_EVENT_REJECTED, 28);

  rdma_cm_id* v6 = scene.server.create_id();
  CHECK_EQ(failure(uroce_cm_bind_addr(v6, Address("::"))), EADDRINUSE);
  must(uroce_cm_bind_addr(with_flag(v6, RDMA_OPTION_ID_AFONLY), Address("::")));
  must(uroce_cm_listen(v6, 0));
  for (const auto& [gid, listener] : {std::pair(kIpv4Gid, v4), {kIpv6Gid, v6}}) {
    scene.client.connect(scene.server.address(gid));
    CHECK(scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).listen_id == listener);
  }
}

TEST(listeners_on_different_addresses_or_in_different_spaces_share_a_port) {
  Scene scene;
  scene.server.listen(scene.server.address(kLinkLocalGid));
  rdma_cm_id* global = scene.server.listen(scene.server.address(kIpv6Gid));
  scene.server.listen(Address("::"), RDMA_PS_UDP);
  for (const Address& taken : {scene.server.address(kIpv6Gid), Address("::")}) {
    CHECK_EQ(failure(uroce_cm_bind_addr(scene.server.create_id(), taken)), EADDRINUSE);
  }
  scene.client.connect(scene.server.address(kIpv6Gid));
  CHECK(scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).listen_id == global);
}

TEST(reuseaddr_shares_a_port_among_clients_but_not_with_a_listener) {
  Scene scene;
  scene.server.listen();
  const Address source = scene.client.address(kIpv4Gid, 5000);
  const auto sharing = [&] {
    return with_flag(scene.client.create_id(), RDMA_OPTION_ID_REUSEADDR);
  };
  for (int i = 0; i < 2; ++i) {
    rdma_cm_id* id = sharing();
    must(uroce_cm_bind_addr(id, source));
    CHECK_EQ(describe(rdma_get_peer_addr(scene.establish(kIpv4Gid, id).passive)), describe(source));
  }
  CHECK_EQ(failure(uroce_cm_bind_addr(scene.client.create_id(), source)), EADDRINUSE);
  rdma_cm_id* listener = sharing();
  must(uroce_cm_bind_addr(listener, source));
  CHECK_EQ(failure(uroce_cm_listen(listener, 0)), EADDRINUSE);

  listener = sharing();
  must(uroce_cm_bind_addr(listener, scene.client.address()));
  must(uroce_cm_listen(listener, 0));
  CHECK_EQ(failure(uroce_cm_bind_addr(sharing(), scene.client.address())), EADDRINUSE);
}

TEST(a_listener_without_a_port_gets_an_ephemeral_one) {
  Scene scene;
  rdma_cm_id* listener = scene.server.create_id();
  must(uroce_cm_listen(listener, 0));
  CHECK(port_of(listener) >= 32768);
  scene.client.connect(scene.server.address(kIpv4Gid, port_of(listener)));
  scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
}

TEST(a_listener_can_be_made_again_while_its_connections_live) {
  Scene scene;
  rdma_cm_id* listener = scene.server.listen();
  const Scene::Connection first = scene.establish();
  scene.client.connect(scene.server.address());
  CHECK(scene.world.run_until([&] { return scene.server.has_event(); }));
  Program::destroy(listener);
  scene.client.expect(RDMA_CM_EVENT_REJECTED, 28);
  scene.server.expect_nothing();

  scene.server.listen();
  scene.check_data_flows(scene.establish());
  scene.check_data_flows(first);
}

TEST(a_request_beyond_the_backlog_gets_in_once_there_is_room) {
  Scene scene;
  must(uroce_cm_listen(scene.server.listen(), 2));
  for (int i = 0; i < 3; ++i) scene.client.connect(scene.server.address());
  scene.client.expect_nothing();
  CHECK_EQ(scene.server.host.counter("cm_connections"), 2);
  for (int i = 0; i < 3; ++i) scene.server.accept();
  for (int i = 0; i < 3; ++i) scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK_EQ(scene.client.host.counter("cm_resent"), 0);
}

TEST(a_host_can_connect_to_itself_by_any_of_its_names) {
  World world;
  const Program program(world);
  program.listen();
  for (const Address& name : {program.address(), program.address(kIpv6Gid), Address("127.0.0.1"),
                              Address("::1"), Address("0.0.0.0")}) {
    const Note note(describe(name));
    rdma_cm_id* active = program.connect(name);
    rdma_cm_id* passive = program.accept();
    program.expect(RDMA_CM_EVENT_ESTABLISHED);
    program.expect(RDMA_CM_EVENT_ESTABLISHED);
    post_receive(passive->qp, 1);
    post(active->qp, {.flags = 0});
    program.host.expect(1);
  }
}

TEST(a_listener_on_loopback_hears_only_its_own_host) {
  Scene scene;
  scene.server.listen(Address("127.0.0.1"));
  scene.client.connect(scene.server.address());
  scene.client.expect(RDMA_CM_EVENT_REJECTED, 28);
  scene.server.connect(Address("127.0.0.1"));
  scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
}

TEST(resolving_waits_for_the_neighbour) {
  Scene scene;
  const IpAddress server = scene.server.host.station.address();
  scene.client.host.station.set_neighbour(server, pending);
  rdma_cm_id* id = scene.client.create_id();
  must(uroce_cm_resolve_addr(id, nullptr, Address(server), 1000));
  scene.client.expect_nothing(300ms);
  CHECK_EQ(failure(uroce_cm_resolve_route(id, 1000)), EINVAL);
  scene.client.host.station.set_neighbour(server, resolved);
  scene.client.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
}

TEST(a_missing_route_is_named_as_such_when_the_source_is_given) {
  Scene scene;
  const Address source = scene.client.address(kLinkLocalGid, 0);
  const IpAddress server = scene.server.host.station.address(kIpv6Gid);
  rdma_cm_id* resolved_before = scene.client.create_id();
  must(uroce_cm_bind_addr(resolved_before, source));
  scene.client.create_qp(scene.client.resolve(resolved_before, Address(server)));

  scene.client.host.station.set_address(kIpv6Gid, {});
  scene.client.host.station.set_neighbour(server, unreachable);
  must(uroce_cm_resolve_addr(scene.client.create_id(), source, Address(server), 50));
  scene.client.expect(RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
  must(uroce_cm_connect(resolved_before, nullptr));
  scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, -ENETUNREACH);
}

TEST(each_failure_to_resolve_has_its_status_and_leaves_the_id_usable) {
  Scene scene;
  Station& station = scene.client.host.station;
  const IpAddress own = station.address();
  const IpAddress server = scene.server.host.station.address();
  rdma_cm_id* id = scene.client.create_id();
  const auto fails_with = [&](int error, Duration after, Where where = {}) {
    const Time start = scene.world.now();
    must(uroce_cm_resolve_addr(id, nullptr, Address(server), 50), where);
    scene.client.expect(RDMA_CM_EVENT_ADDR_ERROR, -error, where);
    CHECK_EQ(scene.world.now() - start, after);
  };
  station.set_neighbour(server, unreachable);
  fails_with(EHOSTUNREACH, 0ms);
  station.set_neighbour(server, pending);
  fails_with(ETIMEDOUT, 50ms);
  station.set_neighbour(server, resolved);
  station.set_link_up(false);
  fails_with(ENETDOWN, 50ms);
  station.set_link_up(true);
  station.set_address(kIpv4Gid, {});
  fails_with(ENETUNREACH, 0ms);
  station.set_address(kIpv4Gid, own);

  station.set_mtu(351);
  must(uroce_cm_resolve_addr(id, nullptr, Address(server), 50));
  scene.client.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(uroce_cm_resolve_route(id, 50));
  scene.client.expect(RDMA_CM_EVENT_ROUTE_ERROR, -EMSGSIZE);
}

}  // namespace uroce::test
