// How to set a port up, worked out from its capabilities and from what is known of its driver.
#pragma once

#include <string>

#include "pmd/ethdev/dpdk.h"
#include "pmd/ethdev/driver.h"
#include "pmd/ethdev/options.h"

namespace uroce::pmd {

struct Plan {
  /// Such as "port 0 (net_memif0)".
  std::string label;
  uint16_t port_id = 0;
  DriverTraits driver;
  /// Of the kernel's interface on the same device, as mlx5 and AF_PACKET have one; else 0.
  uint32_t interface_index = 0;
  bool is_bond = false;
  /// How many ports fill their rings from each pool: a bond's members, or 1.
  uint32_t members = 1;
  /// The NUMA node of each engine, or SOCKET_ID_ANY.
  std::vector<int> sockets;
  bool is_memif_client = false;
  /// The port itself if it is a memif, or else those members of a bond that are.
  std::vector<uint16_t> memif_ports;
  MacAddress mac;
  uint32_t mtu = 0;
  rte_eth_conf conf{};
  /// On the application's port, these size the rings between it and each engine.
  uint16_t rx_descriptors = 0;
  uint16_t tx_descriptors = 0;
  /// Of an mbuf, without its headroom.
  uint32_t buffer_size = 0;
  uint32_t pool_size = 0;
  /// The most of a pool that the driver may take for receiving, and still leave enough to send.
  uint32_t rx_mbufs = 0;
  uint32_t cache_size = 0;
  uint32_t pool_flags = 0;
  /// Mbufs are taken and freed only by whoever owns the engine.
  bool pool_is_private = false;

  /// Throws an Error that names `what`, if `result` is a negative errno.
  void require(int result, std::string_view what) const;
  /// Throws Error unless the application has started its port.
  void require_started() const;
};

/// Throws Error if the port is missing or cannot do what is asked.
Plan make_plan(const EthdevOptions& options);

/// Grows the pools for a driver that takes more mbufs than was planned.
void double_rx_mbufs(Plan& plan);

}  // namespace uroce::pmd
