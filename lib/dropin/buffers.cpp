// Buffers and the extended registration, which came after rdma-core 44. The structs are laid out
// as the later headers have them, so that one build serves programs of any release.
#include <sys/mman.h>
#include <uroce/verbs.h>

#include <memory>

#include "lib/base/boundary.h"
#include "lib/dropin/verb.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {

/// struct ibv_buf, which programs never look into.
struct Buffer {
  /// Tells ours from the system's, which does not start with its own address.
  Buffer* self = this;
  void* address;
  size_t size;
  ibv_pd* pd;
};

/// struct ibv_mr_init_attr. Only the fields that `mask` names need to exist.
struct RegionAttributes {
  enum Field : uint64_t { kIova = 1 << 0, kAddress = 1 << 1, kBuffer = 1 << 5 };

  size_t length;
  int access;
  uint64_t mask;
  uint64_t iova;
  void* address;
  int fd;
  uint64_t fd_offset;
  void* dma_handle;
  Buffer* buffer;
};

namespace {

void* allocate_buffer(ibv_pd* pd, size_t size, Buffer** handle) {
  return lib::null_on_error([&] {
    auto buffer = std::make_unique<Buffer>();
    buffer->size = size;
    buffer->pd = pd;
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) refuse_with_errno("cannot map a buffer of ", size, " bytes");
    *handle = buffer.release();
    return (*handle)->address = address;
  });
}

void check_inside(const Buffer& buffer, const ibv_pd* pd, const RegionAttributes& attr) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(attr.address) - reinterpret_cast<uintptr_t>(buffer.address);
  if (buffer.pd != pd) refuse(EINVAL, "the buffer belongs to another PD");
  if (offset > buffer.size || attr.length > buffer.size - offset) {
    refuse(EINVAL, "the region reaches outside its buffer");
  }
}

ibv_mr* register_extended(ibv_pd* pd, const RegionAttributes& attr) {
  using enum RegionAttributes::Field;
  return lib::null_on_error([&] {
    if ((attr.mask & ~(kIova | kAddress | kBuffer)) != 0) {
      refuse(EOPNOTSUPP, "comp_mask asks for a dma-buf or a DMA handle");
    }
    if ((attr.mask & kAddress) == 0) refuse(EINVAL, "comp_mask must give the address");
    if ((attr.mask & kBuffer) != 0) check_inside(*attr.buffer, pd, attr);
    if ((attr.mask & kIova) == 0) return uroce_reg_mr(pd, attr.address, attr.length, attr.access);
    return uroce_reg_mr_iova(pd, attr.address, attr.length, attr.iova, attr.access);
  });
}

ibv_mr* register_buffer(ibv_pd* pd, Buffer* buffer, void* address, size_t length, int access) {
  constexpr uint64_t kMask = RegionAttributes::kAddress | RegionAttributes::kBuffer;
  return register_extended(
      pd,
      {.length = length, .access = access, .mask = kMask, .address = address, .buffer = buffer});
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

// clang-format off
UROCE_VERB(void*, ibv_alloc_buf, (ibv_pd* pd, size_t size, Buffer** buffer), (pd, size, buffer),
           allocate_buffer(pd, size, buffer))
UROCE_VERB(ibv_mr*, ibv_reg_mr_ex, (ibv_pd* pd, RegionAttributes* attr), (pd, attr),
           register_extended(pd, *attr))
UROCE_VERB(ibv_mr*, ibv_reg_buf_mr,
           (ibv_pd* pd, Buffer* buffer, void* address, size_t length, int access),
           (pd, buffer, address, length, access),
           register_buffer(pd, buffer, address, length, access))
// clang-format on

UROCE_STAND_IN(void, ibv_free_buf, Buffer* buffer) {
  if (buffer->self != buffer) return UROCE_HIDDEN(ibv_free_buf)(buffer);
  munmap(buffer->address, buffer->size);
  delete buffer;
}

UROCE_STAND_IN(int, ibv_export_buf_dmabuf_fd, Buffer* buffer) {
  if (buffer->self != buffer) return UROCE_HIDDEN(ibv_export_buf_dmabuf_fd)(buffer);
  uroce::lib::report_error(ENODATA, "the buffer is ordinary memory, not a dma-buf");
  return -1;
}
