#include "lib/verbs/memory.h"

#include <sys/mman.h>
#include <uroce/verbs.h>

#include "lib/verbs/operations.h"
#include "pmd/kernel/guarded_code.h"

namespace uroce::lib {
namespace {

bool is_on_demand(uint32_t access) { return (access & IBV_ACCESS_ON_DEMAND) != 0; }

/// Faults the pages in, which also shows that they are there and allow the access.
void populate(const void* address, uint64_t length, bool writable) {
  static const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  if (length == 0) return;
  // Linux knows this advice from 5.14 on. Before, all that we can learn is that there is no hole.
  static const bool can_populate = madvise(nullptr, 0, MADV_POPULATE_READ) == 0;
  const uintptr_t skipped = reinterpret_cast<uintptr_t>(address) % page_size;
  void* start = const_cast<char*>(static_cast<const char*>(address) - skipped);
  const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  if ((can_populate ? madvise(start, skipped + length, advice)
                    : msync(start, skipped + length, MS_ASYNC)) != 0) {
    refuse(EFAULT, "not all of the ", length, " bytes are mapped and ",
           writable ? "writable" : "readable");
  }
}

/// All the slow part of registering, for which the engine need not stand still.
void prepare(Device& device, const Extent& extent) {
  check_extent(extent, device.limits());
  pmd::catch_guarded_faults();
  if (!is_on_demand(extent.access) && !device.port().owns_memory(extent.host, extent.length)) {
    populate(extent.host, extent.length, (extent.access & IBV_ACCESS_LOCAL_WRITE) != 0);
  }
}

Extent extent_of(void* address, uint64_t length, uint64_t iova, int access) {
  return {address, length, (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova,
          static_cast<uint32_t>(access)};
}

ibv_mr* register_region(ibv_pd* pd, const Extent& extent, std::optional<MemoryKey> key) {
  if (errno_of([&] { prepare(Device::of(pd->context), extent); }) != 0) return nullptr;
  return create<Mr>(pd->context, owner_of<Pd>(pd), extent, key);
}

void reregister(Mr& region, int flags, ibv_pd* pd, void* address, size_t length, int access) {
  if (flags == 0 || (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0) {
    refuse(EINVAL, "flags must be of enum ibv_rereg_mr_flags, and not 0");
  }
  if (!region.is_host_memory()) refuse(EINVAL, "a null or device-memory region cannot change");
  if ((flags & IBV_REREG_MR_CHANGE_PD) == 0) pd = region.verbs.pd;
  Pd& domain = argument<Pd>(region.context(), pd, "pd");

  const Extent old = region.extent();
  if ((flags & IBV_REREG_MR_CHANGE_ACCESS) == 0) access = static_cast<int>(old.access);
  const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  if (moves && (address == nullptr || length == 0)) {
    refuse(EINVAL, "IBV_REREG_MR_CHANGE_TRANSLATION needs an addr and a length");
  }
  if (!moves) address = old.host;
  const bool keeps_iova = !moves && (old.access & IBV_ACCESS_ZERO_BASED) == 0;
  const Extent extent =
      extent_of(address, moves ? length : old.length,
                keeps_iova ? old.iova : reinterpret_cast<uintptr_t>(address), access);
  prepare(region.device(), extent);

  const auto owner = region.device().lock();
  region.check_unused();
  region.cover(domain, extent);
}

/// Where in this process an SGE of an on-demand region lies.
const void* advised_address(Pd& pd, const ibv_sge& sge, uint32_t rights) {
  const auto owner = pd.device().lock();
  const roce::KeyTable& keys = pd.device().resources().keys;
  const MemoryKey key{sge.lkey};
  if (const roce::KeyEntry* entry = keys.find(key); entry != nullptr && entry->is_window()) {
    refuse(EINVAL, "the lkey belongs to a memory window, and advice is only for regions");
  }
  const roce::AccessResult access =
      keys.check_local(key, sge.addr, sge.length, pd.serial(), rights);
  if (access.denial != roce::Cause::none) {
    const bool forbidden =
        access.denial == roce::Cause::local_domain || access.denial == roce::Cause::local_rights;
    refuse(forbidden ? EPERM : EFAULT, roce::info_of(access.denial).text);
  }
  if (!is_on_demand(access.entry->access)) refuse(EINVAL, "advice is for on-demand regions only");
  return access.entry->at(sge.addr);
}

int advise(ibv_pd* pd, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge* list, uint32_t count) {
  return errno_of([&] {
    if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) refuse(EOPNOTSUPP, "unknown advice");
    if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) != 0) refuse(EINVAL, "flags has unknown bits");
    if (count == 0) refuse(EINVAL, "num_sge is 0");
    const bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    for (const ibv_sge& sge : std::span(list, count)) {
      const void* address =
          advised_address(owner_of<Pd>(pd), sge, writes ? IBV_ACCESS_LOCAL_WRITE : 0);
      // We use the CPU's own page tables, so pages that are present need nothing more.
      if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) populate(address, sge.length, writes);
    }
  });
}

}  // namespace

