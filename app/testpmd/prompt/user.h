// The user's side of the prompt: signals, and standard output.
#pragma once

#include <string_view>

namespace uroce::testpmd::prompt {

/// From now on SIGINT ends the running command, and SIGTERM and SIGHUP the session.
void catch_signals();
/// Whether one has come since the last call. One that ends the session stays.
bool take_signal();
bool told_to_end();

/// To standard output.
void print(std::string_view lines);

}  // namespace uroce::testpmd::prompt
