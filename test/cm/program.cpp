#include "test/cm/program.h"

#include <fcntl.h>

#include "lib/cm/sockaddr.h"
#include "roce/wire/packet.h"
#include "test/support/descriptors.h"

namespace uroce::test {

Address::Address(const IpAddress& ip, uint16_t port) : storage_(lib::to_sockaddr({ip, port})) {}

Address::Address(std::string_view ip, uint16_t port)
    : Address(IpAddress::parse(ip).value(), port) {}

std::string describe(const sockaddr* address) {
  return to_string(lib::read_sockaddr(address, "address"));
}

bool Seen::carries(std::vector<uint8_t> data, size_t size) const {
  data.resize(size);
  return private_data == data;
}

rdma_conn_param carrying(const std::vector<uint8_t>& private_data) {
  return {.private_data = private_data.data(),
          .private_data_len = static_cast<uint8_t>(private_data.size()),
          .responder_resources = RDMA_MAX_RESP_RES,
          .initiator_depth = RDMA_MAX_INIT_DEPTH,
          .retry_count = 7,
          .rnr_retry_count = 7};
}

int failure(int result, Where where) {
  if (result != -1) where.fail("the call returned ", result, ", not -1");
  return errno;
}

void hurry(rdma_cm_id* id, uint8_t retries) {
  must(set_option<uint8_t>(id, UROCE_CM_OPTION_RESPONSE_TIMEOUT, 10));
  must(set_option(id, UROCE_CM_OPTION_RETRIES, retries));
}

Program::Program(World& world, const HostConfig& config)
    : host(world.add_host(config)), channel(must(uroce_cm_create_event_channel(host.context))) {
  CHECK_EQ(fcntl(channel->fd, F_SETFL, O_NONBLOCK), 0);
}

rdma_cm_id* Program::create_id(rdma_port_space space) const {
  rdma_cm_id* id = nullptr;
  must(uroce_cm_create_id(channel, &id, nullptr, space));
  return id;
}

rdma_cm_id* Program::listen(const Address& on, rdma_port_space space, Where where) const {
  rdma_cm_id* id = create_id(space);
  must(uroce_cm_bind_addr(id, on), where);
  must(uroce_cm_listen(id, 0), where);
  return id;
}

rdma_cm_id* Program::resolve(rdma_cm_id* id, const Address& to, Where where) const {
  must(uroce_cm_resolve_addr(id, nullptr, to, 1000), where);
  expect(RDMA_CM_EVENT_ADDR_RESOLVED, 0, where);
  must(uroce_cm_resolve_route(id, 1000), where);
  expect(RDMA_CM_EVENT_ROUTE_RESOLVED, 0, where);
  return id;
}

void Program::create_qp(rdma_cm_id* id, ibv_qp_type type, Where where) const {
  ibv_qp_init_attr_ex attr{.qp_type = type};
  if (type == IBV_QPT_XRC_RECV) {
    attr.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    attr.xrcd = host.xrcd();
  } else {
    attr.comp_mask = IBV_QP_INIT_ATTR_PD;
    attr.pd = host.pd;
    attr.send_cq = attr.recv_cq = host.cq;
    attr.cap = {.max_send_wr = 8, .max_recv_wr = 8, .max_send_sge = 1, .max_recv_sge = 1};
  }
  must(uroce_cm_create_qp_ex(id, &attr), where);
}

rdma_cm_id* Program::connect(const Address& to, const rdma_conn_param* param, rdma_cm_id* id,
                             Where where) const {
  if (id == nullptr) hurry(id = create_id());
  create_qp(resolve(id, to, where), where);
  must(uroce_cm_connect(id, param), where);
  return id;
}

rdma_cm_id* Program::accept(const rdma_conn_param* param, Where where) const {
  rdma_cm_id* id = expect(RDMA_CM_EVENT_CONNECT_REQUEST, 0, where).id;
  create_qp(id, where);
  must(uroce_cm_accept(id, param), where);
  return id;
}

void Program::destroy(rdma_cm_id* id, Where where) {
  if (id->qp != nullptr) must(uroce_cm_destroy_qp(id), where);
  must(uroce_cm_destroy_id(id), where);
}

bool Program::has_event() const { return is_readable(channel->fd); }

std::optional<Seen> Program::poll() const {
  rdma_cm_event* event = nullptr;
  if (!has_event()) return {};
  must(uroce_cm_get_event(channel, &event));
  const auto* data = static_cast<const uint8_t*>(event->param.conn.private_data);
  Seen seen{
      *event, {data, data + event->param.conn.private_data_len}, uroce_cm_status_str(event), data};
  must(uroce_cm_ack_event(event));
  return seen;
}

Seen Program::expect(rdma_cm_event_type type, int status, Where where) const {
  if (!host.world.run_until([this] { return has_event(); })) {
    where.fail("no event came, and ", uroce_cm_event_str(type), " should have");
  }
  Seen seen = poll().value();
  if (seen.event != type || seen.status != status) {
    where.fail(uroce_cm_event_str(seen.event), " came with status ", seen.status, " (", seen.reason,
               "), not ", uroce_cm_event_str(type), " with status ", status);
  }
  return seen;
}

void Program::expect_nothing(Duration wait, Where where) const {
  host.world.run_for(wait);
  if (const auto seen = poll()) where.fail(uroce_cm_event_str(seen->event), " came unasked");
}

Scene::Connection Scene::establish(uint8_t gid, rdma_cm_id* active, Where where) const {
  active = client.connect(server.address(gid), nullptr, active, where);
  rdma_cm_id* passive = server.accept(nullptr, where);
  CHECK(client.expect(RDMA_CM_EVENT_ESTABLISHED, 0, where).id == active);
  CHECK(server.expect(RDMA_CM_EVENT_ESTABLISHED, 0, where).id == passive);
  return {active, passive};
}

void Scene::check_data_flows(Connection connection, Where where) const {
  const std::vector<uint8_t> data = pattern(9000, connection.active->qp->qp_num);
  client.host.buffer.write(0, data);
  post_receive(connection.passive->qp, 1, {server.host.buffer.sge(0, data.size())}, where);
  post(connection.active->qp, {.id = 2, .sges = {client.host.buffer.sge(0, data.size())}}, where);
  server.host.expect(1, IBV_WC_SUCCESS, nullptr, where);
  client.host.expect(2, IBV_WC_SUCCESS, nullptr, where);
  if (!server.host.buffer.holds(0, data)) where.fail("the data differs");
}

void Scene::intercept(size_t kind, Fate fate, int count) {
  intercepted = 0;
  world.fabric().set_filter([=, this](Station& /*sender*/, const Frame& frame) {
    const std::optional<cm::Message> message = message_in(frame);
    if (!message || message->body.index() != kind || intercepted == count) return Fate::pass;
    ++intercepted;
    return fate;
  });
}

std::optional<cm::Message> message_in(const Frame& frame) {
  wire::Packet packet;
  if (wire::parse(frame, packet) != wire::Verdict::good || packet.size() != sizeof(cm::Mad)) {
    return {};
  }
  return cm::decode(load<cm::Mad>(packet.payload.data()));
}

}  // namespace uroce::test
