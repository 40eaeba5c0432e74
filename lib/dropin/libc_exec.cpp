// The functions of libc that start a program, which may be one that cannot get the device. Those
// that replace this program also end its progress thread.
#include <alloca.h>
#include <unistd.h>

#include <cstdarg>

#include "lib/dropin/start_check.h"
#include "lib/dropin/step_barrier.h"
#include "lib/dropin/verb.h"

using namespace uroce::dropin;

UROCE_STAND_IN(int, execve, const char* program, char** words, char** variables) {
  check_start(program, Lookup::as_given, variables);
  wait_for_poll_step();
  return UROCE_HIDDEN(execve)(program, words, variables);
}

UROCE_STAND_IN(int, execvpe, const char* program, char** words, char** variables) {
  check_start(program, Lookup::in_path, variables);
  wait_for_poll_step();
  return UROCE_HIDDEN(execvpe)(program, words, variables);
}

UROCE_STAND_IN(int, fexecve, int fd, char** words, char** variables) {
  wait_for_poll_step();
  return UROCE_HIDDEN(fexecve)(fd, words, variables);
}

UROCE_STAND_IN(int, execveat, int folder, const char* program, char** words, char** variables,
               int flags) {
  wait_for_poll_step();
  return UROCE_HIDDEN(execveat)(folder, program, words, variables, flags);
}

// libc's other forms call its own execve() directly, so each needs a wrapper.

UROCE_STAND_IN(int, execv, const char* program, char** words) {
  return stand_in_execve(program, words, environ);
}

UROCE_STAND_IN(int, execvp, const char* program, char** words) {
  return stand_in_execvpe(program, words, environ);
}

namespace {

/// Calls `start` with the arguments up to a null pointer, as an array. The array is on the stack,
/// since a signal handler or a child of vfork() must not allocate.
int with_listed_words(char* first, va_list& rest, auto start) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (char* word = first; word != nullptr; word = va_arg(counted, char*)) ++count;
  va_end(counted);
  auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = first;
  for (size_t index = 1; index <= count; ++index) words[index] = va_arg(rest, char*);
  return start(words);
}

}  // namespace

#define UROCE_LISTED_EXEC(name, exec, variables)                                      \
  UROCE_STAND_IN(int, name, const char* program, char* first, ...) {                  \
    va_list rest;                                                                     \
    va_start(rest, first);                                                            \
    const auto start = [&](char** words) { return exec(program, words, variables); }; \
    const int result = with_listed_words(first, rest, start);                         \
    va_end(rest);                                                                     \
    return result;                                                                    \
  }

// NOLINTBEGIN(cert-dcl50-cpp)
UROCE_LISTED_EXEC(execl, stand_in_execve, environ)
UROCE_LISTED_EXEC(execlp, stand_in_execvpe, environ)
UROCE_LISTED_EXEC(execle, stand_in_execve, va_arg(rest, char**))
// NOLINTEND(cert-dcl50-cpp)

#define UROCE_SPAWNER(name, lookup)                                                       \
  UROCE_STAND_IN(int, name, pid_t* child, const char* program, void* actions, void* attr, \
                 char** words, char** variables) {                                        \
    check_start(program, Lookup::lookup, variables);                                      \
    return UROCE_HIDDEN(name)(child, program, actions, attr, words, variables);           \
  }

UROCE_SPAWNER(posix_spawn, as_given)
UROCE_SPAWNER(posix_spawnp, in_path)
