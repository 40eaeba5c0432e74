/* Opening a device on a DPDK port or a UDP socket, and managing that port. Any thread may call any
 * function: see <uroce/uroce.h>. <uroce/device.h> explains the structs that start with `size`. */
#ifndef UROCE_PORT_H
#define UROCE_PORT_H

#include <uroce/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* IEEE 802.3x pause frames. */
enum uroce_pause {
  UROCE_PAUSE_DEFAULT = 0, /* leave the port's setting unchanged */
  UROCE_PAUSE_OFF = 1,
  UROCE_PAUSE_RX = 2, /* obey the peer's pause frames */
  UROCE_PAUSE_TX = 3, /* send them when the receive buffer fills */
  UROCE_PAUSE_BOTH = 4,
};

enum uroce_port_flags {
  /* Lets every frame through the port's filters. By default only its own MAC and groups pass. */
  UROCE_PORT_PROMISCUOUS = 1 << 0,
  /* With `pools`: the application answers ARP, neighbour discovery and ping for the device's
   * addresses, and reports its multicast groups. The device only resolves its own neighbours. */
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
  /* An ethdev port that has been probed and not started. The device configures, starts and finally
   * closes it, unless `pools` is set. */
  uint16_t port_id;
  /* The VLAN that the addresses are on, 1 to 4094; 0 is none. */
  uint16_t vlan_id;
  /* A list of default gateways: at most one for IPv4 and one for IPv6. */
  const char* gateway;
  /* A list of static neighbour entries, such as "192.0.2.2=02:00:00:00:00:02". */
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
  /* The number of engines, up to 32; 1 by default. Each has a receive and a transmit queue.
   * `lcores`, `pools` and `tx_queues` are each NULL, or an array with one item for each engine. */
  uint64_t engines;
  /* The lcore that will poll each engine. The engine's memory is put on that lcore's NUMA node, or
   * by default on the port's. */
  const unsigned int* lcores;
  /* Set this if the application owns the port. It has started the port, and passes received frames
   * to uroce_filter_burst(). Each engine takes the mbufs that it sends from its pool here. */
  struct rte_mempool* const* pools;
  /* With `pools`: the transmit queues to send on, in place of uroce_collect_burst(). */
  const uint16_t* tx_queues;
  /* A callback that replaces `gateway`, ARP and neighbour discovery. It writes the next hop's MAC
   * (six bytes) and returns 0; or returns EINPROGRESS to make the QP wait; or returns any other
   * errno if the destination is unreachable. Its answers are cached until uroce_forget_next_hops().
   * It runs in a thread that polls an engine, never in two at once, and must not call this
   * library. */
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

/* Opens a device on a port. Call rte_eal_init() first, unless port->udp is set. `device` may be
 * NULL, for the defaults. Returns the device's context, or NULL with errno set; uroce_last_error()
 * then says why. */
struct ibv_context* uroce_open_device(const struct uroce_port_attr* port,
                                      const struct uroce_device_attr* device);

/* Each call below returns 0 or an errno. */

/* Adds an IP address such as "192.0.2.7/24" to the port, at the lowest free GID index. */
int uroce_add_address(struct ibv_context* context, const char* address);
/* Removes an address, which needs no prefix length. The other GIDs keep their indices. */
int uroce_remove_address(struct ibv_context* context, const char* address);

/* Adds a static neighbour entry, or deletes the address's entry if `mac` is NULL. */
int uroce_set_neighbour(struct ibv_context* context, const char* address, const char* mac);

struct uroce_neighbour {
  size_t size;
  union ibv_gid address;
  /* "asking" or "failed", with no MAC; "trusted", "stale", "checking" or "permanent". */
  const char* state;
  uint8_t mac[6];
  uint8_t reserved[2]; /* 0 */
};

/* Walks the neighbour table in order of address. Fills in the entry that follows `after`, or the
 * first if `after` is NULL. Fails with ENOENT past the last. `after` may point into `neighbour`. */
int uroce_query_neighbour(struct ibv_context* context, const union ibv_gid* after,
                          struct uroce_neighbour* neighbour);

/* These stop, start and reset the port. QPs survive, unless the port stays down until their retries
 * run out. The library itself carries out a reset that the driver asks for, as when the physical
 * function of an SR-IOV virtual function was reset. */
int uroce_stop_port(struct ibv_context* context);
int uroce_start_port(struct ibv_context* context);
int uroce_reset_port(struct ibv_context* context);

/* Faults to inject into the frames that the port sends. Each is a probability from 0 to 1. */
struct uroce_impairment {
  size_t size;
  uint64_t seed;
  double loss;
  double duplication;
  double reordering;
  double corruption;
};

/* Starts injecting those faults, or stops if `impairment` is NULL. */
int uroce_set_impairment(struct ibv_context* context, const struct uroce_impairment* impairment);

#ifdef __cplusplus
}
#endif

#endif
