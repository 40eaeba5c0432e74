#include "lib/dropin/fatal_signals.h"

#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "lib/dropin/step_barrier.h"
#include "pmd/kernel/fault_handler.h"

namespace uroce::dropin {
namespace {

constinit std::atomic<bool> delays_fatal_signals = false;

/// SIGSEGV and SIGBUS are the fault handler's.
bool needs_delay(int signal) {
  constexpr std::array kSignals = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,    SIGTRAP, SIGABRT,  SIGFPE,
                                   SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM,   SIGTERM, SIGXCPU,  SIGXFSZ,
                                   SIGPROF, SIGIO,   SIGPWR,  SIGVTALRM, SIGSYS,  SIGSTKFLT};
  return std::ranges::count(kSignals, signal) != 0 || (signal >= SIGRTMIN && signal <= SIGRTMAX);
}

// The signal is blocked until the handler returns, so a core dump shows where it first came.
void end_after_poll_step(int signal, siginfo_t* /*info*/, void* context) {
  wait_for_poll_step();
  stop_delaying(signal);
  pthread_kill(pthread_self(), signal);
  // After sigsuspend() or ppoll(), the return would otherwise restore a mask that blocks it.
  sigdelset(&static_cast<ucontext_t*>(context)->uc_sigmask, signal);
}

/// As `sa_handler` holds it.
sighandler_t delaying_handler() { return std::bit_cast<sighandler_t>(&end_after_poll_step); }

void replace_handler(int signal, sighandler_t from, sighandler_t to) {
  struct sigaction found{};
  if (!needs_delay(signal) || __sigaction(signal, nullptr, &found) != 0) return;
  if (found.sa_handler != from) return;
  struct sigaction wanted{};
  wanted.sa_handler = to;
  // Go's runtime needs SA_ONSTACK on every handler.
  wanted.sa_flags = to == SIG_DFL ? 0 : SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  __sigaction(signal, &wanted, &found);
  // Another thread has set an action meanwhile.
  if (found.sa_handler != from) __sigaction(signal, &found, nullptr);
}

}  // namespace

void delay_fatal_signals(bool delays) noexcept {
  delays_fatal_signals = delays;
  for (int signal = 1; signal < NSIG; ++signal) (delays ? delay_if_fatal : stop_delaying)(signal);
}

void delay_if_fatal(int signal) noexcept {
  // The first process of a PID namespace ignores the signals that it has no handler for.
  if (delays_fatal_signals && getpid() != 1) replace_handler(signal, SIG_DFL, delaying_handler());
}

void stop_delaying(int signal) noexcept { replace_handler(signal, delaying_handler(), SIG_DFL); }

bool stands_for_default(sighandler_t handler) noexcept { return handler == delaying_handler(); }

}  // namespace uroce::dropin
