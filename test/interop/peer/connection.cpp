// Orders on the connection manager.
#include <netdb.h>

#include "test/interop/peer/peer.h"

namespace uroce::interop {
namespace {

constexpr int kResolveMilliseconds = 20'000;

Owned<addrinfo, freeaddrinfo> address_of(const Order& order, const char* key, const char* port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  addrinfo* found = nullptr;
  if (getaddrinfo(order.word(key).c_str(), port, &hints, &found) != 0)
    refuse(EINVAL, key, " is no address");
  return Owned<addrinfo, freeaddrinfo>(found);
}

rdma_conn_param offer_of(const Order& order, const std::vector<uint8_t>& data) {
  return {.private_data = data.data(),
          .private_data_len = static_cast<uint8_t>(data.size()),
          .responder_resources = order.number<uint8_t>("read_depth"),
          .initiator_depth = order.number<uint8_t>("read_depth"),
          .retry_count = 7,
          .rnr_retry_count = 7};
}

}  // namespace

void Peer::listen(Order& order) {
  listener_ = make_id(order);
  const auto local = address_of(order, "address", order.find("port"));
  must(CM(bind_addr)(listener_.get(), local->ai_addr), "bind_addr");
  must(CM(listen)(listener_.get(), 1), "listen");
}

void Peer::resolve(Order& order) {
  id_ = make_id(order);
  const auto local = address_of(order, "source", "0");
  const auto remote = address_of(order, "address", order.find("port"));
  must(CM(resolve_addr)(id(), local->ai_addr, remote->ai_addr, kResolveMilliseconds),
       "resolve_addr");
}

void Peer::resolve_route(Order& /*order*/) {
  must(CM(resolve_route)(id(), kResolveMilliseconds), "resolve_route");
}

void Peer::event(Order& order) {
  rdma_cm_event* taken = nullptr;
  if (!await(order, [&] { return CM(get_event)(channel_, &taken) == 0; })) return;
  const Owned<rdma_cm_event, CM(ack_event)> event(taken);
  order.answer("event", CM(event_str)(event->event));
  order.answer("status", event->status);
  // The datagram's parameters start as the connection's do.
  const rdma_conn_param& offer = event->param.conn;
  order.answer("data",
               to_hex({static_cast<const uint8_t*>(offer.private_data), offer.private_data_len}));

  const bool names_a_destination =
      event->event == RDMA_CM_EVENT_MULTICAST_JOIN ||
      (event->event == RDMA_CM_EVENT_ESTABLISHED && event->id->ps == RDMA_PS_UDP);
  if (names_a_destination) {
    ah_.reset(must(VERB(create_ah)(pd_.get(), &event->param.ud.ah_attr), "create_ah"));
    order.answer("qpn", event->param.ud.qp_num);
    order.answer("qkey", event->param.ud.qkey);
    if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN)
      groups_.push_back(event->param.ud.ah_attr.grh.dgid);
  } else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    id_.reset(event->id);
  }
}

void Peer::request(Order& order) {
  const auto data = from_hex(order.word("data"));
  rdma_conn_param offer = offer_of(order, data);
  must(CM(connect)(id(), &offer), "connect");
}

void Peer::accept(Order& order) {
  const auto data = from_hex(order.word("data"));
  rdma_conn_param offer = offer_of(order, data);
  must(CM(accept)(id(), &offer), "accept");
}

void Peer::reject(Order& order) {
  const auto data = from_hex(order.word("data"));
  must(CM(reject)(id(), data.data(), data.size()), "reject");
}

void Peer::disconnect(Order& /*order*/) { must(CM(disconnect)(id()), "disconnect"); }

void Peer::join(Order& order) {
  const auto group = address_of(order, "address", "0");
  must(CM(join_multicast)(id(), group->ai_addr, nullptr), "join_multicast");
}

Peer::CmId Peer::make_id(const Order& order) {
  rdma_cm_id* id = nullptr;
  must(CM(create_id)(channel_, &id, nullptr, order.number<rdma_port_space>("space")), "create_id");
  return CmId(id);
}

rdma_cm_id* Peer::id() const {
  if (!id_) refuse(EINVAL, "there is no CM id");
  return id_.get();
}

}  // namespace uroce::interop
