#include "roce/resource/memory.h"

#include "roce/base/jump.h"

namespace uroce::roce::memory {
namespace {

// Initial-exec, because the other models may allocate on first use, in the signal handler.
[[gnu::tls_model("initial-exec")]] thread_local JumpBuffer* volatile way_out = nullptr;

}  // namespace

void expect_faults() { detail::faults_expected = true; }

void abandon_access() {
  JumpBuffer* target = way_out;
  if (target == nullptr) return;
  way_out = nullptr;
  UROCE_JUMP(*target);
}

bool detail::run_guarded(void (*access)(void*), void* argument) {
  JumpBuffer here;
  // The handler leaves the signal mask alone, so there is none to restore.
  if (UROCE_MARK(here) != 0) return false;
  way_out = &here;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  access(argument);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  way_out = nullptr;
  return true;
}

}  // namespace uroce::roce::memory
