#include "test/stress/errand.h"

#include <fcntl.h>

#include <chrono>

#include "lib/cm/sockaddr.h"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;

constexpr uint16_t kServicePort = 7174;
/// 2 ms, for an ACK and for a message of the connection manager. A timer runs only in a poll, so
/// a slow machine uses up no retries.
constexpr uint8_t kShortTimeout = 9;

sockaddr_storage socket_address(ibv_context* context, uint16_t port) {
  ibv_gid gid{};
  must(uroce_query_gid(context, 1, 1, &gid));
  return lib::to_sockaddr({std::bit_cast<IpAddress>(gid), port});
}

const sockaddr* generic(const sockaddr_storage& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

}  // namespace

Errand::~Errand() {
  for (ibv_context* device : devices_) shortage_.during([&] { return uroce_close_device(device); });
}

ibv_context* Errand::open(const std::function<ibv_context*()>& opener) {
  return devices_.emplace_front(make(opener));
}

void Errand::excuse(int error, Where where) {
  if (!shortage_.has_struck() || error != shortage_.error()) {
    where.fail("errno ", error, ": ", uroce_last_error());
  }
  shortage_.note_failure();
  shortage_.relieve();
}

void Errand::until(const std::function<bool()>& done, Where where) {
  using Clock = std::chrono::steady_clock;
  constexpr int kEnoughPolls = 100;
  int polls = 0;
  for (const Clock::time_point start = Clock::now(); !done();) {
    // A shortage of descriptors can hold things up without failing any call.
    if (++polls > kEnoughPolls && Clock::now() - start > 2ms) shortage_.relieve();
    if (Clock::now() - start > 60s) where.fail("it never happened");
    for (ibv_context* device : devices_) shortage_.during([&] { return uroce_poll(device); });
  }
}

std::optional<rdma_cm_event> Errand::poll_event(const Party& party) {
  rdma_cm_event* event = nullptr;
  insist(
      [&] { return uroce_cm_get_event(party.channel, &event) == 0 || errno == EAGAIN ? 0 : -1; });
  if (event == nullptr) return {};
  const rdma_cm_event copy = *event;
  must(shortage_.during([&] { return uroce_cm_ack_event(event); }));
  return copy;
}

rdma_cm_event Errand::next_event(const Party& party, Where where) {
  std::optional<rdma_cm_event> event;
  until([&] { return (event = poll_event(party)).has_value(); }, where);
  return event.value_or(rdma_cm_event{});
}

void Errand::expect(const Party& party, rdma_cm_event_type type, Where where) {
  const rdma_cm_event_type came = next_event(party, where).event;
  if (came != type) where.fail(uroce_cm_event_str(came), " came");
}

void Errand::equip(Party& party) {
  party.channel = make([&] { return uroce_cm_create_event_channel(party.context); });
  fcntl(party.channel->fd, F_SETFL, O_NONBLOCK);
  party.pd = make([&] { return uroce_alloc_pd(party.context); });
  ibv_comp_channel* channel = make([&] { return uroce_create_comp_channel(party.context); });
  party.cq = make([&] { return uroce_create_cq(party.context, 4, nullptr, channel, 0); });
  party.mr = make([&] { return uroce_reg_mr(party.pd, &party.word, 8, kFullAccess); });
}

rdma_cm_id* Errand::bound_id(const Party& party, rdma_port_space space, uint16_t port) {
  rdma_cm_id* id = nullptr;
  insist([&] { return uroce_cm_create_id(party.channel, &id, nullptr, space); });
  for (const int option :
       {int{RDMA_OPTION_ID_ACK_TIMEOUT}, int{UROCE_CM_OPTION_RESPONSE_TIMEOUT}}) {
    insist([&] { return uroce_cm_set_option(id, RDMA_OPTION_ID, option, &kShortTimeout, 1); });
  }
  const sockaddr_storage address = socket_address(party.context, port);
  insist([&] { return uroce_cm_bind_addr(id, generic(address)); });
  return id;
}

void Errand::create_qp(const Party& party) {
  ibv_qp_init_attr attr{nullptr, party.cq, party.cq, nullptr, {1, 1, 1, 1}, party.id->qp_type};
  insist([&] { return uroce_cm_create_qp(party.id, party.pd, &attr); });
}

void Errand::destroy(rdma_cm_id*& id) {
  if (id == nullptr) return;
  if (id->qp != nullptr) must(shortage_.during([&] { return uroce_cm_destroy_qp(id); }));
  must(shortage_.during([&] { return uroce_cm_destroy_id(std::exchange(id, nullptr)); }));
}

