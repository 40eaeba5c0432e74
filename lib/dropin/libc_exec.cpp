// The functions of libc that start a program, which may be one that cannot get the device.
#include <unistd.h>

#include "lib/dropin/start_check.h"
#include "lib/dropin/verb.h"

using namespace uroce::dropin;

#define UROCE_STARTER(name, lookup, environment, parameters, arguments) \
  UROCE_STAND_IN(int, name, UROCE_LIST parameters) {                    \
    check_start(program, Lookup::lookup, environment);                  \
    return UROCE_PASS_ON(name, arguments);                              \
  }

// clang-format off
UROCE_STARTER(execv, as_given, environ, (const char* program, char** words), (program, words))
UROCE_STARTER(execvp, in_path, environ, (const char* program, char** words), (program, words))
UROCE_STARTER(execve, as_given, variables, (const char* program, char** words, char** variables),
              (program, words, variables))
UROCE_STARTER(execvpe, in_path, variables, (const char* program, char** words, char** variables),
              (program, words, variables))
UROCE_STARTER(posix_spawn, as_given, variables,
              (pid_t* child, const char* program, void* actions, void* attr, char** words,
               char** variables),
              (child, program, actions, attr, words, variables))
UROCE_STARTER(posix_spawnp, in_path, variables,
              (pid_t* child, const char* program, void* actions, void* attr, char** words,
               char** variables),
              (child, program, actions, attr, words, variables))
// clang-format on
