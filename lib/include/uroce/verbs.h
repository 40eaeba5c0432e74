/* Control verbs. Each uroce_X has the signature, results and man page of ibv_X.
 *
 * Never pass a uroce object to a function that libibverbs exports. The other verbs that are inline
 * in <infiniband/verbs.h> work as they are: ibv_post_send, ibv_poll_cq, ibv_wr_*, ibv_create_cq_ex,
 * ibv_alloc_mw, ibv_alloc_dm, ibv_open_xrcd and the like. Helpers that take no object, such as
 * ibv_wc_status_str, come from -libverbs. */
#ifndef UROCE_VERBS_H
#define UROCE_VERBS_H

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

int uroce_query_device(struct ibv_context* context, struct ibv_device_attr* attr);
int uroce_query_gid(struct ibv_context* context, uint8_t port_num, int index, union ibv_gid* gid);
int uroce_query_gid_ex(struct ibv_context* context, uint32_t port_num, uint32_t gid_index,
                       struct ibv_gid_entry* entry, uint32_t flags);
ssize_t uroce_query_gid_table(struct ibv_context* context, struct ibv_gid_entry* entries,
                              size_t max_entries, uint32_t flags);
int uroce_query_pkey(struct ibv_context* context, uint8_t port_num, int index, __be16* pkey);
int uroce_get_pkey_index(struct ibv_context* context, uint8_t port_num, __be16 pkey);

int uroce_get_async_event(struct ibv_context* context, struct ibv_async_event* event);
void uroce_ack_async_event(struct ibv_async_event* event);

struct ibv_pd* uroce_alloc_pd(struct ibv_context* context);
int uroce_dealloc_pd(struct ibv_pd* pd);

struct ibv_mr* uroce_reg_mr(struct ibv_pd* pd, void* addr, size_t length, int access);
struct ibv_mr* uroce_reg_mr_iova(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                 int access);
int uroce_rereg_mr(struct ibv_mr* mr, int flags, struct ibv_pd* pd, void* addr, size_t length,
                   int access);
int uroce_dereg_mr(struct ibv_mr* mr);

struct ibv_comp_channel* uroce_create_comp_channel(struct ibv_context* context);
int uroce_destroy_comp_channel(struct ibv_comp_channel* channel);
struct ibv_cq* uroce_create_cq(struct ibv_context* context, int cqe, void* cq_context,
                               struct ibv_comp_channel* channel, int comp_vector);
int uroce_resize_cq(struct ibv_cq* cq, int cqe);
int uroce_destroy_cq(struct ibv_cq* cq);
int uroce_get_cq_event(struct ibv_comp_channel* channel, struct ibv_cq** cq, void** cq_context);
void uroce_ack_cq_events(struct ibv_cq* cq, unsigned int nevents);

struct ibv_srq* uroce_create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* attr);
int uroce_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int attr_mask);
int uroce_query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr);
int uroce_destroy_srq(struct ibv_srq* srq);

struct ibv_qp* uroce_create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* attr);
struct ibv_qp_ex* uroce_qp_to_qp_ex(struct ibv_qp* qp);
int uroce_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask);
int uroce_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask,
                   struct ibv_qp_init_attr* init_attr);
int uroce_destroy_qp(struct ibv_qp* qp);

struct ibv_ah* uroce_create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr);
int uroce_init_ah_from_wc(struct ibv_context* context, uint8_t port_num, struct ibv_wc* wc,
                          struct ibv_grh* grh, struct ibv_ah_attr* attr);
struct ibv_ah* uroce_create_ah_from_wc(struct ibv_pd* pd, struct ibv_wc* wc, struct ibv_grh* grh,
                                       uint8_t port_num);
int uroce_destroy_ah(struct ibv_ah* ah);
int uroce_attach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid);
int uroce_detach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid);

/* These four are inline in <infiniband/verbs.h>, but may fall back on libibverbs. The queries are
 * inline here too, as their structs grow with the program's rdma-core. */
static inline int uroce_query_port(struct ibv_context* context, uint8_t port_num,
                                   struct ibv_port_attr* attr) {
  return verbs_get_ctx(context)->query_port(context, port_num, attr, sizeof *attr);
}
static inline int uroce_query_device_ex(struct ibv_context* context,
                                        const struct ibv_query_device_ex_input* input,
                                        struct ibv_device_attr_ex* attr) {
  return verbs_get_ctx(context)->query_device_ex(context, input, attr, sizeof *attr);
}
struct ibv_srq* uroce_create_srq_ex(struct ibv_context* context, struct ibv_srq_init_attr_ex* attr);
struct ibv_qp* uroce_create_qp_ex(struct ibv_context* context, struct ibv_qp_init_attr_ex* attr);

/* For a peer whose QP number and R_Key are fixed, such as an FPGA. They fail with EADDRINUSE if
 * the number, or the top 24 bits of the key, are taken. */
struct ibv_qp* uroce_create_qp_numbered(struct ibv_context* context,
                                        struct ibv_qp_init_attr_ex* attr, uint32_t qp_num);
struct ibv_mr* uroce_reg_mr_keyed(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                  int access, uint32_t key);

/* FLUSH, for programs built against rdma-core 44, whose headers lack it. The values are those of
 * the IBV_ names in later headers. */
enum {
  UROCE_ACCESS_FLUSH_GLOBAL = 1 << 8,
  UROCE_QP_EX_WITH_FLUSH = 1 << 11,
  UROCE_FLUSH_GLOBAL = 1 << 0,
  UROCE_FLUSH_PERSISTENT = 1 << 1,
  UROCE_FLUSH_RANGE = 0,
  UROCE_FLUSH_MR = 1,
  UROCE_WC_FLUSH = 8,
};
void uroce_wr_flush(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, size_t length,
                    uint8_t type, uint8_t level);

#ifdef __cplusplus
}
#endif

#endif
