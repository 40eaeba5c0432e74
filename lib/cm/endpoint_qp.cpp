// An endpoint's QP and connection.
#include <uroce/verbs.h>

#include <algorithm>

#include "lib/base/boundary.h"
#include "lib/cm/endpoint.h"
#include "lib/cm/service.h"

namespace uroce::lib {
namespace {

/// Turns a failed verb into an Error, with the reason that the verb recorded.
void check_verb(int error) {
  if (error != 0) refuse(error, "the id's QP: ", uroce_last_error());
}

Bytes private_bytes(const void* data, uint8_t size) {
  if (size == 0) return {};
  return {&required(static_cast<const uint8_t*>(data), "private_data"), size};
}

/// A `given` of RDMA_MAX_RESP_RES (255) selects `wanted`.
uint8_t choose_depth(const char* name, uint8_t given, uint8_t wanted, uint8_t most) {
  if (given == RDMA_MAX_RESP_RES) return wanted;
  if (given > most) refuse(EINVAL, name, " is ", given, ": the device allows ", most);
  return given;
}

}  // namespace

cm::QpAttributes CmEndpoint::qp_attributes(ibv_qp_state state) {
  const auto id = service_.lock(handle_);
  id->set_qp_type(qp_type);
  return id->init_qp_attr(state);
}

void CmEndpoint::modify_qp(cm::QpAttributes transition) {
  check_verb(uroce_modify_qp(qp, &transition.values, transition.mask));
}

void CmEndpoint::create_qp(ibv_qp_init_attr_ex& attr) {
  if (qp != nullptr) refuse(EINVAL, "the id has a QP already");
  service_.lock(handle_)->set_qp_type(attr.qp_type);
  qp_type = attr.qp_type;
  const cm::QpAttributes to_init = qp_attributes(IBV_QPS_INIT);
  qp = uroce_create_qp_ex(verbs, &attr);
  if (qp == nullptr) check_verb(errno);
  try {
    modify_qp(to_init);
    if (qp_type == IBV_QPT_UD) {
      modify_qp(qp_attributes(IBV_QPS_RTR));
      modify_qp(qp_attributes(IBV_QPS_RTS));
    }
  } catch (...) {
    destroy_qp();
    throw;
  }
  pd = qp->pd;
}

void CmEndpoint::destroy_qp() {
  if (qp == nullptr) refuse(EINVAL, "the id has no QP");
  detach_all();
  check_verb(uroce_destroy_qp(qp));
  qp = nullptr;
}

void CmEndpoint::move_qp_to_rts(Depths depths) {
  // INIT again, since the access flags depend on the responder resources that were just negotiated.
  modify_qp(qp_attributes(IBV_QPS_INIT));
  cm::QpAttributes transition = qp_attributes(IBV_QPS_RTR);
  transition.values.max_dest_rd_atomic = depths.responder_resources;
  modify_qp(transition);
  transition = qp_attributes(IBV_QPS_RTS);
  transition.values.max_rd_atomic = depths.initiator_depth;
  modify_qp(transition);
}

void CmEndpoint::move_qp_to_error() {
  ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
  if (qp != nullptr) uroce_modify_qp(qp, &attr, IBV_QP_STATE);
}

CmEndpoint::Depths CmEndpoint::device_depths() const {
  ibv_device_attr device{};
  check_verb(uroce_query_device(verbs, &device));
  return {static_cast<uint8_t>(device.max_qp_rd_atom),
          static_cast<uint8_t>(device.max_qp_init_rd_atom)};
}

void CmEndpoint::note_depths(const cm::ConnParams& peer) {
  const Depths most = device_depths();
  peer_depths_ = {std::min(peer.responder_resources, most.responder_resources),
                  std::min(peer.initiator_depth, most.initiator_depth)};
}

cm::ConnParams CmEndpoint::params_from(const rdma_conn_param* param, Depths wanted) const {
  constexpr rdma_conn_param kDefaults{.responder_resources = RDMA_MAX_RESP_RES,
                                      .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                      .retry_count = 7,
                                      .rnr_retry_count = 7};
  const rdma_conn_param& given = param != nullptr ? *param : kDefaults;
  const Bytes data = private_bytes(given.private_data, given.private_data_len);
  cm::ConnParams params{.qp = QpNumber{qp != nullptr ? qp->qp_num : given.qp_num},
                        .retry_count = given.retry_count,
                        .rnr_retry_count = given.rnr_retry_count,
                        .flow_control = given.flow_control != 0,
                        .srq = qp != nullptr ? qp->srq != nullptr : given.srq != 0,
                        .private_data{data.begin(), data.end()}};
  if (qp_type == IBV_QPT_UD) return params;
  const Depths most = device_depths();
  params.responder_resources = choose_depth("responder_resources", given.responder_resources,
                                            wanted.responder_resources, most.responder_resources);
  params.initiator_depth = choose_depth("initiator_depth", given.initiator_depth,
                                        wanted.initiator_depth, most.initiator_depth);
  return params;
}

void CmEndpoint::require_qp(const rdma_conn_param* param) const {
  if (qp == nullptr && param == nullptr) {
    refuse(EINVAL, "the id has no QP: create one, or name yours in conn_param");
  }
}

void CmEndpoint::connect(const rdma_conn_param* param) {
  if (qp_type != IBV_QPT_UD) require_qp(param);
  const cm::ConnParams params = params_from(param, device_depths());
  const auto id = service_.lock(handle_);
  id->set_qp_type(qp_type);
  id->connect(params, service_.now());
}

void CmEndpoint::accept(const rdma_conn_param* param) {
  require_qp(param);
  const cm::ConnParams params = params_from(param, peer_depths_);
  if (qp != nullptr && qp_type != IBV_QPT_UD) {
    // The QP must be in RTS before the REP is sent, and cannot be moved back. So check first that
    // the REP will be valid.
    cm::check_private_data(params.private_data, sizeof cm::Rep::private_data);
    move_qp_to_rts({params.responder_resources,
                    std::min(params.initiator_depth, peer_depths_.initiator_depth)});
  }
  service_.lock(handle_)->accept(params, service_.now());
}

void CmEndpoint::complete_connection(rdma_cm_event& user_event) {
  user_event.status = -errno_of([this] {
    move_qp_to_rts(peer_depths_);
    service_.lock(handle_)->accept({}, service_.now());
  });
  connect_failed_ = user_event.status != 0;
  user_event.event = connect_failed_ ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
  if (connect_failed_) move_qp_to_error();
}

void CmEndpoint::establish() {
  if (qp != nullptr) refuse(EINVAL, "an id that has a QP establishes its connection itself");
  if (!responded_) refuse(EINVAL, "only an id that has had CONNECT_RESPONSE can establish");
  service_.lock(handle_)->accept({}, service_.now());
}

void CmEndpoint::reject(const void* private_data, uint8_t size) {
  service_.lock(handle_)->reject(private_bytes(private_data, size), service_.now());
}

void CmEndpoint::disconnect() {
  // The QP must have stopped sending before the peer gets the DREQ or DREP.
  if (service_.lock(handle_)->has_connection()) move_qp_to_error();
  service_.lock(handle_)->disconnect(service_.now());
}

}  // namespace uroce::lib
