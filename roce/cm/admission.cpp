#include "roce/cm/admission.h"

#include <limits>
#include <variant>

#include "roce/cm/connection.h"
#include "roce/wire/headers.h"

namespace uroce::cm {
namespace {

using AdmissionOrReject = std::variant<Admission, RejectReason>;

PortSpace space_of(const Service& service) {
  const bool fits = service.space <= std::numeric_limits<uint16_t>::max();
  return fits ? static_cast<PortSpace>(service.space) : PortSpace{};
}

bool is_default_partition(uint16_t pkey) {
  constexpr uint16_t kFullMember = 0x8000;
  return (pkey | kFullMember) == wire::kDefaultPkey;
}

AdmissionOrReject find_listener(const Host& host, const Service& service, ibv_qp_type type,
                                const Path& path) {
  if (space_of(service) == (type == IBV_QPT_UD ? PortSpace::tcp : PortSpace::udp)) {
    return RejectReason::bad_transport;
  }
  if (!service.is_well_formed()) return RejectReason::application;
  const SocketAddress wanted = service.destination();
  const bool loopback =
      (is_loopback(wanted.ip) || is_loopback(service.source().ip)) && !is_loopback(path.local);
  if (loopback ? !host.owns(path.remote) : !host.owns(wanted.ip)) return RejectReason::application;
  const auto listener = host.registry.listener(space_of(service), wanted);
  if (!listener) {
    return host.registry.has_missed_listener(service) ? RejectReason::bad_service_id
                                                      : RejectReason::application;
  }
  return Admission{*listener, type, service, path};
}

AdmissionOrReject admission_of(Host& host, const Req& req, Path path, Time now) {
  if (end_if_stale(host, PeerName::of_qp(path.remote, req.guid, req.qp), now)) {
    return RejectReason::stale_connection;
  }
  if (!host.registry.has_listener(space_of(req.service), req.service.port)) {
    return RejectReason::bad_service_id;
  }
  // The QP will send to the GID in the REQ, so that must be the address that the REQ came from.
  if (req.sender_gid != path.remote || req.receiver_gid != path.local ||
      !is_default_partition(req.pkey)) {
    return RejectReason::bad_gid;
  }
  const auto type = passive_qp_type(req);
  if (!type) return RejectReason::bad_transport;
  const auto largest = host.path_mtu(path);
  if (!largest || req.mtu < IBV_MTU_256 || req.mtu > *largest) return RejectReason::bad_mtu;

  path.mtu = static_cast<ibv_mtu>(req.mtu);
  path.flow_label = req.flow_label;
  path.traffic_class = req.traffic_class;
  path.service_level = req.service_level;
  path.ack_timeout = req.ack_timeout;
  return find_listener(host, req.service, *type, path);
}

AdmissionOrReject admission_of(const Host& host, const SidrReq& req, const Path& path) {
  if (!host.registry.has_listener(space_of(req.service), req.service.port)) {
    return RejectReason::bad_service_id;
  }
  if (!is_default_partition(req.pkey)) return RejectReason::bad_gid;
  return find_listener(host, req.service, IBV_QPT_UD, path);
}

Message::Body rejection(const Host& host, const Message& request, const Path& path,
                        RejectReason reason) {
  if (const auto* lookup = std::get_if<SidrReq>(&request.body)) {
    return SidrRep{.receiver = lookup->sender,
                   .status = reason == RejectReason::bad_service_id ? LookupStatus::no_service
                                                                    : LookupStatus::rejected,
                   .space = lookup->service.space,
                   .port = lookup->service.port};
  }
  Rej rej{.receiver = request.sender(), .subject = Subject::request, .reason = reason};
  if (const auto mtu = reason == RejectReason::bad_mtu ? host.path_mtu(path) : std::nullopt) {
    rej.info_length = 1;
    rej.info[0] = static_cast<uint8_t>(*mtu << 4);
  }
  return rej;
}

}  // namespace

std::optional<Admission> check_request(Host& host, const Message& request, const Path& arrival,
                                       Time now) {
  const auto* req = std::get_if<Req>(&request.body);
  const AdmissionOrReject result =
      req != nullptr ? admission_of(host, *req, arrival, now)
                     : admission_of(host, std::get<SidrReq>(request.body), arrival);
  if (const auto* admission = std::get_if<Admission>(&result)) return *admission;
  reject_request(host, request, arrival, std::get<RejectReason>(result));
  return {};
}

void reject_request(Host& host, const Message& request, const Path& arrival, RejectReason reason) {
  if (reason == RejectReason::bad_service_id) {
    ++host.counters.no_listener;
  } else if (reason != RejectReason::stale_connection) {
    ++host.counters.bad_request;
  }
  host.send(arrival, encode({request.transaction, rejection(host, request, arrival, reason)}));
}

}  // namespace uroce::cm
