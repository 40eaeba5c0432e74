/* Living inside a DPDK application: its bursts, its next hops, its service cores and its pools. */
#ifndef UROCE_EMBED_H
#define UROCE_EMBED_H

#include <uroce/port.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_mbuf;

/* The next two are for a port that the application owns. One thread at a time may call each for an
 * engine. Neither polls the engine or waits for it. Both fail with -EINVAL, and touch no mbuf, if
 * there is no such engine or the device was not opened for that. */

/* Takes the RoCE frames that are addressed to the device out of a received burst, for the engine's
 * next polls. Returns how many mbufs are left; they are at the front, untouched and in order. */
int uroce_filter_burst(struct ibv_context* context, unsigned int engine, struct rte_mbuf** mbufs,
                       uint16_t count);

/* Without `tx_queues`: gives up to `room` frames to send, and returns how many. Each is one direct
 * mbuf of the engine's pool that nothing else refers to, as fast-free requires. */
int uroce_collect_burst(struct ibv_context* context, unsigned int engine, struct rte_mbuf** mbufs,
                        uint16_t room);

/* How many nanoseconds may pass before the engine must be polled again, unless a frame arrives or a
 * verb is called meanwhile; 0 if it has work now. It is for a loop that sleeps in a way of its own.
 * Fails with -EINVAL if there is no such engine. */
int64_t uroce_engine_timeout(struct ibv_context* context, unsigned int engine);

/* Sleeps until the engine should be polled again, or for `timeout_ns` if that is sooner and not
 * negative. Call it after a poll that found nothing, and poll when it returns, which may be early.
 * With UROCE_PORT_INTERRUPTS a frame ends the sleep; otherwise it lasts 1 ms at most. Work that
 * another thread posts meanwhile may wait 4 ms. Returns 0, or an errno such as EINTR. */
int uroce_wait_engine(struct ibv_context* context, unsigned int engine, int64_t timeout_ns);

/* Says that `next_hop` of uroce_port_attr may now answer differently. Returns 0 or an errno. */
int uroce_forget_next_hops(struct ibv_context* context);

/* Makes a DPDK service that polls the engine, named like "uroce0_engine0". Map it to a service
 * lcore and set its run state. Closing the device stops it. Returns 0 or an errno. */
int uroce_engine_service(struct ibv_context* context, unsigned int engine, uint32_t* service_id);

/* One region over all the mbufs of a pool, at their virtual addresses. That includes each struct
 * rte_mbuf, so give remote access only to a peer that is trusted with the process. */
struct ibv_mr* uroce_reg_mbuf_pool(struct ibv_pd* pd, struct rte_mempool* pool, int access);

#ifdef __cplusplus
}
#endif

#endif
