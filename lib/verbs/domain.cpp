#include "lib/verbs/domain.h"

#include <sys/stat.h>
#include <uroce/verbs.h>

#include "lib/verbs/operations.h"

namespace uroce::lib {
namespace {

constexpr size_t kQueueAlignment = 64;
/// Its top half would name a kernel driver, and we are none.
constexpr uint64_t kQueueResourceType = 0;

bool is_exclusive(int flags) { return (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0; }

// A domain's receive QPs and SRQs live in one process's engine, where no other can reach them.
void claim_among_processes(Device& device, XrcDomain& domain, int flags) {
  auto* sharing = device.sharing();
  if (sharing != nullptr && !sharing->claim_xrc_file(domain.file_id)) {
    refuse(is_exclusive(flags) ? EEXIST : EBUSY,
           "another process has an XRC domain on the file, and processes cannot share one: ",
           "give each its own file, or fd -1");
  }
  domain.claimed_on = sharing;
}

std::shared_ptr<XrcDomain> domain_of_file(Device& device, int fd, int flags) {
  struct stat file{};
  if (fstat(fd, &file) != 0) refuse_with_errno("the XRC domain's fd");
  std::erase_if(device.xrc_domains, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<XrcDomain>& known = device.xrc_domains[{file.st_dev, file.st_ino}];
  if (auto domain = known.lock()) {
    if (is_exclusive(flags))
      refuse(EEXIST, "the file has an XRC domain already, and O_EXCL is set");
    return domain;
  }
  auto domain = std::make_shared<XrcDomain>(device.resources().next_serial());
  domain->file_id = {file.st_dev, file.st_ino};
  claim_among_processes(device, *domain, flags);
  if ((flags & O_CREAT) == 0) refuse(ENOENT, "the file has no XRC domain: set O_CREAT");
  domain->file = opened(fcntl(fd, F_DUPFD_CLOEXEC, 0), "the XRC domain's fd");
  known = domain;
  return domain;
}

}  // namespace

Td::Td(Context& context, const ibv_td_init_attr& attr) : Object(context, Kind::td) {
  check_known("comp_mask", attr.comp_mask, 0);
  verbs.context = context.plain();
}

Pd::Pd(Context& context) : Object(context, Kind::pd), serial_(device().resources().next_serial()) {
  verbs = {context.plain(), static_cast<uint32_t>(serial_)};
}

Pd::Pd(Context& context, const ibv_parent_domain_init_attr& attr)
    : Object(context, Kind::pd),
      serial_(argument<Pd>(context, attr.pd, "pd").serial()),
      extended_(&owner_of<Pd>(attr.pd)),
      td_(attr.td == nullptr ? nullptr : &argument<Td>(context, attr.td, "td")) {
  check_known("comp_mask", attr.comp_mask,
              IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT);
  if ((attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) != 0) {
    if (attr.alloc == nullptr || attr.free == nullptr) refuse(EINVAL, "alloc or free is NULL");
    allocator_.alloc = attr.alloc;
    allocator_.free = attr.free;
  }
  if ((attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT) != 0) {
    allocator_.pd_context = attr.pd_context;
  }
  verbs = *attr.pd;
}

QueueMemory::QueueMemory(Pd* domain, size_t size) {
  if (size == 0) return;
  size = (size + kQueueAlignment - 1) / kQueueAlignment * kQueueAlignment;
  if (domain != nullptr && domain->allocator_.alloc != nullptr) {
    void* supplied = domain->allocator_.alloc(&domain->verbs, domain->allocator_.pd_context, size,
                                              kQueueAlignment, kQueueResourceType);
    if (supplied == nullptr) refuse(ENOMEM, "the parent domain's allocator has no memory");
    if (supplied != IBV_ALLOCATOR_USE_DEFAULT) {  // NOLINT(*-no-int-to-ptr)
      data_ = static_cast<uint8_t*>(supplied);
      supplier_ = domain;
      return;
    }
  }
  data_ = static_cast<uint8_t*>(operator new(size, std::align_val_t{kQueueAlignment}));
}

QueueMemory::~QueueMemory() {
  if (supplier_ == nullptr) {
    operator delete(data_, std::align_val_t{kQueueAlignment});
  } else {
    supplier_->allocator_.free(&supplier_->verbs, supplier_->allocator_.pd_context, data_,
                               kQueueResourceType);
  }
}

Xrcd::Xrcd(Context& context, const ibv_xrcd_init_attr& attr) : Object(context, Kind::xrcd) {
  constexpr uint32_t kBoth = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
  check_known("comp_mask", attr.comp_mask, kBoth);
  if (attr.comp_mask != kBoth) refuse(EINVAL, "comp_mask must give both fd and oflags");
  if (attr.fd != -1) {
    domain = domain_of_file(device(), attr.fd, attr.oflags);
  } else if ((attr.oflags & O_CREAT) != 0) {
    domain = std::make_shared<XrcDomain>(device().resources().next_serial());
  } else {
    refuse(EINVAL, "an XRC domain with no file needs O_CREAT");
  }
  verbs.context = context.plain();
}

void offer_domains(verbs_context& context) {
  context.alloc_td = [](ibv_context* on, ibv_td_init_attr* attr) { return create<Td>(on, *attr); };
  context.dealloc_td = [](ibv_td* td) { return destroy(owner_of<Td>(td)); };
  context.alloc_parent_domain = [](ibv_context* on, ibv_parent_domain_init_attr* attr) {
    return create<Pd>(on, *attr);
  };
  context.open_xrcd = [](ibv_context* on, ibv_xrcd_init_attr* attr) {
    return create<Xrcd>(on, *attr);
  };
  context.close_xrcd = [](ibv_xrcd* xrcd) { return destroy(owner_of<Xrcd>(xrcd)); };
}

}  // namespace uroce::lib

using namespace uroce::lib;

ibv_pd* uroce_alloc_pd(ibv_context* context) { return create<Pd>(context); }

int uroce_dealloc_pd(ibv_pd* pd) { return destroy(owner_of<Pd>(pd)); }
