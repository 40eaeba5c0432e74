/* Opening a device on a DPDK port or a UDP socket. device.h explains the structs that start with
 * `size`. */
#ifndef UROCE_PORT_H
#define UROCE_PORT_H

#include <uroce/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* IEEE 802.3x pause frames. */
enum uroce_pause {
  UROCE_PAUSE_DEFAULT = 0, /* as the port has it */
  UROCE_PAUSE_OFF = 1,
  UROCE_PAUSE_RX = 2, /* obey the peer's */
  UROCE_PAUSE_TX = 3, /* send them when the receive buffer fills */
  UROCE_PAUSE_BOTH = 4,
};

enum uroce_port_flags {
  /* Lets every frame through the port's filters. By default only its own MAC and groups pass. */
  UROCE_PORT_PROMISCUOUS = 1 << 0,
  /* With `pools`: the application answers ARP, neighbour discovery and ping for the device's
   * addresses, and reports its multicast groups. The device only asks and learns. */
  UROCE_PORT_APPLICATION_ANSWERS = 1 << 1,
  /* With `udp`: one packet to a datagram, with UDP checksum 0. It is several times slower. */
  UROCE_PORT_UDP_NO_OFFLOAD = 1 << 2,
  /* Sets up receive interrupts, for uroce_wait_engine() and the progress thread to sleep on. A port
   * whose driver has none opens all the same. */
  UROCE_PORT_INTERRUPTS = 1 << 3,
  /* Turns on priority flow control for `pfc_priority`, in place of pause frames. */
  UROCE_PORT_PFC = 1 << 4,
};

struct rte_mempool;

/* A list is one string with commas between its items. */
struct uroce_port_attr {
  size_t size;
  /* A list of addresses with prefix lengths, such as "192.0.2.1/24,2001:db8::1/64". The port also
   * has a link-local IPv6 address, which is GID 0. GID 1 is the first IPv4 address. */
  const char* address;
  /* The largest IP packet. By default the port's own, which is 1500 for most virtual ports. */
  uint32_t mtu;
  /* An ethdev port that has been probed and not started. The device configures and starts it, and
   * closes it in the end. But see `pools`. */
  uint16_t port_id;
  /* The VLAN that the addresses are on, 1 to 4094; 0 is none. */
  uint16_t vlan_id;
  /* A list of routers to all other networks: at most one for IPv4 and one for IPv6. */
  const char* gateway;
  /* A list of neighbours that are never asked for, such as "192.0.2.2=02:00:00:00:00:02". */
  const char* neighbours;
  /* Replaces the port's own MAC address. */
  const char* mac;
  /* Makes a kernel interface of this name, which carries all of the port's other traffic. */
  const char* tap;
  /* Runs on this kernel interface instead of on `port_id`. Addresses, routes, neighbours, MTU and
   * link state follow the kernel's, so of the other fields only `pool_size` and `rx_descriptors`
   * may be set. */
  const char* interface;
  uint32_t rx_descriptors;
  uint32_t tx_descriptors;
  uint32_t pool_size; /* in mbufs */
  uint32_t pause;     /* enum uroce_pause */
  uint64_t flags;     /* enum uroce_port_flags */
  /* How many engines, up to 32; 1 by default. Each has a receive and a transmit queue, and an item
   * in each of the three arrays below that is not NULL. */
  uint64_t engines;
  /* The lcores that will poll them, for their NUMA nodes. By default all are on the port's. */
  const unsigned int* lcores;
  /* Leaves the port to the application, which has started it and gives us its frames with
   * uroce_filter_burst(). The engines send mbufs of these pools. */
  struct rte_mempool* const* pools;
  /* With `pools`: the transmit queues to send on, in place of uroce_collect_burst(). */
  const uint16_t* tx_queues;
  /* Takes the place of `gateway`, ARP and neighbour discovery. It fills in the six bytes of the MAC
   * and returns 0, or returns EINPROGRESS to make the QP wait, or any other errno if there is no
   * way there. Each answer stands until uroce_forget_next_hops(). It runs in whichever thread
   * drives an engine, one at a time, and must call nothing of this library. */
  int (*next_hop)(void* argument, const union ibv_gid* destination, uint8_t* mac);
  void* next_hop_argument;
  /* With UROCE_PORT_PFC: the IEEE 802.1p priority, 0 to 7. */
  uint64_t pfc_priority;
  /* Runs on UDP sockets instead of on `port_id`, with no EAL and no privilege. It names an address
   * of this host, or an interface for all of its addresses. Routes, MTU and link state follow the
   * kernel's, so of the other fields only `udp_buffer` and UROCE_PORT_UDP_NO_OFFLOAD may be set. */
  const char* udp;
  /* The receive buffer to ask for, in bytes: 4 MiB by default. net.core.rmem_max caps it. */
  uint64_t udp_buffer;
};

/* The EAL must be running, except for `udp`. `device` may be NULL. On failure returns NULL and sets
 * errno, and uroce_last_error() says why. */
struct ibv_context* uroce_open_device(const struct uroce_port_attr* port,
                                      const struct uroce_device_attr* device);

/* Each call below returns 0 or an errno. */

/* `address` is like "192.0.2.7/24"; removal needs no length. The other GIDs keep their indices. */
int uroce_add_address(struct ibv_context* context, const char* address);
int uroce_remove_address(struct ibv_context* context, const char* address);

/* Makes a permanent neighbour, or forgets a neighbour if `mac` is NULL. */
int uroce_set_neighbour(struct ibv_context* context, const char* address, const char* mac);

struct uroce_neighbour {
  size_t size;
  union ibv_gid address;
  /* "asking" or "failed", with no MAC; "trusted", "stale", "checking" or "permanent". */
  const char* state;
  uint8_t mac[6];
  uint8_t reserved[2]; /* 0 */
};

/* Gives the neighbour whose address is the next above `after`, or the first if that is NULL. Fails
 * with ENOENT past the last. `after` may point into `neighbour`. */
int uroce_query_neighbour(struct ibv_context* context, const union ibv_gid* after,
                          struct uroce_neighbour* neighbour);

/* QPs outlive all three, but their retries run out if the port stays down for long. A reset that
 * the driver asks for, as on an SR-IOV function whose parent was reset, happens by itself. */
int uroce_stop_port(struct ibv_context* context);
int uroce_start_port(struct ibv_context* context);
int uroce_reset_port(struct ibv_context* context);

/* Faults put on the frames that the port sends. Each is a probability from 0 to 1. */
struct uroce_impairment {
  size_t size;
  uint64_t seed;
  double loss;
  double duplication;
  double reordering;
  double corruption;
};

/* NULL ends the faults. */
int uroce_set_impairment(struct ibv_context* context, const struct uroce_impairment* impairment);

#ifdef __cplusplus
}
#endif

#endif
