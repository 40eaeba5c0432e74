// The C entry points of uroce/cm.h.
#include <uroce/cm.h>

#include "lib/base/boundary.h"
#include "lib/cm/service.h"
#include "lib/cm/sockaddr.h"

namespace {

using namespace uroce;
using namespace uroce::lib;

CmChannel& channel_of(rdma_event_channel* channel) {
  return static_cast<CmChannel&>(required(channel, "channel"));
}

int on_id(rdma_cm_id* id, auto&& call) noexcept {
  return minus_one_on_error([&] {
    auto& endpoint = static_cast<CmEndpoint&>(required(id, "id"));
    const auto serialised = endpoint.service().serialise();
    call(endpoint);
  });
}

/// For calls that may queue a MAD. This polls to send it now, as the program may never poll again.
int on_id_then_send(rdma_cm_id* id, auto&& call) noexcept {
  ibv_context* context = id != nullptr ? id->verbs : nullptr;
  const int result = on_id(id, call);
  if (result == 0) uroce_poll(context);
  return result;
}

}  // namespace

rdma_event_channel* uroce_cm_create_event_channel(ibv_context* context) {
  return null_on_error([&]() -> rdma_event_channel* {
    CmService& service = CmService::of(context);
    const auto serialised = service.serialise();
    return &service.create_channel(context);
  });
}

int uroce_cm_destroy_event_channel(rdma_event_channel* channel) {
  return minus_one_on_error([&] {
    CmService& service = channel_of(channel).service();
    const auto serialised = service.serialise();
    service.destroy_channel(channel_of(channel));
  });
}

int uroce_cm_get_event(rdma_event_channel* channel, rdma_cm_event** event) {
  bool found = false;
  const int result = minus_one_on_error([&] {
    rdma_cm_event*& out = required(event, "event");
    std::unique_ptr<CmEvent> next = channel_of(channel).service().get_event(channel_of(channel));
    found = next != nullptr;
    if (found) out = next.release();
  });
  return found ? result : -1;
}

int uroce_cm_ack_event(rdma_cm_event* event) {
  return minus_one_on_error([&] { delete static_cast<CmEvent*>(&required(event, "event")); });
}

int uroce_cm_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                       rdma_port_space ps) {
  return minus_one_on_error([&] {
    rdma_cm_id*& out = required(id, "id");
    CmService& service = channel_of(channel).service();
    const auto serialised = service.serialise();
    out = &service.create_endpoint(channel_of(channel), context, ps);
  });
}

int uroce_cm_destroy_id(rdma_cm_id* id) {
  return on_id_then_send(
      id, [](CmEndpoint& endpoint) { endpoint.service().destroy_endpoint(endpoint); });
}

int uroce_cm_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return on_id(
      id, [&](CmEndpoint& endpoint) { endpoint.service().migrate(endpoint, channel_of(channel)); });
}

int uroce_cm_set_option(rdma_cm_id* id, int level, int optname, const void* optval, size_t optlen) {
  return on_id(id,
               [&](CmEndpoint& endpoint) { endpoint.set_option(level, optname, optval, optlen); });
}

int uroce_cm_bind_addr(rdma_cm_id* id, const sockaddr* addr) {
  return on_id(id, [&](CmEndpoint& endpoint) { endpoint.bind(read_sockaddr(addr, "addr")); });
}

int uroce_cm_resolve_addr(rdma_cm_id* id, const sockaddr* src_addr, const sockaddr* dst_addr,
                          int timeout_ms) {
  return on_id_then_send(id, [&](CmEndpoint& endpoint) {
    std::optional<cm::SocketAddress> source;
    if (src_addr != nullptr && src_addr->sa_family != AF_UNSPEC) {
      source = read_sockaddr(src_addr, "src_addr");
    }
    endpoint.resolve_addr(source, read_sockaddr(dst_addr, "dst_addr"), timeout_ms);
  });
}

// On RoCE a route needs nothing from the network, so it cannot time out.
int uroce_cm_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  return on_id(id, [](CmEndpoint& endpoint) { endpoint.resolve_route(); });
}

