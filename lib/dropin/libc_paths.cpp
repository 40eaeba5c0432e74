// The functions of libc that look at a path, with the device's paths turned to our own files.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdarg>
#include <cstdio>

#include "lib/dropin/cm_files.h"
#include "lib/dropin/redirect.h"
#include "lib/dropin/verb.h"

using namespace uroce::dropin;

namespace {

mode_t mode_of(int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return creates ? va_arg(rest, mode_t) : 0;
}

template <class Open>
int open_redirected(int at, const char* path, int flags, Open open) {
  if (is_cm_path(path)) return open_cm_file(flags);
  return open(Redirect(path, Use::read, at).path());
}

template <class Resolve>
char* resolve_redirected(const char* path, Resolve resolve) {
  const Redirect redirect(path, Use::look);
  char* result = resolve(redirect.path());
  if (result != nullptr && redirect.is_ours()) undo_redirect(result);
  return result;
}

}  // namespace

/// `arguments` name the redirected path as `to`. A relative path starts at the folder `from`.
#define UROCE_REDIRECT_AT(from, use, Result, name, parameters, arguments) \
  UROCE_STAND_IN(Result, name, UROCE_LIST parameters) {                   \
    const Redirect redirect(path, Use::use, from);                        \
    const char* to = redirect.path();                                     \
    return UROCE_PASS_ON(name, arguments);                                \
  }

#define UROCE_REDIRECT(...) UROCE_REDIRECT_AT(AT_FDCWD, __VA_ARGS__)

/// The variants that _FORTIFY_SOURCE calls when there is no mode.
#define UROCE_CHECKED_OPEN(from, name, parameters, arguments)                        \
  UROCE_STAND_IN(int, name, UROCE_LIST parameters) {                                 \
    return open_redirected(from, path, flags,                                        \
                           [&](auto to) { return UROCE_PASS_ON(name, arguments); }); \
  }

#define UROCE_OPEN(from, name, parameters, arguments)                                \
  UROCE_STAND_IN(int, name, UROCE_LIST parameters, ...) {                            \
    va_list rest;                                                                    \
    va_start(rest, flags);                                                           \
    const mode_t mode = mode_of(flags, rest);                                        \
    va_end(rest);                                                                    \
    return open_redirected(from, path, flags,                                        \
                           [&](auto to) { return UROCE_PASS_ON(name, arguments); }); \
  }

// NOLINTBEGIN(cert-dcl50-cpp): open() is variadic.
// clang-format off
UROCE_OPEN(AT_FDCWD, open, (const char* path, int flags), (to, flags, mode))
UROCE_OPEN(AT_FDCWD, open64, (const char* path, int flags), (to, flags, mode))
UROCE_OPEN(at, openat, (int at, const char* path, int flags), (at, to, flags, mode))
UROCE_OPEN(at, openat64, (int at, const char* path, int flags), (at, to, flags, mode))
// NOLINTEND(cert-dcl50-cpp)
UROCE_CHECKED_OPEN(AT_FDCWD, __open_2, (const char* path, int flags), (to, flags))
UROCE_CHECKED_OPEN(AT_FDCWD, __open64_2, (const char* path, int flags), (to, flags))
UROCE_CHECKED_OPEN(at, __openat_2, (int at, const char* path, int flags), (at, to, flags))
UROCE_CHECKED_OPEN(at, __openat64_2, (int at, const char* path, int flags), (at, to, flags))

UROCE_REDIRECT(read, FILE*, fopen, (const char* path, const char* mode), (to, mode))
UROCE_REDIRECT(read, FILE*, fopen64, (const char* path, const char* mode), (to, mode))
UROCE_REDIRECT(read, DIR*, opendir, (const char* path), (to))
UROCE_REDIRECT(read, int, scandir, (const char* path, void* list, void* filter, void* order),
               (to, list, filter, order))
UROCE_REDIRECT(read, int, scandir64, (const char* path, void* list, void* filter, void* order),
               (to, list, filter, order))
