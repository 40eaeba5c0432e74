// Tells ThreadSanitizer what the data verbs order: all that a thread did before it posted comes
// before all that a thread does after it has polled a completion. It treats sockets the same way.
//
// Nothing here does anything in a program without it.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::dropin {

/// The span of a command to the connection manager, which counts as both a post and a poll.
struct AnnotatedCommand {
  AnnotatedCommand();
  AnnotatedCommand(const AnnotatedCommand&) = delete;
  AnnotatedCommand& operator=(const AnnotatedCommand&) = delete;
  ~AnnotatedCommand();
};

// These wrap the function pointers of the data verbs.
void annotate_for_race_checker(ibv_context* context);
/// `qp` may be null. Returns it.
ibv_qp_ex* annotate_for_race_checker(ibv_qp_ex* qp);

}  // namespace uroce::dropin
