// An endpoint's options, addresses and groups. endpoint_qp.cpp has its QP and connection.
#include "lib/cm/endpoint.h"

#include <uroce/verbs.h>

#include <algorithm>
#include <utility>

#include "lib/boundary.h"
#include "lib/cm/service.h"
#include "lib/cm/sockaddr.h"

namespace uroce::lib {
namespace {

template <class T>
T option_value(const void* value, size_t size) {
  if (size != sizeof(T)) refuse(EINVAL, "optlen is ", size, ": this option takes ", sizeof(T));
  return load<T>(&required(static_cast<const uint8_t*>(value), "optval"));
}

void change(cm::Options& options, int name, const void* value, size_t size) {
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      options.traffic_class = option_value<uint8_t>(value, size);
      break;
    case RDMA_OPTION_ID_REUSEADDR:
      options.reuse_address = option_value<int>(value, size) != 0;
      break;
    case RDMA_OPTION_ID_AFONLY:
      options.family_only = option_value<int>(value, size) != 0;
      break;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      options.ack_timeout = option_value<uint8_t>(value, size);
      break;
    case UROCE_CM_OPTION_RESPONSE_TIMEOUT:
      options.response_timeout = option_value<uint8_t>(value, size);
      break;
    case UROCE_CM_OPTION_RETRIES:
      options.retries = option_value<uint8_t>(value, size);
      break;
    default:
      refuse(ENOSYS, "there is no option ", name, " at level RDMA_OPTION_ID");
  }
}

ibv_gid gid_of(const IpAddress& address) { return load<ibv_gid>(address.bytes.data()); }

ibv_sa_path_rec record_of(const cm::Path& path) {
  constexpr uint8_t kExactly = 2;
  return {.dgid = gid_of(path.remote),
          .sgid = gid_of(path.local),
          .flow_label = htonl(path.flow_label),
          .hop_limit = cm::kHopLimit,
          .traffic_class = path.traffic_class,
          .reversible = 1,
          .numb_path = 1,
          .pkey = htons(cm::kDefaultPkey),
          .sl = path.service_level,
          .mtu_selector = kExactly,
          .mtu = static_cast<uint8_t>(path.mtu),
          .packet_life_time_selector = kExactly,
          .packet_life_time = static_cast<uint8_t>(std::max(path.ack_timeout - 1, 0))};
}

}  // namespace

CmEndpoint::CmEndpoint(CmService& service, cm::IdHandle handle, const rdma_cm_id& fields)
    : rdma_cm_id(fields), service_(service), handle_(handle) {}

void CmEndpoint::set_option(int level, int name, const void* value, size_t size) {
  if (level != RDMA_OPTION_ID) refuse(ENOSYS, "level is ", level, ": use RDMA_OPTION_ID");
  const auto id = service_.lock(handle_);
  cm::Options options = id->options();
  change(options, name, value, size);
  id->set_options(options);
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
  id->join_multicast(group, send_only, service_.now());
  groups_[group] = {join_context, send_only};
}

void CmEndpoint::complete_join(const IpAddress& group, rdma_cm_event& shown) {
  Membership& membership = groups_.at(group);
  shown.param.ud.private_data = membership.context;
  if (qp == nullptr || membership.send_only) return;
  const ibv_gid gid = gid_of(group);
  shown.status = -uroce_attach_mcast(qp, &gid, 0);
  membership.attached = shown.status == 0;
  if (!membership.attached) shown.event = RDMA_CM_EVENT_MULTICAST_ERROR;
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

bool CmEndpoint::react(const cm::Event& happened, rdma_cm_event& shown) {
  switch (happened.type) {
    case cm::EventType::addr_resolved:
    case cm::EventType::route_resolved:
      copy_route();
      return true;
    case cm::EventType::connect_request:
      copy_route();
      note_depths(happened.terms);
      return true;
    case cm::EventType::connect_response:
      responded_ = true;
      note_depths(happened.terms);
      if (qp != nullptr) complete_connection(shown);
      return true;
    case cm::EventType::rejected:
      fail_qp();
      return !connect_failed_;
    case cm::EventType::multicast_join:
      complete_join(happened.path->remote, shown);
      return true;
    default:
      return true;
  }
}

}  // namespace uroce::lib
