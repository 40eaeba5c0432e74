// The verbs that liburoce has under another name.
#include <uroce/verbs.h>

#include "lib/device/event_element.h"
#include "lib/dropin/exit_report.h"
#include "lib/dropin/race_annotations.h"
#include "lib/dropin/remains.h"
#include "lib/dropin/verb.h"

namespace uroce::dropin {
namespace {

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  const bool sets_state = attr != nullptr && (mask & IBV_QP_STATE) != 0;
  if (sets_state && attr->qp_state != IBV_QPS_ERR) exit_report::note_qp(qp);
  return uroce_modify_qp(qp, attr, mask);
}

int destroy_qp(ibv_qp* qp) {
  if (is_closed(qp->context)) return 0;
  exit_report::note_qp(qp);
  return uroce_destroy_qp(qp);
}

}  // namespace
}  // namespace uroce::dropin

#define UROCE_WRAPPER(Result, verb, parameters, arguments) \
  UROCE_VERB(Result, ibv_##verb, parameters, arguments, uroce_##verb arguments)

// NOLINTBEGIN(bugprone-macro-parentheses): Object is a type.
#define UROCE_DESTROYER(verb, Object)                      \
  UROCE_VERB(int, ibv_##verb, (Object * object), (object), \
             uroce::dropin::is_closed(object->context) ? 0 : uroce_##verb(object))
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
UROCE_WRAPPER(int, query_device, (ibv_context* context, ibv_device_attr* attr), (context, attr))
UROCE_WRAPPER(int, query_gid, (ibv_context* context, uint8_t port, int index, ibv_gid* gid),
              (context, port, index, gid))
UROCE_WRAPPER(int, query_pkey, (ibv_context* context, uint8_t port, int index, __be16* pkey),
              (context, port, index, pkey))
UROCE_WRAPPER(int, get_pkey_index, (ibv_context* context, uint8_t port, __be16 pkey),
              (context, port, pkey))
UROCE_WRAPPER(int, get_async_event, (ibv_context* context, ibv_async_event* event), (context, event))

UROCE_WRAPPER(ibv_pd*, alloc_pd, (ibv_context* context), (context))
UROCE_DESTROYER(dealloc_pd, ibv_pd)

UROCE_WRAPPER(ibv_mr*, reg_mr, (ibv_pd* pd, void* address, size_t length, int access),
              (pd, address, length, access))
UROCE_WRAPPER(ibv_mr*, reg_mr_iova,
              (ibv_pd* pd, void* address, size_t length, uint64_t iova, int access),
              (pd, address, length, iova, access))
UROCE_WRAPPER(int, rereg_mr,
              (ibv_mr* mr, int flags, ibv_pd* pd, void* address, size_t length, int access),
              (mr, flags, pd, address, length, access))
UROCE_DESTROYER(dereg_mr, ibv_mr)

UROCE_WRAPPER(ibv_comp_channel*, create_comp_channel, (ibv_context* context), (context))
UROCE_DESTROYER(destroy_comp_channel, ibv_comp_channel)
UROCE_WRAPPER(ibv_cq*, create_cq,
              (ibv_context* context, int size, void* cookie, ibv_comp_channel* channel, int vector),
              (context, size, cookie, channel, vector))
UROCE_WRAPPER(int, resize_cq, (ibv_cq* cq, int size), (cq, size))
UROCE_DESTROYER(destroy_cq, ibv_cq)
UROCE_WRAPPER(int, get_cq_event, (ibv_comp_channel* channel, ibv_cq** cq, void** cookie),
              (channel, cq, cookie))
UROCE_WRAPPER(void, ack_cq_events, (ibv_cq* cq, unsigned count), (cq, count))

UROCE_WRAPPER(ibv_srq*, create_srq, (ibv_pd* pd, ibv_srq_init_attr* attr), (pd, attr))
UROCE_WRAPPER(int, modify_srq, (ibv_srq* srq, ibv_srq_attr* attr, int mask), (srq, attr, mask))
UROCE_WRAPPER(int, query_srq, (ibv_srq* srq, ibv_srq_attr* attr), (srq, attr))
UROCE_DESTROYER(destroy_srq, ibv_srq)

UROCE_WRAPPER(ibv_qp*, create_qp, (ibv_pd* pd, ibv_qp_init_attr* attr), (pd, attr))
UROCE_VERB(ibv_qp_ex*, ibv_qp_to_qp_ex, (ibv_qp* qp), (qp),
           uroce::dropin::annotate_for_race_checker(uroce_qp_to_qp_ex(qp)))
UROCE_VERB(int, ibv_modify_qp, (ibv_qp* qp, ibv_qp_attr* attr, int mask), (qp, attr, mask),
           uroce::dropin::modify_qp(qp, attr, mask))
UROCE_WRAPPER(int, query_qp, (ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init),
              (qp, attr, mask, init))
UROCE_VERB(int, ibv_destroy_qp, (ibv_qp* qp), (qp), uroce::dropin::destroy_qp(qp))

UROCE_WRAPPER(ibv_ah*, create_ah, (ibv_pd* pd, ibv_ah_attr* attr), (pd, attr))
UROCE_WRAPPER(int, init_ah_from_wc,
              (ibv_context* context, uint8_t port, ibv_wc* wc, ibv_grh* grh, ibv_ah_attr* attr),
              (context, port, wc, grh, attr))
UROCE_WRAPPER(ibv_ah*, create_ah_from_wc, (ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port),
              (pd, wc, grh, port))
UROCE_DESTROYER(destroy_ah, ibv_ah)
UROCE_WRAPPER(int, attach_mcast, (ibv_qp* qp, const ibv_gid* gid, uint16_t lid), (qp, gid, lid))
UROCE_WRAPPER(int, detach_mcast, (ibv_qp* qp, const ibv_gid* gid, uint16_t lid), (qp, gid, lid))
// clang-format on

UROCE_STAND_IN(ibv_mr*, ibv_reg_mr_iova2, ibv_pd* pd, void* address, size_t length, uint64_t iova,
               int access) {
  if (uroce::dropin::is_ours(pd)) return uroce_reg_mr_iova(pd, address, length, iova, access);
  return UROCE_HIDDEN(ibv_reg_mr_iova2)(pd, address, length, iova, access);
}

UROCE_STAND_IN(void, ibv_ack_async_event, ibv_async_event* event) {
  // An event of our port is about no object, and needs no acknowledgement.
  const auto is_ours = [](auto* element) { return uroce::dropin::is_ours(element); };
  if (uroce::lib::visit_element(*event, is_ours)) return uroce_ack_async_event(event);
  UROCE_HIDDEN(ibv_ack_async_event)(event);
}
