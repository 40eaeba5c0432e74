// The functions of libc by which a program can end itself without running its exit handlers.
#include <unistd.h>

#include <cstdlib>

#include "lib/dropin/fatal_signals.h"
#include "lib/dropin/step_barrier.h"
#include "lib/dropin/verb.h"

using namespace uroce::dropin;

#define UROCE_ENDER(Result, name, parameters, arguments) \
  UROCE_STAND_IN(Result, name, UROCE_LIST parameters) {  \
    wait_for_poll_step();                                \
    return UROCE_PASS_ON(name, arguments);               \
  }

// clang-format off
UROCE_ENDER(void, _exit, (int status), (status))
UROCE_ENDER(void, _Exit, (int status), (status))
UROCE_ENDER(void, abort, (), ())
UROCE_ENDER(void, __assert_fail,
            (const char* condition, const char* file, unsigned line, const char* function),
            (condition, file, line, function))
UROCE_ENDER(int, raise, (int signal), (signal))
// clang-format on

UROCE_STAND_IN(int, kill, pid_t target, int signal) {
  // A target that is not positive is a group, to which this process may belong.
  if (target > 0 && target != getpid()) return UROCE_HIDDEN(kill)(target, signal);
  wait_for_poll_step();
  stop_delaying(signal);
  const int result = UROCE_HIDDEN(kill)(target, signal);
  delay_if_fatal(signal);
  return result;
}

[[gnu::constructor]] static void prepare_for_quick_exit() {
  std::at_quick_exit(wait_for_poll_step);
}
