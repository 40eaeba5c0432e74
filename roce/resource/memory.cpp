#include "roce/resource/memory.h"

#include <csetjmp>

namespace uroce::roce::memory {
namespace {

// Initial-exec, because the other models may allocate on first use, in the signal handler.
[[gnu::tls_model("initial-exec")]] thread_local sigjmp_buf* volatile way_out = nullptr;

}  // namespace

void expect_faults() { detail::faults_expected = true; }

void abandon_access() {
  sigjmp_buf* target = way_out;
  if (target == nullptr) return;
  way_out = nullptr;
  siglongjmp(*target, 1);
}

bool detail::run_guarded(void (*access)(void*), void* argument) {
  sigjmp_buf here;
  // Saving the signal mask would be a system call; the handler leaves the mask alone instead.
  if (sigsetjmp(here, 0) != 0) return false;
  way_out = &here;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  access(argument);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  way_out = nullptr;
  return true;
}

}  // namespace uroce::roce::memory
