// The user's side of a run: lines on standard error, and Ctrl-C.
#pragma once

#include <string_view>

namespace uroce::testpmd {

/// One line on standard error, which leaves standard output to the results.
void note(std::string_view line);

/// From now on SIGINT and SIGTERM only set interrupted().
void catch_interrupts();
[[nodiscard]] bool interrupted();

}  // namespace uroce::testpmd