void Errand::call(Party& client, const Party& server, rdma_port_space space) {
  client.id = bound_id(client, space, 0);
  const sockaddr_storage to = socket_address(server.context, kServicePort);
  // A client that has lost touch with its daemon has no route until it is back in touch.
  until([&] {
    insist([&] { return uroce_cm_resolve_addr(client.id, nullptr, generic(to), 60'000); });
    if (next_event(client).event == RDMA_CM_EVENT_ADDR_RESOLVED) return true;
    CHECK(shortage_.has_struck());
    return false;
  });
  insist([&] { return uroce_cm_resolve_route(client.id, 0); });
  // With its event waiting.
  rdma_event_channel* other = make([&] { return uroce_cm_create_event_channel(client.context); });
  insist([&] { return uroce_cm_migrate_id(client.id, other); });
  insist([&] { return uroce_cm_migrate_id(client.id, client.channel); });
  must(shortage_.during([&] { return uroce_cm_destroy_event_channel(other); }));
  expect(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
  create_qp(client);
  insist([&] { return uroce_cm_connect(client.id, nullptr); });
}

// An end that fails destroys its id, and the other must then hear of it.
bool Errand::shake_hands(Party& client, Party& server) {
  bool client_is_ready = false;
  bool server_is_ready = client.id->qp_type == IBV_QPT_UD;
  const auto give_up = [&](Party& party) {
    CHECK(shortage_.has_struck());
    shortage_.relieve();
    destroy(party.id);
  };
  until([&] {
    if (const auto event = poll_event(client)) {
      client_is_ready = event->event == RDMA_CM_EVENT_ESTABLISHED;
      if (!client_is_ready) give_up(client);
    }
    const auto event = poll_event(server);
    if (event && event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      CHECK(std::exchange(server.id, event->id) == nullptr);
      create_qp(server);
      if (shortage_.during([&] { return uroce_cm_accept(server.id, nullptr); }) != 0) {
        excuse(errno, {});
        give_up(server);
      }
    } else if (event) {
      server_is_ready = event->event == RDMA_CM_EVENT_ESTABLISHED;
      if (!server_is_ready) give_up(server);
    }
    return (client_is_ready && server_is_ready) || (client.id == nullptr && server.id == nullptr);
  });
  return client.id != nullptr;
}

void Errand::send(Party& from, Party& to) {
  from.word = 0x0123456789ABCDEF;
  ibv_sge source{reinterpret_cast<uintptr_t>(&from.word), 8, from.mr->lkey};
  ibv_sge sink{reinterpret_cast<uintptr_t>(&to.word), 8, to.mr->lkey};
  ibv_recv_wr receive{.sg_list = &sink, .num_sge = 1};
  ibv_send_wr request{
      .sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  insist([&] { return ibv_req_notify_cq(to.cq, 0); });
  insist([&] { return ibv_post_recv(to.id->qp, &receive, nullptr); });
  insist([&] { return ibv_post_send(from.id->qp, &request, nullptr); });
  for (const Party* party : {&to, &from}) {
    ibv_wc wc{};
    until([&] { return shortage_.during([&] { return ibv_poll_cq(party->cq, 1, &wc); }) == 1; });
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
  }
  CHECK_EQ(to.word, from.word);
}

void Errand::join_group(Party& party) {
  const sockaddr_storage group = lib::to_sockaddr({IpAddress::from_v4({239, 1, 2, 3})});
  insist([&] { return uroce_cm_join_multicast(party.id, generic(group), nullptr); });
  const rdma_cm_event event = next_event(party);
  if (event.event != RDMA_CM_EVENT_MULTICAST_JOIN) excuse(-event.status, {});
}

void Errand::run(ibv_context* client_device, ibv_context* server_device) {
  Party client{client_device};
  Party server{server_device};
  equip(client);
  equip(server);
  for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
    rdma_cm_id* listener = bound_id(server, space, kServicePort);
    insist([&] { return uroce_cm_listen(listener, 0); });
    call(client, server, space);
    if (!shake_hands(client, server)) {
      call(client, server, space);
      CHECK(shake_hands(client, server));
    }
    if (space == RDMA_PS_TCP) {
      send(client, server);
      must(shortage_.during([&] { return uroce_cm_disconnect(client.id); }));
      expect(server, RDMA_CM_EVENT_DISCONNECTED);
      destroy(server.id);
      expect(client, RDMA_CM_EVENT_DISCONNECTED);
    } else {
      join_group(client);
    }
    for (rdma_cm_id** id : {&client.id, &server.id, &listener}) destroy(*id);
  }
  for (const Party* party : {&client, &server}) {
    must(shortage_.during([&] { return uroce_cm_destroy_event_channel(party->channel); }));
    uroce_limits used{.size = sizeof used};
    must(uroce_query_limits(party->context, nullptr, &used));
    CHECK_EQ(used.qp, 0);
    CHECK_EQ(used.mcast_grp, 0);
    CHECK_EQ(used.cq, 1);
    CHECK_EQ(used.mr, 1);
    CHECK_EQ(used.pd, 1);
  }
}

}  // namespace uroce::test
