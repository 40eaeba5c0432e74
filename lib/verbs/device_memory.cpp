// Device memory: here, memory that the library owns and the program reaches only by copying.
#include <utility>

#include "lib/verbs/memory.h"
#include "lib/verbs/operations.h"

namespace uroce::lib {
namespace {

class Dm final : public Object, public Face<ibv_dm> {
 public:
  Dm(Context& context, const ibv_alloc_dm_attr& attr) : Object(context, Kind::dm) {
    check_known("comp_mask", attr.comp_mask, 0);
    if (attr.length == 0) refuse(EINVAL, "length is 0");
    // Every allocation starts at offset 0 of its own, which meets any alignment that can be.
    if (std::cmp_greater_equal(attr.log_align_req, std::bit_width(device().limits().dm_size))) {
      refuse(EINVAL, "log_align_req is more than max_dm_size allows");
    }
    if (attr.length <= device().limits().dm_size) bytes_.resize(attr.length);
    device().quota().take_device_memory(attr.length);
    verbs = {context.plain(), copy_in, copy_out};
  }
  ~Dm() override { device().quota().give_back_device_memory(bytes_.size()); }

  ibv_mr* register_part(ibv_pd* pd, uint64_t offset, size_t length, uint32_t access) {
    Pd& domain = argument<Pd>(context(), pd, "pd");
    if ((access & IBV_ACCESS_ZERO_BASED) == 0 || (access & IBV_ACCESS_ON_DEMAND) != 0) {
      refuse(EINVAL, "a region of device memory must be zero-based, and not on demand");
    }
    const Extent extent{part(offset, length, EINVAL), length, 0, access};
    check_extent(extent, device().limits());
    const auto owner = device().lock();
    return &(new Mr(context(), domain, extent, std::nullopt, this))->verbs;
  }

 private:
  uint8_t* part(uint64_t offset, size_t length, int error) {
    if (offset > bytes_.size() || length > bytes_.size() - offset) {
      refuse(error, "the range reaches outside the ", bytes_.size(), " bytes of device memory");
    }
    return bytes_.data() + offset;
  }

  template <class Copy>
  static int copy(ibv_dm* dm, uint64_t offset, size_t length, Copy move_bytes) {
    return control(dm->context, [&](Device&) {
      uint8_t* bytes = owner_of<Dm>(dm).part(offset, length, EFAULT);
      if (offset % 4 != 0 || length % 4 != 0) {
        refuse(EINVAL, "a copy's offset and length must be multiples of 4");
      }
      if (length != 0) move_bytes(bytes);
    });
  }
  static int copy_in(ibv_dm* dm, uint64_t offset, const void* host, size_t length) {
    return copy(dm, offset, length, [&](uint8_t* bytes) { std::memcpy(bytes, host, length); });
  }
  static int copy_out(void* host, ibv_dm* dm, uint64_t offset, size_t length) {
    return copy(dm, offset, length, [&](uint8_t* bytes) { std::memcpy(host, bytes, length); });
  }

  std::vector<uint8_t> bytes_;
};

}  // namespace

void offer_device_memory(verbs_context& context) {
  context.alloc_dm = [](ibv_context* on, ibv_alloc_dm_attr* attr) { return create<Dm>(on, *attr); };
  context.free_dm = [](ibv_dm* dm) { return destroy(owner_of<Dm>(dm)); };
  context.reg_dm_mr = [](ibv_pd* pd, ibv_dm* dm, uint64_t offset, size_t length, unsigned access) {
    return null_on_error(
        [&] { return owner_of<Dm>(dm).register_part(pd, offset, length, access); });
  };
}

}  // namespace uroce::lib
