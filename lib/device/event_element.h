// Which member of an asynchronous event's `element` its type makes valid.
#pragma once

#include <infiniband/verbs.h>

#include <type_traits>

namespace uroce::lib {

/// Calls `visit` with the event's CQ, SRQ or QP. For any other event the result is zero.
template <class Visit>
std::invoke_result_t<Visit, ibv_qp*> visit_element(const ibv_async_event& event, Visit visit) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return visit(event.element.cq);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return visit(event.element.srq);
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return visit(event.element.qp);
    default:
      return {};
  }
}

}  // namespace uroce::lib
