// Tells ThreadSanitizer what the data verbs order: all that a thread did before it posted comes
// before all that a thread does after it has polled a completion. It treats sockets the same way.
//
// These calls wrap the verbs' function pointers, and do nothing in a program without it.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::dropin {

void annotate_for_race_checker(ibv_context* context);
/// `qp` may be null. Returns it.
ibv_qp_ex* annotate_for_race_checker(ibv_qp_ex* qp);

}  // namespace uroce::dropin
