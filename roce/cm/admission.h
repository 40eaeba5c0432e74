// Decides whether a new REQ or SIDR_REQ is offered to a listener. The checks are Linux's, in the
// same order.
#pragma once

#include "roce/cm/host.h"

namespace uroce::cm {

struct Admission {
  IdHandle listener{};
  ibv_qp_type qp_type{};
  Service service;
  Path path;
};

/// `request` is a REQ or SIDR_REQ that came over the path `arrival`. If the result is empty, the
/// request has been rejected and counted.
[[nodiscard]] std::optional<Admission> check_request(Host& host, const Message& request,
                                                     const Path& arrival, Time now);

/// Sends the REJ or SIDR_REP for a request that has no id yet, and counts the rejection.
void reject_request(Host& host, const Message& request, const Path& arrival, RejectReason reason);

}  // namespace uroce::cm
