// The handler has one entry point for each action of the program's that it has stood in front of.
// So the kernel's record of the handler says which action is behind it, and no state of ours
// changes: nothing needs a lock, and a program that saves, chains to or restores what it displaced
// gets the right action.
#include "pmd/kernel/fault_handler.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "pmd/kernel/descriptor.h"

namespace uroce::pmd {
namespace {

/// A set that only grows, and needs no lock. It cannot hold T{}.
template <class T, size_t kCapacity>
struct GrowingSet {
  /// Returns the place of `value`, or kCapacity if the set is full.
  size_t insert(T value) {
    for (size_t index = 0; index < kCapacity; ++index) {
      T found{};
      if (slots[index].compare_exchange_strong(found, value) || found == value) return index;
    }
    return kCapacity;
  }

  std::array<std::atomic<T>, kCapacity> slots{};
};

/// What the handler replaces of a struct sigaction. The kernel keeps and applies the rest.
struct ProgramAction {
  static ProgramAction of(const struct sigaction& action) {
    return {reinterpret_cast<uintptr_t>(action.sa_handler),
            (action.sa_flags & SA_SIGINFO) != 0 ? 1U : 0U,
            (action.sa_flags & SA_RESETHAND) != 0 ? 1U : 0U, 1U};
  }
  void put_into(struct sigaction& action) const {
    action.sa_handler = reinterpret_cast<sighandler_t>(uintptr_t{handler});
    action.sa_flags &= ~(SA_SIGINFO | SA_RESETHAND);
    action.sa_flags |= (takes_info != 0 ? SA_SIGINFO : 0) | (runs_once != 0 ? SA_RESETHAND : 0);
  }
  bool operator==(const ProgramAction&) const = default;

  uint64_t handler : 61;
  uint64_t takes_info : 1;
  uint64_t runs_once : 1;
  uint64_t is_set : 1;
};

constexpr size_t kMaxActions = 64;
constexpr size_t kMaxRecoveries = 4;
constinit GrowingSet<ProgramAction, kMaxActions> program_actions;
constinit GrowingSet<FaultRecovery, kMaxRecoveries> recoveries;
constinit std::atomic<CatchFaults> hosts_catch_faults = nullptr;
constinit std::atomic<void (*)() noexcept> before_fatal_fault = nullptr;

void on_signal(size_t entry, int signal, siginfo_t* info, void* context);

using Handler = void (*)(int, siginfo_t*, void*);
constexpr auto kEntryPoints = []<size_t... kEntry>(std::index_sequence<kEntry...>) {
  return std::array<Handler, kMaxActions>{[](int signal, siginfo_t* info, void* context) {
    on_signal(kEntry, signal, info, context);
  }...};
}(std::make_index_sequence<kMaxActions>{});

/// kMaxActions if the action is not the handler's.
size_t entry_of(const struct sigaction& action) {
  return std::ranges::find(kEntryPoints, action.sa_sigaction) - kEntryPoints.begin();
}

/// When the entry points have run out, the program's action goes in alone.
struct sigaction with_handler_in_front(struct sigaction action) {
  if (entry_of(action) != kMaxActions) return action;
  const size_t entry = program_actions.insert(ProgramAction::of(action));
  if (entry == kMaxActions) return action;
  action.sa_sigaction = kEntryPoints[entry];
  action.sa_flags = static_cast<int>((action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
  return action;
}

/// A fault recurs when the handler returns, so the core dump shows the faulting instruction.
void take_default_action(int signal, bool is_fault) {
  if (const auto call = before_fatal_fault.load()) call();
  const struct sigaction by_default{};
  __sigaction(signal, &by_default, nullptr);
  if (!is_fault) std::raise(signal);
}

/// What SA_RESETHAND does.
void reset_program_action(int signal) {
  struct sigaction action{};
  __sigaction(signal, nullptr, &action);
  action.sa_handler = SIG_DFL;
  change_action_behind_handler(__sigaction, signal, &action, nullptr);
}

void on_signal(size_t entry, int signal, siginfo_t* info, void* context) {
  auto& machine = *static_cast<ucontext_t*>(context);
  const bool is_fault = info->si_code > 0 && (signal != SIGBUS || info->si_code != BUS_MCEERR_AO);
  for (const FaultRecovery recover : recoveries.slots) {
    if (is_fault && recover != nullptr && recover(machine)) return;
  }

  struct sigaction action{};
  program_actions.slots[entry].load().put_into(action);
  if (action.sa_handler == SIG_IGN && !is_fault) return;
  // A handler that installed itself twice chains back to this entry point. The kernel clears
  // uc_link and never reads it, so that can mark the visit.
  auto* const visited = reinterpret_cast<ucontext_t*>(&program_actions.slots[entry]);
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
      std::exchange(machine.uc_link, visited) == visited) {
    return take_default_action(signal, is_fault);
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) reset_program_action(signal);
  // As the kernel does, whatever SA_SIGINFO says: old handlers take the context without it.
  action.sa_sigaction(signal, info, context);
}

void stand_in_front(int signal) {
  struct sigaction wanted{};
  __sigaction(signal, nullptr, &wanted);
  if (entry_of(wanted) != kMaxActions) return;
  // Another thread may set an action meanwhile, which must not be lost.
  for (sighandler_t expected = wanted.sa_handler;;) {
    const struct sigaction ours = with_handler_in_front(wanted);
    if (__sigaction(signal, &ours, &wanted) != 0) refuse_with_errno("cannot catch memory faults");
    if (wanted.sa_handler == std::exchange(expected, ours.sa_handler)) return;
  }
}

}  // namespace

void catch_faults(FaultRecovery recovery) {
  if (const CatchFaults of_host = hosts_catch_faults) return of_host(recovery);
  if (recoveries.insert(recovery) == kMaxRecoveries) refuse(ENOMEM, "too many kinds of fault");
  stand_in_front(SIGSEGV);
  stand_in_front(SIGBUS);
}

void share_fault_handler(CatchFaults of_host) { hosts_catch_faults = of_host; }

void call_before_fatal_fault(void (*call)() noexcept) noexcept { before_fatal_fault = call; }

void unblock_faults() noexcept {
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  sigaddset(&faults, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

bool handles_signal(int signal) noexcept {
  return (signal == SIGSEGV || signal == SIGBUS) && recoveries.slots[0] != nullptr;
}

int change_action_behind_handler(Sigaction system, int signal, const struct sigaction* action,
                                 struct sigaction* old) noexcept {
  struct sigaction ours{};
  if (action != nullptr) ours = with_handler_in_front(*action);
  if (system(signal, action != nullptr ? &ours : nullptr, old) != 0) return -1;
  if (old != nullptr && entry_of(*old) != kMaxActions) {
    program_actions.slots[entry_of(*old)].load().put_into(*old);
  }
  return 0;
}

}  // namespace uroce::pmd
