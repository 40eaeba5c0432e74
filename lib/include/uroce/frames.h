/* The frames of a device that is on a DPDK port, for tools that capture them or test a peer.
 * Each call returns 0 or an errno. */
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

/* The hook sees each Ethernet frame, RoCE or not, as it comes from the port or goes to it, with its
 * VLAN tag and without its FCS. Returns non-zero to let it go on, or 0 to drop it.
 *
 * It runs in whichever thread drives the engine, and so in several at once if there are several
 * engines. The only call of this library that it may make is uroce_inject_frame() on its device.
 *
 * NULL removes the hook, which is not running any more when this returns. Frames that the device
 * sends to itself never reach the port, and so are not seen. */
int uroce_set_frame_hook(struct ibv_context* context,
                         int (*hook)(void* argument, enum uroce_direction direction,
                                     const void* frame, size_t size),
                         void* argument);

/* Copies a frame, to be sent as it is or to be received as if from the port, when the device is
 * next polled. The hook does not see it. Injected from the hook, it goes ahead of the hook's frame.
 * Fails with EMSGSIZE if it does not fit the port, and with ENOBUFS while too many are waiting. */
int uroce_inject_frame(struct ibv_context* context, enum uroce_direction direction,
                       const void* frame, size_t size);

/* What it takes to address a frame. */
struct uroce_next_hop {
  size_t size;
  union ibv_gid source; /* the port's address on that route */
  uint8_t source_mac[6];
  uint8_t mac[6];  /* of the destination, or of the router to it */
  int32_t vlan_id; /* -1 for no tag */
};

/* `address` is like "192.0.2.7". Fails with EINPROGRESS while the neighbour is being asked for:
 * poll the device and call again. Fails with EHOSTUNREACH if there is no route or no answer. */
int uroce_query_next_hop(struct ibv_context* context, const char* address,
                         struct uroce_next_hop* hop);

#ifdef __cplusplus
}
#endif

#endif
