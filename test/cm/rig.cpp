#include "test/cm/rig.h"

namespace uroce::cm {

Rig::Rig(Role role)
    : client(fabric.add_station()),
      server(fabric.add_station()),
      own(role == Role::client ? client : server),
      peer(role == Role::client ? server : client),
      manager(*this, own, registry, 2) {
  client.set_address(test::kIpv4Gid, IpAddress::from_v4({192, 0, 2, 1}));
  server.set_address(test::kIpv4Gid, IpAddress::from_v4({192, 0, 2, 2}));
}

Id& Rig::create_id(PortSpace space) {
  return manager.create_id(channel, space, space == PortSpace::udp ? IBV_QPT_UD : IBV_QPT_RC);
}

Id& Rig::listen(uint16_t port, PortSpace space, uint32_t backlog) {
  Id& id = create_id(space);
  id.bind({IpAddress{}, port});
  id.listen(backlog);
  return id;
}

void Rig::resolve(Id& id, const SocketAddress& destination) {
  id.resolve_addr({}, destination, 1s, now);
  expect(EventType::addr_resolved);
  id.resolve_route();
  expect(EventType::route_resolved);
}

Req Rig::request(CommId sender, QpNumber qp) const {
  return {.sender = sender,
          .service = Service::of(PortSpace::tcp, {{peer.address(), 40000}, {own.address(), kPort}}),
          .guid = peer.mac().eui64(),
          .qp = qp,
          .receiver_timeout = 14,
          .sender_timeout = 14,
          .max_retries = 3,
          .mtu = IBV_MTU_1024,
          .sender_gid = peer.address(),
          .receiver_gid = own.address(),
          .ack_timeout = 14};
}

Rig::Accepted Rig::accept(const Req& request) {
  deliver(request);
  Id& id = manager.id(expect(EventType::connect_request).id);
  id.accept({.qp = kOwnQp}, now);
  return {id, sent<Rep>().sender};
}

Rig::Accepted Rig::establish(const Req& request) {
  const Accepted accepted = accept(request);
  deliver(Rtu{request.sender, accepted.comm_id});
  expect(EventType::established);
  return accepted;
}

void Rig::deliver(const Message::Body& body) { deliver(body, peer.address()); }

void Rig::deliver(const Message::Body& body, const IpAddress& from) {
  manager.receive({own.address(), from, 0, encode({1, body})}, now);
}

void Rig::run_for(Duration duration) {
  const Time end = now + duration;
  while (manager.deadline() <= end) {
    now = manager.deadline();
    manager.run_timers(now);
  }
  now = end;
}

Event Rig::expect(EventType type, const char* file, int line) {
  std::optional<Event> event = manager.get_event(channel, now);
  if (!event) test::fail("there is no event", file, line);
  test::check_equal(event->type, type, "the event", file, line);
  return *event;
}

Mad Rig::sent_mad(const char* file, int line) {
  test::check_equal(outbox.size(), 1, "the number of messages sent", file, line);
  const Mad mad = outbox.front().mad;
  outbox.clear();
  return mad;
}

}  // namespace uroce::cm
