// The functions of libc that list or search folders. glob() and nftw() do not call the exported
// opendir() or stat(), so redirecting those is not enough.
#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "lib/dropin/interpose.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/redirect.h"
#include "lib/dropin/sysfs_layout.h"

namespace uroce::dropin {
namespace {

/// The entries that the device adds at the end of a listing of /sys/class, /dev and the like.
class AddedEntries {
 public:
  /// The stream is being read from its start again, or is a new one at the same address.
  void forget(DIR* stream) {
    if (stream_ == stream) stream_ = nullptr;
  }

  /// For a stream that has reached its end. Null if there is no more.
  dirent* next(DIR* stream) {
    struct stat folder{};
    // The folders of sysfs and tmpfs have no blocks, which rules out most others with one call.
    if (fstat(dirfd(stream), &folder) != 0 || folder.st_blocks != 0) return nullptr;
    for (size_t i = stream_ == stream ? next_ : 0; i < kAddedFolders.size(); ++i) {
      if (!is_missing_from(folder, kAddedFolders[i])) continue;
      stream_ = stream;
      next_ = i + 1;
      entry_ = {.d_ino = ~ino_t{i}, .d_reclen = sizeof entry_, .d_type = DT_DIR};
      const std::string_view name = kAddedFolders[i].substr(kAddedFolders[i].rfind('/') + 1);
      name.copy(entry_.d_name, name.size());
      return &entry_;
    }
    return nullptr;
  }

 private:
  /// The wrapped stat() would find our own folder.
  static bool real_stat(std::string_view path, struct stat& result) {
    std::array<char, 64> terminated{};
    path.copy(terminated.data(), terminated.size() - 1);
    return syscall(SYS_newfstatat, AT_FDCWD, terminated.data(), &result, 0) == 0;
  }

  static bool is_missing_from(const struct stat& folder, std::string_view added) {
    struct stat found{};
    return real_stat(added.substr(0, added.rfind('/')), found) && found.st_dev == folder.st_dev &&
           found.st_ino == folder.st_ino && !real_stat(added, found);
  }

  DIR* stream_ = nullptr;
  size_t next_ = 0;
  dirent entry_{};
};

[[gnu::tls_model("initial-exec")]] constinit thread_local AddedEntries added_entries;

dirent* with_added_entries(DIR* stream, dirent* real_entry) {
  if (real_entry != nullptr || sees_the_real_system()) {
    added_entries.forget(stream);
    return real_entry;
  }
  const int earlier = errno;
  dirent* entry = added_entries.next(stream);
  errno = earlier;
  return entry;
}

/// Has glob() call the exported functions, unless the program gave it others.
int glob_flags(const char* pattern, int flags, glob_t& found) {
  if (!may_be_ours(pattern) || (flags & GLOB_ALTDIRFUNC) != 0) return flags;
  found.gl_opendir = [](const char* path) -> void* { return opendir(path); };
  found.gl_readdir = [](void* stream) { return readdir(static_cast<DIR*>(stream)); };
  found.gl_closedir = [](void* stream) { closedir(static_cast<DIR*>(stream)); };
  found.gl_stat = stat;
  found.gl_lstat = lstat;
  return flags | GLOB_ALTDIRFUNC;
}

/// Walks the redirected tree, and shows `visit` the paths under the name that the program gave.
/// `Place` is nftw()'s last argument to `visit`, which ftw() lacks.
template <class Walk, class... Place>
int walk_redirected(const char* path, int (*visit)(const char*, const struct stat*, int, Place...),
                    Walk walk) {
  const Redirect redirect(path, Use::read);
  if (!redirect.is_ours()) return walk(path, visit);
  struct Translation {
    decltype(visit) callback;
    std::string_view given;
    std::string_view redirected;
  };
  static thread_local const Translation* current = nullptr;
  const auto translate = [](const char* found, const struct stat* status, int kind,
                            Place... place) {
    const std::string shown = std::string(current->given) + (found + current->redirected.size());
    ((place->base = static_cast<int>(shown.rfind('/') + 1)), ...);
    const Translation* outer = current;
    const int result = outer->callback(shown.c_str(), status, kind, place...);
    // The callback may have walked a tree of its own.
    current = outer;
    return result;
  };
  const auto trimmed = [](std::string_view name) {
    return name.substr(0, name.find_last_not_of('/') + 1);
  };
  const Translation translation{visit, trimmed(path), trimmed(redirect.path())};
  current = &translation;
  return walk(redirect.path(), +translate);
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

// On a 64-bit system, the functions and structs whose names end in 64 are the same as the others.
#define UROCE_LISTINGS(readdir, glob, ftw, nftw)                                                  \
  UROCE_STAND_IN(dirent*, readdir, DIR* stream) {                                                 \
    return with_added_entries(stream, UROCE_HIDDEN(readdir)(stream));                             \
  }                                                                                               \
  UROCE_STAND_IN(int, glob, const char* pattern, int flags, void* on_error, glob_t* found) {      \
    const int all_flags = found != nullptr ? glob_flags(pattern, flags, *found) : flags;          \
    return UROCE_HIDDEN(glob)(pattern, all_flags, on_error, found);                               \
  }                                                                                               \
  UROCE_STAND_IN(int, ftw, const char* path, __ftw_func_t visit, int most_open) {                 \
    return walk_redirected(                                                                       \
        path, visit, [=](auto to, auto call) { return UROCE_HIDDEN(ftw)(to, call, most_open); }); \
  }                                                                                               \
  UROCE_STAND_IN(int, nftw, const char* path, __nftw_func_t visit, int most_open, int flags) {    \
    return walk_redirected(path, visit, [=](auto to, auto call) {                                 \
      return UROCE_HIDDEN(nftw)(to, call, most_open, flags);                                      \
    });                                                                                           \
  }

UROCE_LISTINGS(readdir, glob, ftw, nftw)
UROCE_LISTINGS(readdir64, glob64, ftw64, nftw64)
