// The one handler of SIGSEGV and SIGBUS. It stands in front of the program's own action, which
// still gets every signal that is not a fault of ours, with the mask, stack and flags that it
// chose.
#pragma once

#include <ucontext.h>

#include <csignal>

/// The C library's sigaction(), by a name that neither uroce-run nor a sanitizer interposes.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* old);

namespace uroce::pmd {

/// Runs in the handler, for each fault. If the fault is its own, it either jumps out, or changes
/// `context` so that the thread can go on and returns true.
using FaultRecovery = bool (*)(ucontext_t& context);

using CatchFaults = void (*)(FaultRecovery recovery);

/// Adds `recovery`, unless it is known, and puts the handler in front of whatever action the two
/// signals have now. Throws Error.
void catch_faults(FaultRecovery recovery);

/// Makes catch_faults() call another library's, so that a module shares its host's handler.
void share_fault_handler(CatchFaults of_host);

/// Makes the handler call `call` when one of the two signals is about to end the process.
void call_before_fatal_fault(void (*call)() noexcept) noexcept;

/// Unblocks the two signals in this thread, since Linux kills a process whose fault is blocked.
void unblock_faults() noexcept;

/// Whoever sees this thread block either signal clears it.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool has_unblocked_faults = false;

/// As unblock_faults(), unless it has been done. It is cheap enough for each poll step.
inline void unblock_faults_once() noexcept {
  if (has_unblocked_faults) return;
  has_unblocked_faults = true;
  unblock_faults();
}

/// Whether the handler has been installed, and `signal` is one of its two.
[[nodiscard]] bool handles_signal(int signal) noexcept;

using Sigaction = int (*)(int signal, const struct sigaction* action, struct sigaction* old);

/// sigaction() for such a signal, carried out through `system`, that leaves the handler in front
/// and out of sight. Safe in a signal handler, and in a child of vfork().
int change_action_behind_handler(Sigaction system, int signal, const struct sigaction* action,
                                 struct sigaction* old) noexcept;

}  // namespace uroce::pmd
