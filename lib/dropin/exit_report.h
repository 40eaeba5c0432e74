// uroce-run --report: what a program's own messages leave out. The calls do nothing without that
// option, and a call that is short of memory leaves its part out.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::dropin::exit_report {

void note_refusal(const char* reason) noexcept;

/// Before the QP is destroyed or brought out of an error state.
void note_qp(ibv_qp* qp) noexcept;

/// Before the context is closed.
void note_context(ibv_context* context) noexcept;

/// Before the device closes or the process exits. `own` is the library's own context.
void note_device(ibv_context* own) noexcept;

/// Prints nothing for a process that has not used the device.
void print() noexcept;

}  // namespace uroce::dropin::exit_report
