#include "pmd/ethdev/unmap_guard.h"

#include "pmd/kernel/fault_handler.h"
#include "roce/base/jump.h"

namespace uroce::pmd {
namespace {

// Other models may allocate on first use, which a signal handler must not.
[[gnu::tls_model("initial-exec")]] thread_local JumpBuffer* volatile escape = nullptr;

bool leave_burst(ucontext_t& context) {
  if (escape == nullptr) return false;
  // The jump restores no signal mask.
  pthread_sigmask(SIG_SETMASK, &context.uc_sigmask, nullptr);
  UROCE_JUMP(*escape);
}

}  // namespace

void install_unmap_guard() { catch_faults(leave_burst); }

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
