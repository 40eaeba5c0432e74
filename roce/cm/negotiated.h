// The values that the REQ and REP negotiate, and the QP attributes that follow from them.
#pragma once

#include "roce/cm/types.h"

namespace uroce::cm {

/// From the local QP's point of view. Values that the peer has not sent yet are zero.
struct Negotiated {
  ibv_qp_type qp_type = IBV_QPT_RC;
  QpNumber local_qp{};
  QpNumber remote_qp{};
  Psn receive_psn;
  Psn send_psn;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;

  /// The attributes for modifying the QP to INIT, RTR or RTS. Throws Error for any other state.
  [[nodiscard]] QpAttributes qp_attributes(ibv_qp_state state, const Path& path) const;
};

/// The same for a QP with no peer: INIT, and for UD also RTR and RTS. Throws Error for any other
/// state.
[[nodiscard]] QpAttributes unconnected_qp_attributes(ibv_qp_type type, ibv_qp_state state);

}  // namespace uroce::cm
