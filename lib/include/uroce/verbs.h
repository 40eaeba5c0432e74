/* Control verbs. Each uroce_X has the signature, results and man page of ibv_X. Any thread may call
 * any of them: see <uroce/uroce.h>. Unless a comment says otherwise, a verb that returns a pointer
 * returns NULL and sets errno on failure, and one that returns int returns 0 or an errno.
 *
 * Never pass a uroce object to a function that libibverbs exports. The verbs that are inline in
 * <infiniband/verbs.h> and have no counterpart here work unchanged: ibv_post_send, ibv_poll_cq,
 * ibv_wr_*, ibv_create_cq_ex, ibv_alloc_mw, ibv_alloc_dm, ibv_open_xrcd and the like. Helpers that
 * take no object, such as ibv_wc_status_str, come from -libverbs. */
#ifndef UROCE_VERBS_H
#define UROCE_VERBS_H

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Fills in the device's capabilities and limits. */
int uroce_query_device(struct ibv_context* context, struct ibv_device_attr* attr);
/* Reads one GID. The device's only port is number 1. Returns 0, or -1 with errno set. */
int uroce_query_gid(struct ibv_context* context, uint8_t port_num, int index, union ibv_gid* gid);
/* Reads one GID with its type. */
int uroce_query_gid_ex(struct ibv_context* context, uint32_t port_num, uint32_t gid_index,
                       struct ibv_gid_entry* entry, uint32_t flags);
/* Reads all the GIDs in use. Returns how many, or a negative errno. */
ssize_t uroce_query_gid_table(struct ibv_context* context, struct ibv_gid_entry* entries,
                              size_t max_entries, uint32_t flags);
/* Reads one P_Key. Returns 0, or -1 with errno set. */
int uroce_query_pkey(struct ibv_context* context, uint8_t port_num, int index, __be16* pkey);
/* Returns the index of a P_Key, or -1 with errno set. */
int uroce_get_pkey_index(struct ibv_context* context, uint8_t port_num, __be16 pkey);

/* Polls the device until there is an asynchronous event. Returns 0, or -1 with errno set. */
int uroce_get_async_event(struct ibv_context* context, struct ibv_async_event* event);
/* Acknowledges an event. Destroying the event's object waits for this call. */
void uroce_ack_async_event(struct ibv_async_event* event);

/* Allocate and free a protection domain. Like every verb here that destroys an object, freeing
 * fails with EBUSY, and changes nothing, while another object uses this one. */
struct ibv_pd* uroce_alloc_pd(struct ibv_context* context);
int uroce_dealloc_pd(struct ibv_pd* pd);

/* Registers memory. The pages are faulted in, but not pinned. */
struct ibv_mr* uroce_reg_mr(struct ibv_pd* pd, void* addr, size_t length, int access);
/* Registers memory whose first byte has the address `iova` in work requests. */
struct ibv_mr* uroce_reg_mr_iova(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                 int access);
/* Changes an MR's range, PD or rights. Returns 0, or IBV_REREG_MR_ERR_INPUT with errno set. */
int uroce_rereg_mr(struct ibv_mr* mr, int flags, struct ibv_pd* pd, void* addr, size_t length,
                   int access);
/* Deregisters an MR. Once this has returned, the device never touches the memory again. */
int uroce_dereg_mr(struct ibv_mr* mr);

/* Create and destroy a completion channel. poll() on its fd does not poll the device. */
struct ibv_comp_channel* uroce_create_comp_channel(struct ibv_context* context);
int uroce_destroy_comp_channel(struct ibv_comp_channel* channel);
/* Create, resize and destroy a completion queue. */
struct ibv_cq* uroce_create_cq(struct ibv_context* context, int cqe, void* cq_context,
                               struct ibv_comp_channel* channel, int comp_vector);
int uroce_resize_cq(struct ibv_cq* cq, int cqe);
int uroce_destroy_cq(struct ibv_cq* cq);
/* Polls the device until the channel has a completion event. Returns 0, or -1 with errno set. */
int uroce_get_cq_event(struct ibv_comp_channel* channel, struct ibv_cq** cq, void** cq_context);
/* Acknowledges completion events. Destroying a CQ waits until all that were taken are. */
void uroce_ack_cq_events(struct ibv_cq* cq, unsigned int nevents);

/* Create, modify, query and destroy a shared receive queue. */
struct ibv_srq* uroce_create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* attr);
int uroce_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int attr_mask);
int uroce_query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr);
int uroce_destroy_srq(struct ibv_srq* srq);

/* Creates a queue pair, in the state RESET. */
struct ibv_qp* uroce_create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* attr);
/* Returns the handle for ibv_wr_*, if the QP was created with IBV_QP_INIT_ATTR_SEND_OPS_FLAGS. */
struct ibv_qp_ex* uroce_qp_to_qp_ex(struct ibv_qp* qp);
/* Changes a QP's state and attributes. If it fails, it has changed nothing. */
int uroce_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask);
/* Reads a QP's state and attributes. uroce_query_qp_status() tells more. */
int uroce_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask,
                   struct ibv_qp_init_attr* init_attr);
/* Destroys a QP. */
int uroce_destroy_qp(struct ibv_qp* qp);

/* Creates an address handle. Unlike Linux, it does not wait for ARP or neighbour discovery. */
struct ibv_ah* uroce_create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr);
/* Fills in the address of a received datagram's sender. Returns 0, or -1 with errno set. */
int uroce_init_ah_from_wc(struct ibv_context* context, uint8_t port_num, struct ibv_wc* wc,
                          struct ibv_grh* grh, struct ibv_ah_attr* attr);
/* Creates an address handle for a received datagram's sender. */
struct ibv_ah* uroce_create_ah_from_wc(struct ibv_pd* pd, struct ibv_wc* wc, struct ibv_grh* grh,
                                       uint8_t port_num);
/* Destroys an address handle. */
int uroce_destroy_ah(struct ibv_ah* ah);
/* Attach a UD QP to a multicast group, and detach it. The port joins and leaves by IGMP or MLD. */
int uroce_attach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid);
int uroce_detach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid);

/* The ibv_ forms of the next four are inline in <infiniband/verbs.h>, but may call libibverbs, so
 * use these in their place. The two queries are inline here too, because the size of their structs
 * depends on the rdma-core that the program is compiled with. */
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

/* Create a QP with a chosen number, and register an MR with a chosen key, for a peer that has them
 * built in, such as an FPGA. They fail with EADDRINUSE if the number, or the top 24 bits of the
 * key, are in use. */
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
/* Adds a FLUSH to the batch, as ibv_wr_flush() does. Only the thread that called ibv_wr_start() may
 * call it, and ibv_wr_complete() reports any error. */
void uroce_wr_flush(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, size_t length,
                    uint8_t type, uint8_t level);

#ifdef __cplusplus
}
#endif

#endif
