// The user's side of the program: its two output streams, and signals.
#pragma once

#include <string_view>

namespace uroce::testpmd {

/// Writes to standard output, at once.
void print(std::string_view lines);
/// Writes one line to standard error, which leaves standard output to the results.
void note(std::string_view line);

/// From now on SIGINT, SIGTERM and, if asked, SIGHUP only set the flags below.
void catch_signals(bool hangup_too);
/// Whether any of those signals has come.
[[nodiscard]] bool interrupted();
/// The same, but each SIGINT counts only once.
bool take_signal();
/// Whether SIGTERM or SIGHUP has come.
[[nodiscard]] bool told_to_end();

}  // namespace uroce::testpmd
