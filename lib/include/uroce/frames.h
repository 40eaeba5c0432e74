/* Seeing, dropping and injecting the frames of a device on a DPDK port, for tools that capture them
 * or test a peer. Each function returns 0 or an errno, and any thread may call it: see
 * <uroce/uroce.h>. */
#ifndef UROCE_FRAMES_H
#define UROCE_FRAMES_H

#include <uroce/device.h>

#ifdef __cplusplus
extern "C" {
#endif

enum uroce_direction {
  UROCE_DIRECTION_RX = 0,
  UROCE_DIRECTION_TX = 1,
};

/* Installs a hook that sees each Ethernet frame, RoCE or not, that the port receives or sends, with
 * its VLAN tag and without its FCS. The hook returns non-zero to pass the frame, or 0 to drop it.
 * It does not see frames that the device sends to itself, since those never reach the port.
 *
 * The hook runs in the thread that polls the engine, and so in several threads at once if there are
 * several engines. Of this library, it may call only uroce_inject_frame() on its own device.
 *
 * NULL removes the hook. When that call returns, the hook is no longer running. */
int uroce_set_frame_hook(struct ibv_context* context,
                         int (*hook)(void* argument, enum uroce_direction direction,
                                     const void* frame, size_t size),
                         void* argument);

/* Queues a copy of a frame. The device's next poll sends it unchanged (TX), or receives it as if it
 * came from the port (RX). The hook does not see it. A frame that the hook injects goes ahead of
 * the frame that the hook is handling. Fails with EMSGSIZE if the frame is too long for the port,
 * and with ENOBUFS if the queue is full. */
int uroce_inject_frame(struct ibv_context* context, enum uroce_direction direction,
                       const void* frame, size_t size);

/* The addresses and VLAN to put in the headers of a frame. */
struct uroce_next_hop {
  size_t size;
  union ibv_gid source; /* the port's address on that route */
  uint8_t source_mac[6];
  uint8_t mac[6];  /* of the destination, or of the router to it */
  int32_t vlan_id; /* -1 for no tag */
};

/* Looks up the route and neighbour for an address such as "192.0.2.7". Fails with EINPROGRESS while
 * ARP or neighbour discovery is under way: poll the device and call again. Fails with EHOSTUNREACH
 * if there is no route or no answer. */
int uroce_query_next_hop(struct ibv_context* context, const char* address,
                         struct uroce_next_hop* hop);

#ifdef __cplusplus
}
#endif

#endif
