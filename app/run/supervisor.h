// Staying behind as the program's parent, for a check that must follow its end.
#pragma once

#include <optional>

namespace uroce::app {

/// Forks, and returns nothing in the child. The parent passes signals on to the child, and returns
/// its wait status once it has ended. Throws Error.
std::optional<int> fork_and_supervise();

/// Returns the exit status that a wait status holds, or dies by the signal that it holds.
int end_likewise(int wait_status);

}  // namespace uroce::app
