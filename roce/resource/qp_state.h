// The QP state machine: which transitions there are, and which attributes each takes.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::roce {

/// Throws Error, naming the attributes that are missing or out of place.
void check_transition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask);

const char* name_of(ibv_qp_state state);

}  // namespace uroce::roce
