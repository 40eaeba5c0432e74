#include "lib/dropin/own_descriptors.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>

#include <array>
#include <atomic>

#include "lib/base/boundary.h"
#include "lib/dropin/process.h"
#include "lib/dropin/settings.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {
namespace {

struct Protection {
  std::atomic<Descriptor*> owner;
  /// For one of DPDK's: its inode. DPDK may close it unseen, as by fclose().
  std::atomic<ino_t> dpdk_inode;
};

/// By descriptor. The pages of unused entries are never touched.
constinit std::array<Protection, kMostDescriptors> protections{};
constinit std::atomic<unsigned> end_of_protections = 0;
constinit std::atomic<pid_t> protected_process = 0;

void note_this_process() { protected_process = getpid(); }

[[gnu::constructor]] void follow_forks() {
  note_this_process();
  pthread_atfork(nullptr, nullptr, note_this_process);
}

Protection* extend_protections_to(unsigned fd) {
  if (fd >= kMostDescriptors) return nullptr;
  unsigned end = end_of_protections;
  while (end <= fd && !end_of_protections.compare_exchange_weak(end, fd + 1)) continue;
  return &protections[fd];
}

ino_t inode_of(int fd) {
  struct stat found{};
  return fstat(fd, &found) == 0 ? found.st_ino : 0;
}

bool is_dpdk_code(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) == 0) return false;
  const std::string_view library = found.dli_fname;
  return library == settings().direct_library || library.find("/librte_") != std::string::npos;
}

}  // namespace

void protect_dpdk_descriptor(int fd) noexcept {
  if (Protection* entry = extend_protections_to(fd)) entry->dpdk_inode = inode_of(fd);
}

bool is_own_descriptor(int fd) noexcept {
  if (static_cast<unsigned>(fd) >= end_of_protections) return false;
  const Protection& entry = protections[fd];
  const bool is_protected =
      entry.owner != nullptr || (entry.dpdk_inode != 0 && entry.dpdk_inode == inode_of(fd));
  return is_protected && protected_process == getpid();
}

std::optional<unsigned> first_own_descriptor(unsigned first, unsigned last) noexcept {
  for (unsigned fd = first; fd <= last && fd < end_of_protections; ++fd) {
    if (is_own_descriptor(static_cast<int>(fd))) return fd;
  }
  return {};
}

bool may_close_descriptor(int fd, const void* caller) noexcept {
  if (!is_own_descriptor(fd)) return true;
  if (protections[fd].owner != nullptr || !is_dpdk_code(caller)) return false;
  protections[fd].dpdk_inode = 0;
  return true;
}

int vacate_descriptor(int fd, const std::function<int()>& reuse) noexcept {
  int result = -1;
  lib::errno_of([&] {
    with_device_paused([&] {
      const bool is_ours = is_own_descriptor(fd);
      Descriptor* owner = protections[fd].owner;
      if (is_ours && owner == nullptr) refuse(EBUSY, "descriptor ", fd, " is DPDK's");
      if (is_ours && !owner->renumber()) refuse_with_errno("cannot vacate descriptor ", fd);
      if ((result = reuse()) >= 0) return;
      const int error = errno;
      if (is_ours) close(fd);
      refuse(error, "cannot replace descriptor ", fd);
    });
  });
  return result;
}

}  // namespace uroce::dropin

void uroce::set_descriptor_owner(int number, Descriptor* owner) noexcept {
  if (dropin::Protection* entry = dropin::extend_protections_to(number)) {
    entry->owner = owner;
    entry->dpdk_inode = 0;
  }
}
