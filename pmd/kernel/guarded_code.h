// What makes the functions of roce/base/guarded.h return false when they fault.
#pragma once

namespace uroce::pmd {

/// Installs the fault handler for them. Call it again whenever the program may have replaced the
/// handler. Throws Error.
void catch_guarded_faults();

}  // namespace uroce::pmd
