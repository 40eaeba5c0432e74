#include "pmd/ethdev/unmap_guard.h"

#include <csignal>
#include <mutex>

#include "roce/base/jump.h"

namespace uroce::pmd {
namespace {

// Other models may allocate on first use, which a signal handler must not.
[[gnu::tls_model("initial-exec")]] thread_local JumpBuffer* volatile escape = nullptr;

struct sigaction displaced;

void on_segmentation_fault(int signal, siginfo_t* info, void* context) {
  const bool sent_by_a_process = info->si_code <= 0;
  if (escape != nullptr && !sent_by_a_process) {
    // The jump restores no mask, and a handler that chained to this one may have blocked signals.
    pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
    UROCE_JUMP(*escape);
  }
  if (displaced.sa_handler == SIG_DFL || displaced.sa_handler == SIG_IGN) {
    sigaction(signal, &displaced, nullptr);
    if (sent_by_a_process) raise(signal);
  } else if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(signal, info, context);
  } else {
    displaced.sa_handler(signal);
  }
}

}  // namespace

void install_unmap_guard() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action{};
    action.sa_sigaction = on_segmentation_fault;
    // The displaced handler may leave by a jump too, which would keep the signal blocked.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &displaced);
  });
}

uint16_t guarded_burst(Burst burst, uint16_t port_id, uint16_t queue, rte_mbuf** mbufs,
                       uint16_t count, uint16_t on_fault) {
  JumpBuffer buffer;
  if (UROCE_MARK(buffer) != 0) {
    escape = nullptr;
    return on_fault;
  }
  escape = &buffer;
  const uint16_t done = burst(port_id, queue, mbufs, count);
  escape = nullptr;
  return done;
}

}  // namespace uroce::pmd