int uroce_cm_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) {
  return on_id(id, [&](CmEndpoint& endpoint) {
    ibv_qp_init_attr& given = required(attr, "attr");
    ibv_qp_init_attr_ex extended{.qp_context = given.qp_context,
                                 .send_cq = given.send_cq,
                                 .recv_cq = given.recv_cq,
                                 .srq = given.srq,
                                 .cap = given.cap,
                                 .qp_type = given.qp_type,
                                 .sq_sig_all = given.sq_sig_all,
                                 .comp_mask = IBV_QP_INIT_ATTR_PD,
                                 .pd = &required(pd, "pd")};
    endpoint.create_qp(extended);
    given.cap = extended.cap;
  });
}

int uroce_cm_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* attr) {
  return on_id(id, [&](CmEndpoint& endpoint) { endpoint.create_qp(required(attr, "attr")); });
}

int uroce_cm_destroy_qp(rdma_cm_id* id) {
  return on_id(id, [](CmEndpoint& endpoint) { endpoint.destroy_qp(); });
}

int uroce_cm_listen(rdma_cm_id* id, int backlog) {
  return on_id(id, [&](CmEndpoint& endpoint) { endpoint.listen(backlog); });
}

int uroce_cm_connect(rdma_cm_id* id, const rdma_conn_param* conn_param) {
  return on_id_then_send(id, [&](CmEndpoint& endpoint) { endpoint.connect(conn_param); });
}

int uroce_cm_accept(rdma_cm_id* id, const rdma_conn_param* conn_param) {
  return on_id_then_send(id, [&](CmEndpoint& endpoint) { endpoint.accept(conn_param); });
}

int uroce_cm_reject(rdma_cm_id* id, const void* private_data, uint8_t private_data_len) {
  return on_id_then_send(
      id, [&](CmEndpoint& endpoint) { endpoint.reject(private_data, private_data_len); });
}

int uroce_cm_disconnect(rdma_cm_id* id) {
  return on_id_then_send(id, [](CmEndpoint& endpoint) { endpoint.disconnect(); });
}

int uroce_cm_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  return on_id(id, [&](CmEndpoint& endpoint) {
    int& mask = required(qp_attr_mask, "qp_attr_mask");
    const cm::QpAttributes transition =
        endpoint.qp_attributes(required(qp_attr, "qp_attr").qp_state);
    *qp_attr = transition.values;
    mask = transition.mask;
  });
}

int uroce_cm_establish(rdma_cm_id* id) {
  return on_id_then_send(id, [](CmEndpoint& endpoint) { endpoint.establish(); });
}

int uroce_cm_join_multicast(rdma_cm_id* id, const sockaddr* addr, void* context) {
  return on_id_then_send(id, [&](CmEndpoint& endpoint) {
    endpoint.join(read_sockaddr(addr, "addr").ip, false, context);
  });
}

int uroce_cm_join_multicast_ex(rdma_cm_id* id, const rdma_cm_join_mc_attr_ex* mc_join_attr,
                               void* context) {
  return on_id_then_send(id, [&](CmEndpoint& endpoint) {
    const rdma_cm_join_mc_attr_ex& attr = required(mc_join_attr, "mc_join_attr");
    constexpr uint32_t kBoth = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
    if (attr.comp_mask != kBoth) {
      refuse(attr.comp_mask > kBoth ? EOPNOTSUPP : EINVAL, "comp_mask is ", attr.comp_mask,
             ": it must name the address and the join flags, and no more");
    }
    if (attr.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) {
      refuse(EINVAL, "join_flags is ", attr.join_flags,
             ", which is not an RDMA_MC_JOIN_FLAG_ value");
    }
    endpoint.join(read_sockaddr(attr.addr, "mc_join_attr->addr").ip,
                  attr.join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, context);
  });
}

int uroce_cm_leave_multicast(rdma_cm_id* id, const sockaddr* addr) {
  return on_id_then_send(
      id, [&](CmEndpoint& endpoint) { endpoint.leave(read_sockaddr(addr, "addr").ip); });
}
