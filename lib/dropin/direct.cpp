#include "lib/dropin/direct.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>

#include <set>

#include "lib/base/boundary.h"
#include "lib/dropin/own_descriptors.h"
#include "pmd/kernel/folder_entries.h"

namespace uroce::dropin {
namespace {

std::set<int> open_descriptors() {
  std::set<int> descriptors = numbers_in("/proc/self/fd");
  // The listing's own is closed by now.
  std::erase_if(descriptors, [](int fd) { return fcntl(fd, F_GETFD) < 0; });
  return descriptors;
}

/// DPDK raises the limit on open files, and opens descriptors that outlive an exec.
class Tidy {
 public:
  Tidy() { getrlimit(RLIMIT_NOFILE, &limit_); }
  Tidy(const Tidy&) = delete;
  Tidy& operator=(const Tidy&) = delete;
  ~Tidy() {
    setrlimit(RLIMIT_NOFILE, &limit_);
    if (!is_alone_) return;
    lib::errno_of([this] {
      for (const int fd : open_descriptors()) {
        if (earlier_.contains(fd)) continue;
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        protect_dpdk_descriptor(fd);
      }
    });
  }

 private:
  rlimit limit_{};
  /// With only the two threads of run_aside_to_load(), every new descriptor is DPDK's.
  bool is_alone_ = numbers_in("/proc/self/task").size() == 2;
  std::set<int> earlier_ = open_descriptors();
};

}  // namespace

std::unique_ptr<pmd::EthdevPort> open_direct_port(const std::string& library,
                                                  const std::string& options) {
  const Tidy tidy;
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, "uroce_open_direct_port") : nullptr;
  if (entry == nullptr) refuse(ELIBACC, "cannot load the DPDK part: ", dlerror());
  return std::unique_ptr<pmd::EthdevPort>(reinterpret_cast<decltype(&uroce_open_direct_port)>(
      entry)(options.c_str(), pmd::catch_faults));
}

}  // namespace uroce::dropin
