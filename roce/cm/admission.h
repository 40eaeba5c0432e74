// Whether a new request can be offered to a listener. The checks are Linux's, in its order.
#pragma once

#include "roce/cm/host.h"

namespace uroce::cm {

struct Admission {
  IdHandle listener{};
  ibv_qp_type qp_type{};
  Service service;
  Path path;
};

/// `request` is a REQ or SIDR_REQ that came over `arrival`. If it is turned away, this has counted
/// it and told its sender.
[[nodiscard]] std::optional<Admission> examine(Host& host, const Message& request,
                                               const Path& arrival, Time now);

/// Rejects a request that no id has taken, and counts it.
void turn_away(Host& host, const Message& request, const Path& arrival, RejectReason reason);

}  // namespace uroce::cm
