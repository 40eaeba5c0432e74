// The functions of libc that set a signal's action or mask. Once the fault handler is installed, an
// action for SIGSEGV or SIGBUS goes behind it. libc's functions call its own sigaction() directly,
// so each needs a wrapper.
#include <cerrno>
#include <csignal>

#include "lib/dropin/fatal_signals.h"
#include "lib/dropin/interpose.h"
#include "pmd/kernel/fault_handler.h"

using uroce::pmd::handles_signal;

UROCE_STAND_IN(int, sigaction, int signal, const struct sigaction* action, struct sigaction* old) {
  if (handles_signal(signal)) {
    return uroce::pmd::change_action_behind_handler(UROCE_HIDDEN(sigaction), signal, action, old);
  }
  if (UROCE_HIDDEN(sigaction)(signal, action, old) != 0) return -1;
  if (old != nullptr && uroce::dropin::stands_for_default(old->sa_handler)) *old = {};
  if (action != nullptr) uroce::dropin::delay_if_fatal(signal);
  return 0;
}

namespace uroce::dropin {
namespace {

constexpr int kBsdFlags = SA_RESTART;
constexpr int kSystemVFlags = static_cast<int>(SA_RESETHAND | SA_NODEFER);

sighandler_t exchange_handler(int signal, sighandler_t handler, int flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  return stand_in_sigaction(signal, &action, &action) == 0 ? action.sa_handler : SIG_ERR;
}

/// libc has changed the signal's handler. Returns the old one as the program knows it.
sighandler_t after_change(int signal, sighandler_t old) {
  delay_if_fatal(signal);
  return stands_for_default(old) ? SIG_DFL : old;
}

/// libc refuses SIG_ERR.
bool goes_behind_ours(int signal, sighandler_t handler) {
  return handles_signal(signal) && handler != SIG_ERR;
}

/// Makes the thread's next verb unblock the two signals again.
void note_new_mask(int how, const sigset_t* mask) {
  if (how == SIG_UNBLOCK || mask == nullptr) return;
  if (sigismember(mask, SIGSEGV) == 1 || sigismember(mask, SIGBUS) == 1) {
    pmd::has_unblocked_faults = false;
  }
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

#define UROCE_SIGNAL_FUNCTION(name, flags)                                  \
  UROCE_STAND_IN(sighandler_t, name, int signal, sighandler_t handler) {    \
    return goes_behind_ours(signal, handler)                                \
               ? exchange_handler(signal, handler, flags)                   \
               : after_change(signal, UROCE_HIDDEN(name)(signal, handler)); \
  }

UROCE_SIGNAL_FUNCTION(signal, kBsdFlags)
UROCE_SIGNAL_FUNCTION(bsd_signal, kBsdFlags)
UROCE_SIGNAL_FUNCTION(ssignal, kBsdFlags)
UROCE_SIGNAL_FUNCTION(sysv_signal, kSystemVFlags)
// What signal() becomes in strict ISO C.
UROCE_SIGNAL_FUNCTION(__sysv_signal, kSystemVFlags)

UROCE_STAND_IN(int, sigignore, int signal) {
  if (!handles_signal(signal)) return UROCE_HIDDEN(sigignore)(signal);
  return exchange_handler(signal, SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

UROCE_STAND_IN(sighandler_t, sigset, int signal, sighandler_t handler) {
  if (!goes_behind_ours(signal, handler))
    return after_change(signal, UROCE_HIDDEN(sigset)(signal, handler));
  struct sigaction old{};
  stand_in_sigaction(signal, nullptr, &old);
  if (handler != SIG_HOLD) old.sa_handler = exchange_handler(signal, handler, 0);
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, signal);
  sigset_t old_mask;
  pthread_sigmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &mask, &old_mask);
  return sigismember(&old_mask, signal) == 1 ? SIG_HOLD : old.sa_handler;
}

UROCE_STAND_IN(int, sigprocmask, int how, const sigset_t* mask, sigset_t* old) {
  note_new_mask(how, mask);
  return UROCE_HIDDEN(sigprocmask)(how, mask, old);
}

UROCE_STAND_IN(int, pthread_sigmask, int how, const sigset_t* mask, sigset_t* old) {
  note_new_mask(how, mask);
  return UROCE_HIDDEN(pthread_sigmask)(how, mask, old);
}
