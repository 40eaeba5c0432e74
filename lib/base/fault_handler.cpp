#include "lib/base/fault_handler.h"

#include <csignal>
#include <mutex>

#include "pmd/kernel/descriptor.h"
#include "roce/resource/memory.h"

namespace uroce::lib {
namespace {

constinit std::mutex installing;

/// A child of fork() must not find the lock held by a thread that is gone.
[[gnu::constructor]] void hold_lock_across_forks() {
  const auto unlock = [] { installing.unlock(); };
  pthread_atfork([] { installing.lock(); }, unlock, unlock);
}

struct sigaction earlier_segv;
struct sigaction earlier_bus;

struct sigaction& earlier_action(int signal) {
  return signal == SIGSEGV ? earlier_segv : earlier_bus;
}

void on_fault(int signal, siginfo_t* info, void* machine) {
  const bool is_fault = info->si_code > 0;
  if (is_fault) roce::memory::abandon_access();

  // The earlier handler may chain back to us. The kernel leaves si_errno 0, so it can mark that.
  constexpr int kPassedOn = 0x75726F;
  const struct sigaction& earlier = earlier_action(signal);
  const bool is_handler = earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN;
  if (is_handler && std::exchange(info->si_errno, kPassedOn) != kPassedOn) {
    if ((earlier.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
    if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, machine);
    return earlier.sa_handler(signal);
  }
  if (!is_fault && earlier.sa_handler == SIG_IGN) return;
  // A fault comes again by itself, and leaves its true place in the core dump.
  std::signal(signal, SIG_DFL);
  if (!is_fault) std::raise(signal);
}

}  // namespace

void catch_memory_faults() {
  const std::lock_guard guard(installing);
  for (const int signal : {SIGSEGV, SIGBUS}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_sigaction == on_fault) continue;
    earlier_action(signal) = std::exchange(action, {});
    action.sa_sigaction = on_fault;
    // NODEFER, as the handler leaves by a jump that does not restore the signal mask.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    if (sigaction(signal, &action, nullptr) != 0) refuse_with_errno("cannot catch memory faults");
  }
  roce::memory::expect_faults();
}

}  // namespace uroce::lib
