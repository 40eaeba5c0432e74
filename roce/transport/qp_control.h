// ibv_modify_qp and ibv_query_qp, on the engine's side.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

/// All or nothing: it throws Error before it changes anything.
void modify(Context& context, Qp& qp, const ibv_qp_attr& attr, int mask, uint32_t max_rd_atomic);

/// All but the capabilities.
ibv_qp_attr query(const Qp& qp);

}  // namespace uroce::roce
