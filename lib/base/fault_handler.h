// Turns a page fault in registered memory into a failed access.
#pragma once

namespace uroce::lib {

/// Installs a SIGSEGV and SIGBUS handler, unless it is in place. Any other fault goes on to the
/// handler that was there before. Call it again whenever another library may have replaced it.
void catch_memory_faults();

}  // namespace uroce::lib
