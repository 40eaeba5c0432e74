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

// By descriptor. The pages of unused entries are never touched. Arrays of so many std::atomic would
// be too much for Clang to initialise at compile time.
constinit std::array<Descriptor*, kMostDescriptors> owners{};
constinit std::array<ino_t, kMostDescriptors> dpdk_inodes{};

std::atomic_ref<Descriptor*> owner_at(int fd) { return std::atomic_ref(owners[fd]); }
/// Not 0 for one of DPDK's. The inode is kept because DPDK may close it unseen, as by fclose().
std::atomic_ref<ino_t> dpdk_inode_at(int fd) { return std::atomic_ref(dpdk_inodes[fd]); }

constinit std::atomic<unsigned> end_of_protections = 0;
constinit std::atomic<pid_t> protected_process = 0;

void note_this_process() { protected_process = getpid(); }

[[gnu::constructor]] void follow_forks() {
  note_this_process();
  pthread_atfork(nullptr, nullptr, note_this_process);
}

/// False if the number is too high.
bool extend_protections_to(unsigned fd) {
  if (fd >= kMostDescriptors) return false;
  unsigned end = end_of_protections;
  while (end <= fd && !end_of_protections.compare_exchange_weak(end, fd + 1)) continue;
  return true;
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
  if (extend_protections_to(fd)) dpdk_inode_at(fd) = inode_of(fd);
}

bool is_own_descriptor(int fd) noexcept {
  if (static_cast<unsigned>(fd) >= end_of_protections) return false;
  const ino_t inode = dpdk_inode_at(fd);
  const bool is_protected = owner_at(fd).load() != nullptr || (inode != 0 && inode == inode_of(fd));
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
  if (owner_at(fd).load() != nullptr || !is_dpdk_code(caller)) return false;
  dpdk_inode_at(fd) = 0;
  return true;
}

int vacate_descriptor(int fd, const std::function<int()>& reuse) noexcept {
  int result = -1;
  lib::errno_of([&] {
    with_device_paused([&] {
      const bool is_ours = is_own_descriptor(fd);
      Descriptor* owner = owner_at(fd);
      if (is_ours && owner == nullptr) refuse(EBUSY, "descriptor ", fd, " is in use by DPDK");
      if (is_ours && !owner->renumber())
        refuse_with_errno("cannot move the device off descriptor ", fd);
      result = reuse();
      if (result >= 0) return;
      const int error = errno;
      if (is_ours) close(fd);
      refuse(error, "cannot replace descriptor ", fd);
    });
  });
  return result;
}

}  // namespace uroce::dropin

void uroce::set_descriptor_owner(int number, Descriptor* owner) noexcept {
  if (!dropin::extend_protections_to(number)) return;
  dropin::owner_at(number) = owner;
  dropin::dpdk_inode_at(number) = 0;
}
