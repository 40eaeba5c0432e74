#include "pmd/ethdev/unmap_guard.h"

#include <csetjmp>
#include <csignal>
#include <mutex>

namespace uroce::pmd {
namespace {

// Other models may allocate on first use, which a signal handler must not.
[[gnu::tls_model("initial-exec")]] thread_local sigjmp_buf* volatile escape = nullptr;

struct sigaction displaced;

void on_segmentation_fault(int signal, siginfo_t* info, void* context) {
  const bool sent_by_a_process = info->si_code <= 0;
  if (escape != nullptr && !sent_by_a_process) siglongjmp(*escape, 1);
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
    // With the signal left unblocked, the jump needs no saved mask, and so no system call.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &displaced);
  });
}

uint16_t guarded_burst(Burst burst, uint16_t port_id, rte_mbuf** mbufs, uint16_t count,
                       uint16_t on_fault) {
  sigjmp_buf buffer;
  if (sigsetjmp(buffer, 0) != 0) {
    escape = nullptr;
    return on_fault;
  }
  escape = &buffer;
  const uint16_t done = burst(port_id, 0, mbufs, count);
  escape = nullptr;
  return done;
}

}  // namespace uroce::pmd
