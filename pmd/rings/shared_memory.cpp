#include "pmd/rings/shared_memory.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>

namespace uroce::rings {
namespace {

/// Touching a page beyond the end of a file, or a huge page that cannot be had, raises SIGBUS.
bool is_safe_to_map(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  struct statfs system{};
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstatfs(file, &system) == 0 &&
         system.f_type == TMPFS_MAGIC;
}

}  // namespace

Descriptor SharedMemory::create(const char* name, size_t size) {
  Descriptor file =
      opened(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "cannot make ", name);
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    refuse_with_errno("cannot size ", name);
  }
  return file;
}

SharedMemory::SharedMemory(const Descriptor& file, Mapping mapping) {
  // Far more than any ring.
  constexpr size_t kLargestWhole = size_t{1} << 26;
  struct stat found{};
  if (!is_safe_to_map(file.get()) || fstat(file.get(), &found) != 0) {
    refuse(EPROTO, "a process sent a file that is not a sealed memfd");
  }
  size_ = static_cast<size_t>(found.st_size);
  const bool is_whole = mapping == Mapping::whole;
  if (is_whole && size_ > kLargestWhole) refuse(EPROTO, "a memfd cannot be ", size_, " bytes long");
  const size_t length = is_whole ? size_ : 1;
  void* start =
      mmap(nullptr, length, PROT_READ | (is_whole ? PROT_WRITE : 0), MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) refuse_with_errno("cannot map another process's memfd");
  start_ = {static_cast<uint8_t*>(start), Unmap{length}};
}

Bytes SharedMemory::front(size_t size) noexcept {
  size = std::min(size, size_);
  if (const size_t mapped = start_.get_deleter().size; size > mapped) {
    const size_t length = std::min(2 * size, size_);
    void* start = mremap(data(), mapped, length, MREMAP_MAYMOVE);
    if (start == MAP_FAILED) return {data(), mapped};
    std::ignore = start_.release();
    start_ = {static_cast<uint8_t*>(start), Unmap{length}};
  }
  return {data(), size};
}

void SharedMemory::Unmap::operator()(uint8_t* start) const { munmap(start, size); }

}  // namespace uroce::rings
