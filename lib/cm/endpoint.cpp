// An endpoint's options, addresses and groups. endpoint_qp.cpp has its QP and connection.
#include "lib/cm/endpoint.h"

#include <uroce/verbs.h>

#include <algorithm>
#include <utility>

#include "lib/cm/protocol.h"
#include "lib/cm/service.h"
#include "lib/cm/sockaddr.h"

namespace uroce::lib {

CmEndpoint::CmEndpoint(CmService& service, cm::IdHandle handle, const rdma_cm_id& fields)
    : rdma_cm_id(fields), service_(service), handle_(handle) {}

void CmEndpoint::set_option(int level, int name, const void* value, size_t size) {
  set_id_option(service_.lock(handle_).id, level, name, value, size);
}

void CmEndpoint::bind(const cm::SocketAddress& address) {
  service_.lock(handle_)->bind(address);
  copy_route();
}

void CmEndpoint::resolve_addr(const std::optional<cm::SocketAddress>& source,
                              const cm::SocketAddress& destination, int timeout_ms) {
  if (timeout_ms < 0) refuse(EINVAL, "timeout_ms is ", timeout_ms, ": it may not be negative");
  service_.lock(handle_)->resolve_addr(source, destination, std::chrono::milliseconds(timeout_ms),
                                       service_.now());
  copy_route();
}

void CmEndpoint::resolve_route() { service_.lock(handle_)->resolve_route(); }

void CmEndpoint::listen(int backlog) {
  service_.lock(handle_)->listen(static_cast<uint32_t>(std::max(backlog, 0)));
  copy_route();
}

void CmEndpoint::copy_route() {
  const cm::Route known = service_.lock(handle_)->query_route();
  route.addr.src_storage = to_sockaddr(known.source);
  if (known.destination != cm::SocketAddress{}) {
    route.addr.dst_storage = to_sockaddr(known.destination);
  }
  if (!known.path) return;
  path_record_ = record_of(*known.path);
  route.addr.addr.ibaddr = {path_record_.sgid, path_record_.dgid, path_record_.pkey};
  route.path_rec = known.resolved ? &path_record_ : nullptr;
  route.num_paths = known.resolved ? 1 : 0;
}

void CmEndpoint::join(const IpAddress& group, bool send_only, void* join_context) {
  const auto id = service_.lock(handle_);
  id->set_qp_type(qp_type);
  decltype(groups_) fresh{{group, {join_context, send_only}}};
  id->join_multicast(group, send_only, service_.now());
  groups_.merge(fresh);
}

void CmEndpoint::complete_join(const IpAddress& group, rdma_cm_event& user_event) {
  Membership& membership = groups_.at(group);
  user_event.param.ud.private_data = membership.context;
  if (qp == nullptr || membership.send_only) return;
  const ibv_gid gid = gid_of(group);
  user_event.status = -uroce_attach_mcast(qp, &gid, 0);
  membership.attached = user_event.status == 0;
  if (!membership.attached) user_event.event = RDMA_CM_EVENT_MULTICAST_ERROR;
}

void CmEndpoint::leave(const IpAddress& group) {
  service_.lock(handle_)->leave_multicast(group, service_.now());
  detach(group, groups_.at(group));
  groups_.erase(group);
}

void CmEndpoint::detach_all() {
  for (auto& [group, membership] : groups_) detach(group, membership);
}

void CmEndpoint::detach(const IpAddress& group, Membership& membership) {
  if (!std::exchange(membership.attached, false) || qp == nullptr) return;
  const ibv_gid gid = gid_of(group);
  uroce_detach_mcast(qp, &gid, 0);
}

bool CmEndpoint::handle_event(const cm::Event& cm_event, rdma_cm_event& user_event) {
  switch (cm_event.type) {
    case cm::EventType::addr_resolved:
    case cm::EventType::route_resolved:
      copy_route();
      return true;
    case cm::EventType::connect_request:
      copy_route();
      note_depths(cm_event.params);
      return true;
    case cm::EventType::connect_response:
      responded_ = true;
      copy_route();
      note_depths(cm_event.params);
      if (qp != nullptr) complete_connection(user_event);
      return true;
    case cm::EventType::rejected:
      move_qp_to_error();
      return !connect_failed_;
    case cm::EventType::multicast_join:
      complete_join(cm_event.path->remote, user_event);
      return true;
    default:
      return true;
  }
}

}  // namespace uroce::lib
