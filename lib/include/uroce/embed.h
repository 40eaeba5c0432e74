/* Running a device inside a DPDK application: in its packet loop, with its routes, service cores
 * and mbuf pools. Any thread may call any function unless its comment says otherwise: see
 * <uroce/uroce.h>. */
#ifndef UROCE_EMBED_H
#define UROCE_EMBED_H

#include <uroce/port.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_mbuf;

/* The next two functions are for a port that the application owns (uroce_port_attr.pools). For each
 * engine, one thread at a time may filter and one may collect. Neither function polls the engine or
 * waits for it. Both return -EINVAL, and touch no mbuf, if there is no such engine or the device
 * was not opened for this use. */

/* Removes the RoCE frames that are addressed to the device from a received burst, and queues them
 * for the engine. Returns how many mbufs are left for the application; they are at the front of
 * `mbufs`, unchanged and in order. */
int uroce_filter_burst(struct ibv_context* context, unsigned int engine, struct rte_mbuf** mbufs,
                       uint16_t count);

/* Fetches up to `room` frames for the application to send, and returns how many. It is for a device
 * without `tx_queues`. Each frame is one direct mbuf of the engine's pool with no other reference,
 * as RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE requires. */
int uroce_collect_burst(struct ibv_context* context, unsigned int engine, struct rte_mbuf** mbufs,
                        uint16_t room);

/* For a loop that sleeps by its own means. Returns how many nanoseconds may pass before the engine
 * must be polled again, 0 if it has work now, or -EINVAL if there is no such engine. A frame that
 * arrives, or a verb that is called, makes the answer out of date. */
int64_t uroce_engine_timeout(struct ibv_context* context, unsigned int engine);

/* Sleeps until the engine should be polled again, or for `timeout_ns` if that is sooner and not
 * negative. Call it after a poll that found nothing, and poll when it returns, which may be early.
 * With UROCE_PORT_INTERRUPTS a frame ends the sleep; otherwise it lasts 1 ms at most. Work that
 * another thread posts meanwhile may wait 4 ms. Returns 0, or an errno: EINTR after a signal, and
 * EINVAL if there is no such engine or the device has a progress thread. */
int uroce_wait_engine(struct ibv_context* context, unsigned int engine, int64_t timeout_ns);

/* Discards the cached answers of uroce_port_attr.next_hop, so that the device asks again. Call it
 * when a route changes or a pending one is resolved. Returns 0 or an errno. */
int uroce_forget_next_hops(struct ibv_context* context);

/* Registers a DPDK service that polls the engine, named like "uroce0_engine0", and stores its id.
 * The caller maps it to a service lcore and sets its run state. Closing the device stops it.
 * Returns 0 or an errno; a single-threaded device gives EINVAL. */
int uroce_engine_service(struct ibv_context* context, unsigned int engine, uint32_t* service_id);

/* Registers all the mbufs of a pool as one MR, at their virtual addresses. Returns NULL and sets
 * errno on failure. The MR covers each struct rte_mbuf too, so give remote access only to a peer
 * that you trust with the whole process. */
struct ibv_mr* uroce_reg_mbuf_pool(struct ibv_pd* pd, struct rte_mempool* pool, int access);

#ifdef __cplusplus
}
#endif

#endif
