/* Opening a device on a DPDK port. device.h explains the structs that start with `size`. */
#ifndef UROCE_PORT_H
#define UROCE_PORT_H

#include <uroce/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Faults put on the frames that the port sends. Each is a probability from 0 to 1. */
struct uroce_impairment {
  size_t size;
  uint64_t seed;
  double loss;
  double duplication;
  double reordering;
  double corruption;
};

struct uroce_port_attr {
  size_t size;
  /* The port's address and prefix length, such as "192.0.2.1/24". */
  const char* address;
  /* The largest IP packet. By default the port's own, which is 1500 for most virtual ports. */
  uint32_t mtu;
  /* An ethdev port that has been probed and not started. The device configures and starts it. */
  uint16_t port_id;
};

/* The EAL must be running. `device` may be NULL. On failure returns NULL and sets errno, and
 * uroce_last_error() says why. */
struct ibv_context* uroce_open_device(const struct uroce_port_attr* port,
                                      const struct uroce_device_attr* device);

/* NULL ends the faults. Returns 0 or an errno. */
int uroce_set_impairment(struct ibv_context* context, const struct uroce_impairment* impairment);

#ifdef __cplusplus
}
#endif

#endif
