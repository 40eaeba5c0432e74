// The functions of libc that use or close a descriptor, which may be one of the CM device's or one
// of the library's own. For any other they stay safe in a signal handler, and in a child of
// vfork().
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdarg>

#include "lib/dropin/cm_files.h"
#include "lib/dropin/interpose.h"
#include "lib/dropin/own_descriptors.h"
#include "lib/dropin/step_barrier.h"

using namespace uroce::dropin;

UROCE_STAND_IN(ssize_t, write, int fd, const void* bytes, size_t size) {
  if (is_cm_file(fd)) return write_cm_file(fd, {static_cast<const uint8_t*>(bytes), size});
  return UROCE_HIDDEN(write)(fd, bytes, size);
}

UROCE_STAND_IN(int, fstat, int fd, struct stat* result) {
  return is_cm_file(fd) ? stat_cm_file(*result) : UROCE_HIDDEN(fstat)(fd, result);
}
UROCE_STAND_IN(int, fstat64, int fd, struct stat* result) {
  return is_cm_file(fd) ? stat_cm_file(*result) : UROCE_HIDDEN(fstat64)(fd, result);
}
UROCE_STAND_IN(int, __fxstat, int /*version*/, int fd, struct stat* result) {
  return stand_in_fstat(fd, result);
}
UROCE_STAND_IN(int, __fxstat64, int /*version*/, int fd, struct stat* result) {
  return stand_in_fstat64(fd, result);
}

namespace {

/// `close_run` closes the descriptors from one number to another, as close_range() does.
int close_programs_range(unsigned first, unsigned last, auto close_run) {
  forget_cm_files(first, last);
  while (const std::optional<unsigned> own = first_own_descriptor(first, last)) {
    if (*own > first && close_run(first, *own - 1) != 0) return -1;
    if (*own == last) return 0;
    first = *own + 1;
  }
  return close_run(first, last);
}

/// `duplicate` puts `from` under the number `to`.
int replace_descriptor(int from, int to, auto duplicate) {
  if (from == to) return duplicate();
  const int result = is_own_descriptor(to) ? vacate_descriptor(to, duplicate) : duplicate();
  if (result >= 0) forget_cm_files(to, to);
  return note_duplicate(from, result);
}

}  // namespace

UROCE_STAND_IN(int, close, int fd) {
  if (!may_close_descriptor(fd, __builtin_return_address(0))) return 0;
  forget_cm_files(fd, fd);
  return UROCE_HIDDEN(close)(fd);
}

UROCE_STAND_IN(int, close_range, unsigned first, unsigned last, int flags) {
  const auto close_run = [flags](unsigned from, unsigned to) {
    return UROCE_HIDDEN(close_range)(from, to, flags);
  };
  if ((flags & CLOSE_RANGE_CLOEXEC) != 0) return close_run(first, last);
  return close_programs_range(first, last, close_run);
}

// Unlike close_range(), this must work on every kernel.
UROCE_STAND_IN(void, closefrom, int first) {
  close_programs_range(std::max(first, 0), UINT_MAX, [](unsigned from, unsigned to) {
    if (to == UINT_MAX) {
      UROCE_HIDDEN(closefrom)(static_cast<int>(from));
    } else {
      for (; from <= to; ++from) UROCE_HIDDEN(close)(static_cast<int>(from));
    }
    return 0;
  });
}

UROCE_STAND_IN(int, dup, int fd) { return note_duplicate(fd, UROCE_HIDDEN(dup)(fd)); }

// Like libc's, this passes on one argument whether or not it was given one. On a 64-bit system
// fcntl64 is the same function. NOLINTNEXTLINE(cert-dcl50-cpp)
UROCE_STAND_IN(int, fcntl, int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const int result = UROCE_HIDDEN(fcntl)(fd, command, argument);
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_duplicate(fd, result) : result;
}
extern "C" [[gnu::visibility("default"), gnu::alias("fcntl")]] int stand_in_fcntl64(
    int, int, ...) asm("fcntl64");

UROCE_STAND_IN(int, dup2, int from, int to) {
  return replace_descriptor(from, to, [=] { return UROCE_HIDDEN(dup2)(from, to); });
}

UROCE_STAND_IN(int, dup3, int from, int to, int flags) {
  return replace_descriptor(from, to, [=] { return UROCE_HIDDEN(dup3)(from, to, flags); });
}

// Programs call close_range() this way, as it is new in libc. Like libc's, this passes on six
// arguments however many it was given. NOLINTNEXTLINE(cert-dcl50-cpp)
UROCE_STAND_IN(long, syscall, long number, ...) {
  std::array<long, 6> arguments{};
  va_list rest;
  va_start(rest, number);
  for (long& argument : arguments) argument = va_arg(rest, long);
  va_end(rest);
  const auto as_int = [&](size_t index) { return static_cast<int>(arguments[index]); };
  if (number == SYS_exit_group || number == SYS_execve || number == SYS_execveat) {
    wait_for_poll_step();
  }
  switch (number) {
    case SYS_close:
      return stand_in_close(as_int(0));
    case SYS_close_range:
      return stand_in_close_range(as_int(0), as_int(1), as_int(2));
#ifdef SYS_dup2
    case SYS_dup2:
      return stand_in_dup2(as_int(0), as_int(1));
#endif
    case SYS_dup3:
      return stand_in_dup3(as_int(0), as_int(1), as_int(2));
    default:
      return UROCE_HIDDEN(syscall)(number, arguments[0], arguments[1], arguments[2], arguments[3],
                                   arguments[4], arguments[5]);
  }
}