void check_extent(const Extent& extent, const uroce_limits& limits) {
  constexpr uint32_t kChanging = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr uint32_t kKnown = kChanging | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                              IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
                              IBV_ACCESS_HUGETLB | roce::kAccessFlushGlobal |
                              IBV_ACCESS_OPTIONAL_RANGE;
  if ((extent.access & roce::kAccessFlushPersistent) != 0) {
    refuse(EOPNOTSUPP, "access asks for flushing to persistence, which the device lacks");
  }
  if ((extent.access & ~kKnown) != 0) refuse(EINVAL, "access has unknown bits");
  if ((extent.access & kChanging) != 0 && (extent.access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    refuse(EINVAL, "access to write or do atomics remotely needs IBV_ACCESS_LOCAL_WRITE too");
  }
  const auto host = reinterpret_cast<uintptr_t>(extent.host);
  const bool is_implicit = host == 0 && extent.iova == 0 && extent.length == SIZE_MAX;
  if (is_implicit && is_on_demand(extent.access)) return;
  if (extent.length > limits.mr_size) {
    refuse(EINVAL, "length is ", extent.length, ", over the device's max_mr_size of ",
           limits.mr_size);
  }
  if (extent.length > UINT64_MAX - std::max<uint64_t>(host, extent.iova)) {
    refuse(EINVAL, "the region's addresses run past the end of the address space");
  }
}

Mr::Mr(Context& context, Pd& pd, const Extent& extent, std::optional<MemoryKey> key,
       Object* backing)
    : Object(context, Kind::mr), backing_(backing) {
  verbs.context = context.plain();
  cover(pd, extent);
  device().resources().keys.add(entry_, key);
  verbs.handle = index_of(entry_.key);
  verbs.lkey = verbs.rkey = value_of(entry_.key);
}

Mr::~Mr() { device().resources().keys.remove(entry_); }

void Mr::check_unused() const {
  if (entry_.windows != 0) refuse(EBUSY, "the region still has windows bound to it");
}

Extent Mr::extent() const { return {verbs.addr, entry_.length, entry_.iova, entry_.access}; }

void Mr::cover(Pd& pd, const Extent& extent) {
  watch_.reset();
  pd_ = Use(&pd);
  entry_ = {.key = entry_.key,
            .access = extent.access,
            .pd = pd.serial(),
            .iova = extent.iova,
            .length = extent.length,
            .plain_length = extent.kind == roce::KeyEntry::Kind::region ? extent.length : 0,
            .host = reinterpret_cast<uintptr_t>(extent.host),
            .kind = extent.kind};
  if (is_host_memory() && !is_on_demand(extent.access) && extent.length != 0) {
    watch_.emplace(device(), entry_);
  }
  verbs.pd = &pd.verbs;
  verbs.addr = backing_ ? nullptr : extent.host;
  verbs.length = extent.length;
}

Mw::Mw(Context& context, Pd& pd, ibv_mw_type type)
    : Object(context, Kind::mw), entry_{.pd = pd.serial(), .kind = kind_of(type)}, pd_(&pd) {
  if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) refuse(EINVAL, "type must be 1 or 2");
  device().resources().keys.add(entry_);
  verbs = {context.plain(), &pd.verbs, value_of(entry_.key), index_of(entry_.key), type};
}

Mw::~Mw() { device().resources().keys.remove(entry_); }

void offer_memory(verbs_context& context) {
  context.advise_mr = advise;
  context.alloc_null_mr = [](ibv_pd* pd) {
    const Extent everything{.length = SIZE_MAX,
                            .access = IBV_ACCESS_LOCAL_WRITE,
                            .kind = roce::KeyEntry::Kind::null_region};
    return create<Mr>(pd->context, owner_of<Pd>(pd), everything);
  };
  context.context.ops.alloc_mw = [](ibv_pd* pd, ibv_mw_type type) {
    return create<Mw>(pd->context, owner_of<Pd>(pd), type);
  };
  context.context.ops.dealloc_mw = [](ibv_mw* mw) { return destroy(owner_of<Mw>(mw)); };
}

}  // namespace uroce::lib

using namespace uroce::lib;

ibv_mr* uroce_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return uroce_reg_mr_iova(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

ibv_mr* uroce_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return register_region(pd, extent_of(addr, length, iova, access), std::nullopt);
}

ibv_mr* uroce_reg_mr_keyed(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access,
                           uint32_t key) {
  return register_region(pd, extent_of(addr, length, iova, access), uroce::MemoryKey{key});
}

int uroce_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length, int access) {
  const int error =
      errno_of([&] { reregister(owner_of<Mr>(mr), flags, pd, addr, length, access); });
  return error == 0 ? 0 : IBV_REREG_MR_ERR_INPUT;
}

int uroce_dereg_mr(ibv_mr* mr) { return destroy(owner_of<Mr>(mr)); }
