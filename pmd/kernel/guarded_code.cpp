// Recovery gives the thread the registers that the faulting function was called with, and resumes
// it in a function that returns false. The unwind tables say where those registers were saved.
#include "pmd/kernel/guarded_code.h"

#include <unwind.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "pmd/kernel/fault_handler.h"

// NOLINTBEGIN(*-avoid-c-arrays)
extern "C" {
// The linker defines these.
[[gnu::visibility("hidden")]] extern const char __start_uroce_guarded[];
[[gnu::visibility("hidden")]] extern const char __stop_uroce_guarded[];

[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t size);
}
// NOLINTEND(*-avoid-c-arrays)

namespace uroce::pmd {
namespace {

bool return_false() { return false; }

#if defined(__x86_64__)

auto& program_counter(mcontext_t& machine) { return machine.gregs[REG_RIP]; }
auto& stack_pointer(mcontext_t& machine) { return machine.gregs[REG_RSP]; }

void restore_call(mcontext_t& machine, _Unwind_Context* caller) {
  struct Saved {
    int dwarf_number;
    int index;
  };
  for (const auto [number, index] : {Saved{3, REG_RBX}, Saved{6, REG_RBP}, Saved{12, REG_R12},
                                     Saved{13, REG_R13}, Saved{14, REG_R14}, Saved{15, REG_R15}}) {
    machine.gregs[index] = static_cast<greg_t>(_Unwind_GetGR(caller, number));
  }
  // The return address is still where the call pushed it.
  stack_pointer(machine) = static_cast<greg_t>(_Unwind_GetCFA(caller) - sizeof(void*));
}

#elif defined(__aarch64__)

auto& program_counter(mcontext_t& machine) { return machine.pc; }
auto& stack_pointer(mcontext_t& machine) { return machine.sp; }

void restore_call(mcontext_t& machine, _Unwind_Context* caller) {
  constexpr int kDwarfV0 = 64;
  for (int x = 19; x <= 29; ++x) machine.regs[x] = _Unwind_GetGR(caller, x);
  // Linux puts this record first.
  auto* vectors = reinterpret_cast<fpsimd_context*>(machine.__reserved);
  for (int v = 8; v <= 15; ++v) vectors->vregs[v] = _Unwind_GetGR(caller, kDwarfV0 + v);
  machine.regs[30] = _Unwind_GetIP(caller);
  stack_pointer(machine) = _Unwind_GetCFA(caller);
}

#endif

/// A walk up the stack from the handler.
struct Unwinding {
  mcontext_t& machine;
  bool is_past_fault = false;
  bool is_done = false;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* argument) {
  auto& walk = *static_cast<Unwinding*>(argument);
  if (!walk.is_past_fault) {
    walk.is_past_fault = _Unwind_GetIP(frame) == uintptr_t(program_counter(walk.machine));
    return _URC_NO_REASON;
  }
  const auto abandoned = uintptr_t(stack_pointer(walk.machine));
  restore_call(walk.machine, frame);
  program_counter(walk.machine) = reinterpret_cast<intptr_t>(&return_false);
  // AddressSanitizer's red zones in the abandoned frame would outlive it.
  if (__asan_unpoison_memory_region != nullptr) {
    __asan_unpoison_memory_region(reinterpret_cast<void*>(abandoned),
                                  stack_pointer(walk.machine) - abandoned);
  }
  walk.is_done = true;
  return _URC_END_OF_STACK;
}

// The unwinder is not safe in every signal handler, but it is here: the thread was in a guarded
// function, so it holds no lock of the unwinder's or the loader's that it cannot take again.
bool fail_guarded_function(ucontext_t& context) {
  const auto* address = reinterpret_cast<const char*>(program_counter(context.uc_mcontext));
  if (address < __start_uroce_guarded || address >= __stop_uroce_guarded) return false;
  Unwinding walk{context.uc_mcontext};
  _Unwind_Backtrace(visit_frame, &walk);
  return walk.is_done;
}

/// The unwinder's first run binds symbols, which takes more room than a signal stack may have.
bool warm_up_unwinder() {
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void*) {
        _Unwind_GetIP(frame);
        _Unwind_GetCFA(frame);
        return _URC_END_OF_STACK;
      },
      nullptr);
  return true;
}

}  // namespace

void catch_guarded_faults() {
  [[maybe_unused]] static const bool is_warm = warm_up_unwinder();
  catch_faults(fail_guarded_function);
}

}  // namespace uroce::pmd
