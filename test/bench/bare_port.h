// DPDK's first port, driven as plainly as can be. It shares no code with the stack that it judges.
#pragma once

#include <rte_ethdev.h>

#include <string_view>

#include "roce/base/error.h"
#include "roce/wire/inet.h"

namespace uroce::bench {

inline constexpr uint16_t kBurst = 32;

class BarePort {
 public:
  BarePort() {
    if (rte_eth_dev_count_avail() == 0) refuse(ENODEV, "there is no port: name one with --vdev");
    rte_eth_dev_info info{};
    must(rte_eth_dev_info_get(kPort, &info), "ask what the port is");
    pool_ = std::string_view(info.driver_name) == "net_af_xdp" ? make_xdp_pool() : make_pool(info);
    must(pool_ == nullptr ? -rte_errno : 0, "make the mbuf pool");
    const rte_eth_conf defaults{};
    must(rte_eth_dev_configure(kPort, 1, 1, &defaults), "configure the port");
    must(rte_eth_rx_queue_setup(kPort, 0, 256, SOCKET_ID_ANY, nullptr, pool_), "set up receiving");
    must(rte_eth_tx_queue_setup(kPort, 0, 256, SOCKET_ID_ANY, nullptr), "set up sending");
    must(rte_eth_dev_start(kPort), "start the port");
  }
  BarePort(const BarePort&) = delete;
  BarePort& operator=(const BarePort&) = delete;
  ~BarePort() {
    rte_eth_dev_stop(kPort);
    rte_eth_dev_close(kPort);
    rte_mempool_free(pool_);
  }

  static void await_link() {
    for (int milliseconds = 0; milliseconds < 10'000; ++milliseconds) {
      rte_eth_link link{};
      must(rte_eth_link_get_nowait(kPort, &link), "read the link's state");
      if (link.link_status == RTE_ETH_LINK_UP) return;
      rte_delay_us_sleep(1000);
    }
    refuse(ETIMEDOUT, "the link is down: start the other end");
  }

  /// Sends `count` frames of `size` bytes, each written by `fill`.
  template <class Fill>
  void send(uint16_t count, uint16_t size, Fill fill) {
    std::array<rte_mbuf*, kBurst> burst;
    must(rte_pktmbuf_alloc_bulk(pool_, burst.data(), count), "take mbufs");
    for (rte_mbuf* mbuf : std::span(burst).first(count)) {
      mbuf->pkt_len = mbuf->data_len = size;
      fill(rte_pktmbuf_mtod(mbuf, uint8_t*));
    }
    transmit(burst.data(), count);
  }

  /// Shows each frame of one burst to `take`, and returns how many there were.
  template <class Take>
  static uint16_t receive(Take take) {
    std::array<rte_mbuf*, kBurst> burst;
    const uint16_t count = rte_eth_rx_burst(kPort, 0, burst.data(), kBurst);
    if (count == 0) return 0;
    for (const rte_mbuf* mbuf : std::span(burst).first(count)) take(bytes_of(mbuf));
    rte_pktmbuf_free_bulk(burst.data(), count);
    return count;
  }

  /// Waits for a burst, and sends those very mbufs back if the last is `wanted`.
  template <class Wanted>
  static bool bounce_if(Wanted wanted) {
    std::array<rte_mbuf*, kBurst> burst;
    uint16_t count = 0;
    while (count == 0) count = rte_eth_rx_burst(kPort, 0, burst.data(), kBurst);
    if (!wanted(bytes_of(burst[count - 1]))) return false;
    transmit(burst.data(), count);
    return true;
  }

 private:
  static constexpr uint16_t kPort = 0;

  static void must(int result, const char* action) {
    if (result < 0) refuse(-result, "cannot ", action, ": ", rte_strerror(-result));
  }

  // memif receives in bulk only if an mbuf is as large as its own buffers. AF_PACKET wants one as
  // large as its frames, whose size is a power of two.
  static rte_mempool* make_pool(const rte_eth_dev_info& info) {
    const uint16_t room = std::string_view(info.driver_name) == "net_af_packet" ? 8192 : 4352;
    return rte_pktmbuf_pool_create("frames", 2047, 256, 0, RTE_PKTMBUF_HEADROOM + room,
                                   SOCKET_ID_ANY);
  }

  // A page for each mbuf, and enough of them to lend 2,048 to the kernel.
  static rte_mempool* make_xdp_pool() {
    constexpr unsigned kFlags = RTE_MEMPOOL_F_NO_SPREAD;
    const uint32_t size = 4096 - rte_mempool_calc_obj_size(0, kFlags, nullptr);
    return rte_mempool_create("frames", 4095, size, 256, sizeof(rte_pktmbuf_pool_private),
                              rte_pktmbuf_pool_init, nullptr, rte_pktmbuf_init, nullptr,
                              SOCKET_ID_ANY, kFlags);
  }

  static Bytes bytes_of(const rte_mbuf* mbuf) {
    return {rte_pktmbuf_mtod(mbuf, const uint8_t*), mbuf->data_len};
  }

  static void transmit(rte_mbuf** mbufs, uint16_t count) {
    for (uint16_t sent = 0; sent < count;) {
      sent += rte_eth_tx_burst(kPort, 0, mbufs + sent, count - sent);
    }
  }

  rte_mempool* pool_ = nullptr;
};

}  // namespace uroce::bench
