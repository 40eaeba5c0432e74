/* The connection manager (CM). Each uroce_cm_X has the signature, events and man page of rdma_X,
 * unless its comment says otherwise. A function that returns int returns 0, or -1 with errno set;
 * uroce_last_error() then says why. Any thread may call any function: see <uroce/uroce.h>.
 *
 * Never pass these objects to a function that librdmacm exports. The inline rdma_get_local_addr()
 * and rdma_get_peer_addr() work unchanged. Destroy ids and channels before closing their device. */
#ifndef UROCE_CM_H
#define UROCE_CM_H

#include <rdma/rdma_cma.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Creates an event channel whose ids all belong to this device. Returns NULL and sets errno on
 * failure. The channel's fd is readable while an event is queued, but events arrive only while some
 * thread polls the device: see uroce_poll(). */
struct rdma_event_channel* uroce_cm_create_event_channel(struct ibv_context* context);
/* Destroys a channel. Fails with EBUSY while the channel has ids. */
int uroce_cm_destroy_event_channel(struct rdma_event_channel* channel);

/* Polls the device until the channel has an event, and takes that event. If the channel's fd is
 * O_NONBLOCK, polls once, and fails with EAGAIN if there is no event. */
int uroce_cm_get_event(struct rdma_event_channel* channel, struct rdma_cm_event** event);
/* Frees an event. Call it once for each event that uroce_cm_get_event() gave. */
int uroce_cm_ack_event(struct rdma_cm_event* event);
/* Returns the name of an event type. */
const char* uroce_cm_event_str(enum rdma_cm_event_type event);
/* Returns a sentence that explains the event's status and, for a failure, what to check. */
const char* uroce_cm_status_str(const struct rdma_cm_event* event);

/* Creates an id that reports its events on `channel`. Synchronous ids are not offered, so `channel`
 * must not be NULL. */
int uroce_cm_create_id(struct rdma_event_channel* channel, struct rdma_cm_id** id, void* context,
                       enum rdma_port_space ps);
/* Destroys an id without waiting; later polls of the device tell the peer. An event of the id that
 * was already taken must still be acknowledged. Until then the event's `id` can be read, but any
 * call on that id fails. */
int uroce_cm_destroy_id(struct rdma_cm_id* id);
/* Moves an id to another channel of the same device. */
int uroce_cm_migrate_id(struct rdma_cm_id* id, struct rdma_event_channel* channel);

/* Options at level RDMA_OPTION_ID, beside TOS, REUSEADDR, AFONLY and ACK_TIMEOUT. Each is a
 * uint8_t. A listener passes them on to its connections. */
enum {
  /* Time to wait for a CM reply: 4.096 us * 2^value, for 0 to 31. The default, 20, is 4.3 s. */
  UROCE_CM_OPTION_RESPONSE_TIMEOUT = 0x100,
  /* How many times an unanswered CM message is resent, from 0 to 15. The default is 15. */
  UROCE_CM_OPTION_RETRIES = 0x101,
};
/* Sets one of the options above on an id. */
int uroce_cm_set_option(struct rdma_cm_id* id, int level, int optname, const void* optval,
                        size_t optlen);

/* Binds an id to a local address and CM port. Port 0 picks a free one. */
int uroce_cm_bind_addr(struct rdma_cm_id* id, const struct sockaddr* addr);
/* Starts to resolve the peer's address. The outcome is the event ADDR_RESOLVED or ADDR_ERROR. */
int uroce_cm_resolve_addr(struct rdma_cm_id* id, const struct sockaddr* src_addr,
                          const struct sockaddr* dst_addr, int timeout_ms);
/* Starts to resolve the route. The outcome is the event ROUTE_RESOLVED or ROUTE_ERROR. */
int uroce_cm_resolve_route(struct rdma_cm_id* id, int timeout_ms);

/* Each creates the id's QP, which the CM then moves through INIT, RTR and RTS. The PD, and the CQs
 * that the QP's type needs, must not be NULL. The id takes the QP's type, which must be RC, UC or
 * XRC for RDMA_PS_TCP, and UD for RDMA_PS_UDP. */
int uroce_cm_create_qp(struct rdma_cm_id* id, struct ibv_pd* pd, struct ibv_qp_init_attr* attr);
int uroce_cm_create_qp_ex(struct rdma_cm_id* id, struct ibv_qp_init_attr_ex* attr);
/* Destroys the id's QP. Unlike rdma_destroy_qp(), it reports failure. */
int uroce_cm_destroy_qp(struct rdma_cm_id* id);

/* Listens for connection requests. Each is a CONNECT_REQUEST event with a new id, whose `qp_type`
 * is the type that the peer asks for. */
int uroce_cm_listen(struct rdma_cm_id* id, int backlog);
/* Sends a connection request. The outcome is an event, such as ESTABLISHED or REJECTED. */
int uroce_cm_connect(struct rdma_cm_id* id, const struct rdma_conn_param* conn_param);
/* Accepts a request. `id` is the new id of the CONNECT_REQUEST event. */
int uroce_cm_accept(struct rdma_cm_id* id, const struct rdma_conn_param* conn_param);
/* Rejects a request. */
int uroce_cm_reject(struct rdma_cm_id* id, const void* private_data, uint8_t private_data_len);
/* Starts to end a connection. Each end gets the event DISCONNECTED. */
int uroce_cm_disconnect(struct rdma_cm_id* id);

/* For a QP whose state the caller changes itself, and names in conn_param->qp_num: fills in the
 * attributes and mask that take the QP to qp_attr->qp_state. If the QP is not RC, set the id's
 * `qp_type` first. rdma_notify() has no counterpart, because the device itself notices data that
 * arrives before the handshake has ended. */
int uroce_cm_init_qp_attr(struct rdma_cm_id* id, struct ibv_qp_attr* qp_attr, int* qp_attr_mask);
/* Ends the handshake at a client with such a QP, after the event CONNECT_RESPONSE. */
int uroce_cm_establish(struct rdma_cm_id* id);

/* Each joins a multicast group. The outcome is the event MULTICAST_JOIN or MULTICAST_ERROR. */
int uroce_cm_join_multicast(struct rdma_cm_id* id, const struct sockaddr* addr, void* context);
int uroce_cm_join_multicast_ex(struct rdma_cm_id* id,
                               const struct rdma_cm_join_mc_attr_ex* mc_join_attr, void* context);
/* Leaves a multicast group. */
int uroce_cm_leave_multicast(struct rdma_cm_id* id, const struct sockaddr* addr);

#ifdef __cplusplus
}
#endif

#endif
