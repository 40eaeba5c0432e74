// The functions of libc that use or close a descriptor, which may be one of the CM device's.
// For any other they stay safe in a signal handler, and in a child of vfork().
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "lib/dropin/cm_files.h"
#include "lib/dropin/interpose.h"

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

UROCE_STAND_IN(int, close, int fd) {
  forget_cm_files(fd, fd);
  return UROCE_HIDDEN(close)(fd);
}

UROCE_STAND_IN(int, close_range, unsigned first, unsigned last, int flags) {
  if ((flags & CLOSE_RANGE_CLOEXEC) == 0) forget_cm_files(first, last);
  return UROCE_HIDDEN(close_range)(first, last, flags);
}

UROCE_STAND_IN(void, closefrom, int first) {
  forget_cm_files(std::max(first, 0), UINT_MAX);
  UROCE_HIDDEN(closefrom)(first);
}

UROCE_STAND_IN(int, dup2, int from, int to) {
  const int result = UROCE_HIDDEN(dup2)(from, to);
  if (result >= 0 && from != to) forget_cm_files(to, to);
  return result;
}

UROCE_STAND_IN(int, dup3, int from, int to, int flags) {
  const int result = UROCE_HIDDEN(dup3)(from, to, flags);
  if (result >= 0) forget_cm_files(to, to);
  return result;
}