UROCE_REDIRECT(read, int, chdir, (const char* path), (to))
UROCE_REDIRECT_AT(at, read, int, scandirat,
                  (int at, const char* path, void* list, void* filter, void* order),
                  (at, to, list, filter, order))

UROCE_REDIRECT(look, int, stat, (const char* path, void* result), (to, result))
UROCE_REDIRECT(look, int, stat64, (const char* path, void* result), (to, result))
UROCE_REDIRECT(look, int, lstat, (const char* path, void* result), (to, result))
UROCE_REDIRECT(look, int, lstat64, (const char* path, void* result), (to, result))
UROCE_REDIRECT_AT(at, look, int, fstatat, (int at, const char* path, void* result, int flags),
                  (at, to, result, flags))
UROCE_REDIRECT_AT(at, look, int, fstatat64, (int at, const char* path, void* result, int flags),
                  (at, to, result, flags))
UROCE_REDIRECT_AT(at, look, int, statx,
                  (int at, const char* path, int flags, unsigned mask, void* result),
                  (at, to, flags, mask, result))
UROCE_REDIRECT(look, int, access, (const char* path, int mode), (to, mode))
UROCE_REDIRECT(look, int, eaccess, (const char* path, int mode), (to, mode))
UROCE_REDIRECT(look, int, euidaccess, (const char* path, int mode), (to, mode))
UROCE_REDIRECT_AT(at, look, int, faccessat, (int at, const char* path, int mode, int flags),
                  (at, to, mode, flags))
UROCE_REDIRECT(look, ssize_t, readlink, (const char* path, char* result, size_t size),
               (to, result, size))
UROCE_REDIRECT_AT(at, look, ssize_t, readlinkat,
                  (int at, const char* path, char* result, size_t size), (at, to, result, size))
UROCE_REDIRECT(look, ssize_t, __readlink_chk,
               (const char* path, char* result, size_t size, size_t room), (to, result, size, room))
UROCE_REDIRECT(look, ssize_t, getxattr,
               (const char* path, const char* name, void* value, size_t size),
               (to, name, value, size))
UROCE_REDIRECT(look, ssize_t, lgetxattr,
               (const char* path, const char* name, void* value, size_t size),
               (to, name, value, size))
UROCE_REDIRECT(look, ssize_t, listxattr, (const char* path, char* list, size_t size),
               (to, list, size))
UROCE_REDIRECT(look, ssize_t, llistxattr, (const char* path, char* list, size_t size),
               (to, list, size))
// clang-format on

UROCE_STAND_IN(char*, realpath, const char* path, char* result) {
  return resolve_redirected(path, [&](auto to) { return UROCE_HIDDEN(realpath)(to, result); });
}
UROCE_STAND_IN(char*, __realpath_chk, const char* path, char* result, size_t size) {
  return resolve_redirected(
      path, [&](auto to) { return UROCE_HIDDEN(__realpath_chk)(to, result, size); });
}
UROCE_STAND_IN(char*, canonicalize_file_name, const char* path) {
  return stand_in_realpath(path, nullptr);
}

// Programs built for glibc before 2.33 call these. A 64-bit system has one version of the struct.
UROCE_STAND_IN(int, __xstat, int /*version*/, const char* path, void* result) {
  return stand_in_stat(path, result);
}
UROCE_STAND_IN(int, __xstat64, int /*version*/, const char* path, void* result) {
  return stand_in_stat64(path, result);
}
UROCE_STAND_IN(int, __fxstatat, int /*version*/, int at, const char* path, void* result,
               int flags) {
  return stand_in_fstatat(at, path, result, flags);
}
UROCE_STAND_IN(int, __fxstatat64, int /*version*/, int at, const char* path, void* result,
               int flags) {
  return stand_in_fstatat64(at, path, result, flags);
}
UROCE_STAND_IN(int, __lxstat, int /*version*/, const char* path, void* result) {
  return stand_in_lstat(path, result);
}
UROCE_STAND_IN(int, __lxstat64, int /*version*/, const char* path, void* result) {
  return stand_in_lstat64(path, result);
}
