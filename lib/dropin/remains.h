// What stays of a context that is closed while it has objects.
//
// Linux destroys them too, but libibverbs never frees their structs, and so a program may still
// pass them to a destroy verb. A garbage collector, such as that of pyverbs, does.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::dropin {

/// Destroys the context and its objects. If there are any, their memory and its own stay.
void close_leaving_remains(ibv_context* context) noexcept;

inline bool is_closed(const ibv_context* context) { return context->cmd_fd < 0; }

}  // namespace uroce::dropin
