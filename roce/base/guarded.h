// Functions that return false, where any other would crash, if they touch memory that is gone.
//
// They lie in one section, as the entries of Linux's exception table do, so they cost nothing until
// they fault. The fault handler then finds the program counter in that section, and unwinds one
// frame (pmd/kernel/guarded_code.h).
#pragma once

/// Marks a function that returns bool. It must make the access itself, not through a call, must own
/// nothing with a destructor, and must report success by `return completed()`. GCC 12 ignores the
/// section of a template.
#define UROCE_GUARDED [[gnu::section("uroce_guarded"), gnu::noinline]]

/// Marks a part of a guarded function.
#define UROCE_INLINE [[gnu::always_inline]] inline

namespace uroce {

/// True, hidden from the compiler, which would otherwise drop the caller's test of the result.
UROCE_INLINE bool completed() {
  bool result = true;
  asm("" : "+r"(result));
  return result;
}

}  // namespace uroce
