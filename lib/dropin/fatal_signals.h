// While the device is open, a signal whose default action would end the process first waits for the
// poll step. A handler stands in for that action, and the program sees SIG_DFL in its place.
// A signal handler may call all of these.
#pragma once

#include <csignal>

namespace uroce::dropin {

/// Installs the handler for each such signal that has its default action, or removes it again.
void delay_fatal_signals(bool delays) noexcept;

/// The program has changed the signal's action, perhaps back to the default.
void delay_if_fatal(int signal) noexcept;

/// The process is about to send itself the signal. Another thread might run the handler, and the
/// sender would meanwhile go on, which it does not expect.
void stop_delaying(int signal) noexcept;

[[nodiscard]] bool stands_for_default(sighandler_t handler) noexcept;

}  // namespace uroce::dropin
