#include "lib/dropin/cm_files.h"

#include <pthread.h>
#include <sys/sysmacros.h>

#include <atomic>
#include <fstream>
#include <map>
#include <mutex>
#include <vector>

#include "lib/base/boundary.h"
#include "lib/dropin/cm_device.h"
#include "lib/dropin/own_descriptors.h"
#include "lib/dropin/race_annotations.h"
#include "lib/dropin/redirect.h"

namespace uroce::dropin {
namespace {

/// The pages of unused flags are never touched.
constinit std::array<bool, kMostDescriptors> taken_flags{};
constinit std::atomic<unsigned> highest_taken = 0;

std::atomic_ref<bool> is_taken(unsigned fd) { return std::atomic_ref(taken_flags[fd]); }

/// A child of vfork() shares all this, yet closes descriptors of its own: hence the owner.
struct Table {
  using Files = std::map<unsigned, std::shared_ptr<CmFile>>;

  std::mutex mutex;
  pid_t owner = getpid();
  Files files;
  /// The parent's ids live on in the parent, so these are never used or destroyed.
  std::vector<Files> inherited;
};

Table& table() {
  static auto* const the_table = [] {
    const auto in_child = [] {
      table().owner = getpid();
      if (!table().files.empty()) table().inherited.push_back(std::exchange(table().files, {}));
      table().mutex.unlock();
    };
    pthread_atfork([] { table().mutex.lock(); }, [] { table().mutex.unlock(); }, in_child);
    return new Table;
  }();
  return *the_table;
}

/// Where the kernel has the real device, librdmacm learns its number and insists on it.
dev_t kernel_number() {
  unsigned major = 0;
  unsigned minor = 0;
  char colon = 0;
  std::ifstream("/sys/class/misc/rdma_cm/dev") >> major >> colon >> minor;
  return makedev(major, minor);
}

/// `file` is null for one that was inherited through fork(). Closes `fd` if it throws.
void add_file(int fd, std::shared_ptr<CmFile> file) {
  try {
    if (std::cmp_greater_equal(fd, kMostDescriptors)) {
      refuse(EMFILE, "the CM device needs a descriptor below ", kMostDescriptors);
    }
    const std::lock_guard guard(table().mutex);
    table().files[fd].swap(file);
    highest_taken = std::max<unsigned>(highest_taken, fd);
    is_taken(fd) = true;
  } catch (const std::exception&) {
    close(fd);
    throw;
  }
}

}  // namespace

bool is_cm_path(const char* path) noexcept { return path != nullptr && path == kCmPath; }

int open_cm_file(int flags) noexcept {
  int fd = -1;
  lib::errno_of([&] {
    auto file = std::make_shared<CmFile>();
    if ((flags & O_NONBLOCK) != 0) fcntl(file->fd(), F_SETFL, O_NONBLOCK);
    const int copy = fcntl(file->fd(), (flags & O_CLOEXEC) != 0 ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
    if (copy < 0) refuse_with_errno("cannot open the CM device");
    add_file(copy, std::move(file));
    fd = copy;
  });
  return fd;
}

bool is_cm_file(int fd) noexcept {
  return static_cast<unsigned>(fd) < kMostDescriptors && is_taken(fd);
}

std::shared_ptr<CmFile> find_cm_file(int fd) {
  const std::lock_guard guard(table().mutex);
  const auto found = table().files.find(fd);
  return found != table().files.end() ? found->second : nullptr;
}

ssize_t write_cm_file(int fd, Bytes command) {
  const AnnotatedCommand annotated;
  try {
    const std::shared_ptr<CmFile> file = find_cm_file(fd);
    // Linux, too, serves a CM file only to the process that opened it.
    if (!file)
      refuse(EACCES, "the CM channel belongs to the parent process: open another after fork()");
    return file->write(command);
  } catch (const std::exception&) {  // A cancellation must pass.
    lib::report_exception();
    return -1;
  }
}

int stat_cm_file(struct stat& result) noexcept {
  if (stat("/dev/null", &result) != 0) return -1;
  return lib::minus_one_on_error([&] { result.st_rdev = kernel_number(); });
}

int note_duplicate(int original, int copy) noexcept {
  if (copy < 0 || !is_cm_file(original) || table().owner != getpid()) return copy;
  return lib::errno_of([&] { add_file(copy, find_cm_file(original)); }) == 0 ? copy : -1;
}

void forget_cm_files(unsigned first, unsigned last) noexcept {
  for (unsigned fd = first; fd <= std::min<unsigned>(last, highest_taken); ++fd) {
    if (!is_taken(fd) || table().owner != getpid()) continue;
    const NoCancel no_cancel;
    if (const auto closing = find_cm_file(static_cast<int>(fd))) closing->await_reader();
    // Destroyed after the lock is let go, since that closes a descriptor too.
    Table::Files::node_type file;
    const std::lock_guard guard(table().mutex);
    is_taken(fd) = false;
    file = table().files.extract(fd);
  }
}

}  // namespace uroce::dropin
