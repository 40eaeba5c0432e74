// Verbs for what the device lacks. The system's would crash on our objects; these fail politely.
#include "lib/base/boundary.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/verb.h"

namespace {

/// What a verb returns on failure, whether an errno or an object.
struct Unsupported {
  explicit Unsupported(const char* verb) { uroce::lib::report_error(EOPNOTSUPP, verb); }

  operator int() const { return EOPNOTSUPP; }
  operator void*() const { return nullptr; }
};

}  // namespace

#define UROCE_UNSUPPORTED(Result, name, parameters, arguments) \
  UROCE_VERB(Result, name, parameters, arguments, Unsupported(#name " is not supported"))

// clang-format off
// librdmacm calls these for every connection and expects this answer. They are not logged, or the
// report at exit would blame each program that connects.
UROCE_VERB(int, ibv_query_ece, (ibv_qp* qp, void* ece), (qp, ece), errno = EOPNOTSUPP)
UROCE_VERB(int, ibv_set_ece, (ibv_qp* qp, void* ece), (qp, ece), errno = EOPNOTSUPP)

UROCE_UNSUPPORTED(void*, ibv_reg_dmabuf_mr,
                  (ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access),
                  (pd, offset, length, iova, fd, access))
UROCE_UNSUPPORTED(void*, ibv_alloc_dmah, (ibv_context* context, void* attr), (context, attr))
UROCE_VERB(int, ibv_dm_export_dmabuf_fd, (ibv_dm* dm), (dm),
           (Unsupported("ibv_dm_export_dmabuf_fd is not supported"), -1))

UROCE_UNSUPPORTED(int, _ibv_query_comp_cntr_caps, (ibv_context* context, void* caps, size_t size),
                  (context, caps, size))
UROCE_UNSUPPORTED(void*, ibv_create_comp_cntr, (ibv_context* context, void* attr), (context, attr))
UROCE_UNSUPPORTED(int, ibv_qp_attach_comp_cntr, (ibv_qp* qp, void* counter, void* attr),
                  (qp, counter, attr))

// An object lives in the memory of the process that made it, so no other can share it.
UROCE_UNSUPPORTED(void*, ibv_import_pd, (ibv_context* context, uint32_t handle), (context, handle))
UROCE_UNSUPPORTED(void*, ibv_import_dm, (ibv_context* context, uint32_t handle), (context, handle))
UROCE_UNSUPPORTED(void*, ibv_import_mr, (ibv_pd* pd, uint32_t handle), (pd, handle))
UROCE_VERB(void, ibv_unimport_pd, (ibv_pd* pd), (pd), void())
UROCE_VERB(void, ibv_unimport_dm, (ibv_dm* dm), (dm), void())
UROCE_VERB(void, ibv_unimport_mr, (ibv_mr* mr), (mr), void())
// clang-format on

UROCE_STAND_IN(void*, ibv_import_device, int fd) {
  if (uroce::dropin::sees_the_real_system()) return UROCE_HIDDEN(ibv_import_device)(fd);
  return Unsupported("ibv_import_device is not supported");
}
