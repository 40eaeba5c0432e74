// What the two ends of a connection have settled, and the QP attributes that follow from it.
#pragma once

#include "roce/cm/types.h"

namespace uroce::cm {

/// Seen from our end. What the peer has yet to say is zero.
struct Agreement {
  ibv_qp_type qp_type = IBV_QPT_RC;
  QpNumber local_qp{};
  QpNumber remote_qp{};
  Psn receive_psn;
  Psn send_psn;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;

  /// The move to INIT, RTR or RTS. Throws Error for any other state.
  [[nodiscard]] QpAttributes qp_attributes(ibv_qp_state state, const Path& path) const;
};

/// The move of a QP that has no peer: to INIT, and for UD also to RTR and RTS. Throws Error for any
/// other state.
[[nodiscard]] QpAttributes unconnected_qp_attributes(ibv_qp_type type, ibv_qp_state state);

}  // namespace uroce::cm
