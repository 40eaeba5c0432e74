#include "lib/cm/event.h"

#include <utility>

namespace uroce::lib {
namespace {

constexpr rdma_cm_event_type public_type(cm::EventType type) {
  return static_cast<rdma_cm_event_type>(type);
}

static_assert(public_type(cm::EventType::connect_response) == RDMA_CM_EVENT_CONNECT_RESPONSE &&
              public_type(cm::EventType::disconnected) == RDMA_CM_EVENT_DISCONNECTED &&
              public_type(cm::EventType::timewait_exit) == RDMA_CM_EVENT_TIMEWAIT_EXIT);

}  // namespace

CmEvent::CmEvent(const cm::Event& cm_event, std::shared_ptr<CmEndpoint> endpoint,
                 std::shared_ptr<CmEndpoint> listener)
    : rdma_cm_event{endpoint.get(), listener.get(), public_type(cm_event.type), cm_event.status},
      endpoint_(std::move(endpoint)),
      listener_(std::move(listener)),
      private_data_(cm_event.params.private_data) {
  const cm::ConnParams& params = cm_event.params;
  const void* data = private_data_.empty() ? nullptr : private_data_.data();
  const auto size = static_cast<uint8_t>(private_data_.size());
  if (id->qp_type == IBV_QPT_UD) {
    param.ud = {.private_data = data,
                .private_data_len = size,
                .ah_attr = cm_event.path ? cm_event.path->address_vector() : ibv_ah_attr{},
                .qp_num = value_of(params.qp),
                .qkey = params.qkey};
  } else {
    param.conn = {.private_data = data,
                  .private_data_len = size,
                  .responder_resources = params.responder_resources,
                  .initiator_depth = params.initiator_depth,
                  .flow_control = static_cast<uint8_t>(params.flow_control),
                  .retry_count = params.retry_count,
                  .rnr_retry_count = params.rnr_retry_count,
                  .srq = static_cast<uint8_t>(params.srq),
                  .qp_num = value_of(params.qp)};
  }
}

}  // namespace uroce::lib
