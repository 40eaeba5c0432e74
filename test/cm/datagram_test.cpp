// UD lookups and multicast groups.
#include "test/cm/program.h"

namespace uroce::test {
namespace {

constexpr uint32_t kGrhSize = 40;

rdma_cm_id* look_up(const Scene& scene, const rdma_conn_param* param = nullptr,
                    uint8_t gid = kIpv4Gid) {
  rdma_cm_id* id = scene.client.create_id(RDMA_PS_UDP);
  hurry(id);
  return scene.client.connect(scene.server.address(gid), param, id);
}

void send_as_told(const Program& sender, rdma_cm_id* id, rdma_ud_param told) {
  post(id->qp, {.sges = {sender.host.buffer.sge(0, 5)},
                .flags = 0,
                .ah = must(uroce_create_ah(sender.host.pd, &told.ah_attr)),
                .qp_num = told.qp_num,
                .qkey = told.qkey});
}

rdma_cm_id* bound_with_qp(const Program& program, uint8_t gid = kIpv4Gid) {
  rdma_cm_id* id = program.create_id(RDMA_PS_UDP);
  must(uroce_cm_bind_addr(id, program.address(gid, 0)));
  program.create_qp(id);
  return id;
}

}  // namespace

TEST(a_lookup_gives_what_a_datagram_needs) {
  for (const uint8_t gid : {kIpv4Gid, kIpv6Gid}) {
    Scene scene;
    scene.server.listen(Address("::"), RDMA_PS_UDP);
    const std::vector<uint8_t> question = pattern(180, 1);
    const std::vector<uint8_t> answer = pattern(136, 2);
    rdma_conn_param param = carrying(question);
    rdma_cm_id* active = look_up(scene, &param, gid);
    const Seen request = scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    CHECK(request.carries(question, 180));
    scene.server.create_qp(request.id);
    CHECK_EQ(failure(uroce_cm_accept(request.id, &param)), EINVAL);
    param = carrying(answer);
    must(uroce_cm_accept(request.id, &param));
    const Seen found = scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
    CHECK(found.carries(answer, 136));

    post_receive(request.id->qp, 1, {scene.server.host.buffer.sge(0, 64)});
    send_as_told(scene.client, active, found.param.ud);
    CHECK_EQ(scene.server.host.expect(1).byte_len, kGrhSize + 5);
    CHECK_EQ(failure(uroce_cm_disconnect(active)), EINVAL);
    CHECK_EQ(state_of(active->qp), IBV_QPS_RTS);
  }
}

TEST(a_lookup_survives_the_loss_of_either_message) {
  for (const cm::Message::Body& lost : {cm::Message::Body(cm::SidrReq{}), {cm::SidrRep{}}}) {
    Scene scene;
    scene.intercept(lost.index(), Fate::drop, 1);
    scene.server.listen(Address("::"), RDMA_PS_UDP);
    look_up(scene);
    Program::destroy(scene.server.accept());
    scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
    scene.server.expect_nothing(2min);
    CHECK_EQ(scene.intercepted, 1);
    CHECK_EQ(scene.server.host.counter("cm_connections"), 0);
  }
}

TEST(a_lookup_that_fails_says_why) {
  Scene scene;
  scene.server.listen();
  look_up(scene);
  CHECK_EQ(scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, 1).reason,
           "nothing listens on that port");

  scene.server.listen(Address("::"), RDMA_PS_UDP);
  look_up(scene);
  must(uroce_cm_reject(scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 2));
  CHECK(scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, 2).carries({'n', 'o'}, 136));

  look_up(scene);
  Program::destroy(scene.server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, 2);

  scene.server.host.close();
  look_up(scene);
  scene.client.expect(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

TEST(a_group_reaches_its_members_until_they_leave) {
  for (const auto& [gid, name] : {std::pair(kIpv4Gid, "239.1.2.3"), {kIpv6Gid, "ff05::123"}}) {
    const Note note(name);
    Scene scene;
    const IpAddress ip = IpAddress::parse(name).value();
    Address group(ip);
    int context = 0;
    rdma_cm_id* member = bound_with_qp(scene.server, gid);
    must(uroce_cm_join_multicast(member, group, &context));
    CHECK(scene.server.expect(RDMA_CM_EVENT_MULTICAST_JOIN).join_context == &context);

    rdma_cm_id* sender = scene.client.resolve(scene.client.create_id(RDMA_PS_UDP), group);
    scene.client.create_qp(sender);
    CHECK_EQ(failure(uroce_cm_connect(sender, nullptr)), EINVAL);
    const rdma_cm_join_mc_attr_ex send_only{
        RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
        RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, rdma_get_peer_addr(sender)};
    must(uroce_cm_join_multicast_ex(sender, &send_only, nullptr));
    const rdma_ud_param told = scene.client.expect(RDMA_CM_EVENT_MULTICAST_JOIN).param.ud;
    CHECK(!scene.client.host.station.has_joined(ip));

    for (const uint64_t id : {1, 2})
      post_receive(member->qp, id, {scene.server.host.buffer.sge(0, 64)});
    send_as_told(scene.client, sender, told);
    scene.server.host.expect(1);
    must(uroce_cm_leave_multicast(member, group));
    CHECK(!scene.server.host.station.has_joined(ip));
    send_as_told(scene.client, sender, told);
    scene.server.host.expect_no_completion();
  }
}

TEST(leaving_or_destroying_takes_back_the_join_and_its_event) {
  Scene scene;
  const IpAddress ip = IpAddress::from_v4({239, 1, 2, 3});
  rdma_cm_id* id = bound_with_qp(scene.server);
  must(uroce_cm_join_multicast(id, Address(ip), nullptr));
  must(uroce_cm_leave_multicast(id, Address(ip)));
  scene.server.expect_nothing();
  must(uroce_cm_join_multicast(id, Address(ip), nullptr));
  scene.server.expect(RDMA_CM_EVENT_MULTICAST_JOIN);
  Program::destroy(id);
  CHECK(!scene.server.host.station.has_joined(ip));
}

TEST(a_join_that_makes_no_sense_is_refused) {
  Scene scene;
  const Address group("239.1.2.3");
  const auto join = [](rdma_cm_id* id, const Address& address) {
    return uroce_cm_join_multicast(id, address, nullptr);
  };
  CHECK_EQ(failure(join(scene.server.create_id(RDMA_PS_UDP), group)), EINVAL);
  CHECK_EQ(failure(join(scene.server.listen(scene.server.address()), group)), EINVAL);
  rdma_cm_id* id = bound_with_qp(scene.server);
  CHECK_EQ(failure(join(id, scene.client.address())), EINVAL);
  CHECK_EQ(failure(join(id, Address("ff05::123"))), EINVAL);
  CHECK_EQ(failure(uroce_cm_leave_multicast(id, group)), EADDRNOTAVAIL);
  must(join(id, group));
  CHECK_EQ(failure(join(id, group)), EADDRINUSE);
  for (const auto& [mask, flags, error] :
       {std::tuple(1U, 0U, EINVAL), {7U, 0U, EOPNOTSUPP}, {3U, 2U, EINVAL}, {3U, 0U, EINVAL}}) {
    const rdma_cm_join_mc_attr_ex attr{mask, flags, nullptr};
    CHECK_EQ(failure(uroce_cm_join_multicast_ex(id, &attr, nullptr)), error);
  }
}

}  // namespace uroce::test
