/* The connection manager. Each uroce_cm_X has the signature, events and man page of rdma_X unless
 * its comment says otherwise: it returns 0, or -1 with errno set, and uroce_last_error() says why.
 *
 * Never pass these objects to a function that librdmacm exports. The inline rdma_get_local_addr()
 * and rdma_get_peer_addr() work as they are. Destroy ids and channels before their device. */
#ifndef UROCE_CM_H
#define UROCE_CM_H

#include <rdma/rdma_cma.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The channel's ids belong to this device. Its fd is readable while an event waits, but events
 * come only while some thread drives the engine: see uroce_poll(). */
struct rdma_event_channel* uroce_cm_create_event_channel(struct ibv_context* context);
/* Fails with EBUSY while the channel has ids. */
int uroce_cm_destroy_event_channel(struct rdma_event_channel* channel);

/* Drives the engine until there is an event. With O_NONBLOCK on the channel's fd it takes one step
 * of the engine, and fails with EAGAIN if there is none. */
int uroce_cm_get_event(struct rdma_event_channel* channel, struct rdma_cm_event** event);
int uroce_cm_ack_event(struct rdma_cm_event* event);
const char* uroce_cm_event_str(enum rdma_cm_event_type event);
/* What an event's status means, and what to check if it is a failure. */
const char* uroce_cm_status_str(const struct rdma_cm_event* event);

/* `channel` may not be NULL: there are no synchronous ids. */
int uroce_cm_create_id(struct rdma_event_channel* channel, struct rdma_cm_id** id, void* context,
                       enum rdma_port_space ps);
/* Never waits: the device tells the peer for as long as it is polled. An event of the id that has
 * not been acknowledged must still be; until then its `id` can be read, and calls on it fail. */
int uroce_cm_destroy_id(struct rdma_cm_id* id);
/* To another channel of the same device. */
int uroce_cm_migrate_id(struct rdma_cm_id* id, struct rdma_event_channel* channel);

/* Options at level RDMA_OPTION_ID, beside TOS, REUSEADDR, AFONLY and ACK_TIMEOUT. Each is a
 * uint8_t. A listener passes them on to its connections. */
enum {
  /* An answer may take 4.096 us * 2^value, from 0 to 31. By default 20, which is 4.3 s. */
  UROCE_CM_OPTION_RESPONSE_TIMEOUT = 0x100,
  /* How often a message is sent again, from 0 to 15. By default 15. */
  UROCE_CM_OPTION_RETRIES = 0x101,
};
int uroce_cm_set_option(struct rdma_cm_id* id, int level, int optname, const void* optval,
                        size_t optlen);

int uroce_cm_bind_addr(struct rdma_cm_id* id, const struct sockaddr* addr);
int uroce_cm_resolve_addr(struct rdma_cm_id* id, const struct sockaddr* src_addr,
                          const struct sockaddr* dst_addr, int timeout_ms);
int uroce_cm_resolve_route(struct rdma_cm_id* id, int timeout_ms);

/* The id moves this QP from state to state. `pd` and the CQs that the QP's type needs may not be
 * NULL. The type also becomes the id's: RC, UC or XRC for RDMA_PS_TCP, UD for RDMA_PS_UDP. */
int uroce_cm_create_qp(struct rdma_cm_id* id, struct ibv_pd* pd, struct ibv_qp_init_attr* attr);
int uroce_cm_create_qp_ex(struct rdma_cm_id* id, struct ibv_qp_init_attr_ex* attr);
/* Unlike rdma_destroy_qp(), it has a result. */
int uroce_cm_destroy_qp(struct rdma_cm_id* id);

/* A request's new id has the QP type that the peer asks for in its `qp_type`. */
int uroce_cm_listen(struct rdma_cm_id* id, int backlog);
int uroce_cm_connect(struct rdma_cm_id* id, const struct rdma_conn_param* conn_param);
int uroce_cm_accept(struct rdma_cm_id* id, const struct rdma_conn_param* conn_param);
int uroce_cm_reject(struct rdma_cm_id* id, const void* private_data, uint8_t private_data_len);
int uroce_cm_disconnect(struct rdma_cm_id* id);

/* For a QP that the caller moves itself, named in conn_param->qp_num. If it is not RC, set the
 * id's `qp_type` first. There is no counterpart of rdma_notify(): the device sees for itself when
 * data overtakes the handshake. */
int uroce_cm_init_qp_attr(struct rdma_cm_id* id, struct ibv_qp_attr* qp_attr, int* qp_attr_mask);
int uroce_cm_establish(struct rdma_cm_id* id);

int uroce_cm_join_multicast(struct rdma_cm_id* id, const struct sockaddr* addr, void* context);
int uroce_cm_join_multicast_ex(struct rdma_cm_id* id,
                               const struct rdma_cm_join_mc_attr_ex* mc_join_attr, void* context);
int uroce_cm_leave_multicast(struct rdma_cm_id* id, const struct sockaddr* addr);

#ifdef __cplusplus
}
#endif

#endif
