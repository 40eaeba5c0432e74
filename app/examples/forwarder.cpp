// Forwards between DPDK's ports 0 and 1, which stay its own, until it is interrupted. Meanwhile it
// counts IPv4 flows, and exports their records (see records.h) to a collector behind port 0. The
// collector may also READ the flows that are still being counted, with the same key.
//
//   forwarder EAL-OPTIONS -- 192.0.2.2/24 192.0.2.1
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include <cinttypes>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <span>

#include "exporter.h"

namespace {

constexpr uint16_t kBurst = 32;
volatile std::sig_atomic_t is_interrupted = 0;

class FlowTable {
 public:
  FlowTable(ibv_pd* pd, Exporter& exporter) : exporter_(exporter) {
    check(uroce_reg_mr_keyed(pd, flows_.data(), sizeof flows_, 0, IBV_ACCESS_REMOTE_READ,
                             STREAM_KEY) != nullptr);
  }

  void count(const rte_mbuf* mbuf) {
    const auto* ethernet = rte_pktmbuf_mtod(mbuf, const rte_ether_hdr*);
    const auto* ip = reinterpret_cast<const rte_ipv4_hdr*>(ethernet + 1);
    if (mbuf->data_len < sizeof *ethernet + sizeof *ip + 4) return;
    if (ethernet->ether_type != RTE_BE16(RTE_ETHER_TYPE_IPV4)) return;
    std::array<uint16_t, 2> ports{};
    if (ip->next_proto_id == IPPROTO_TCP || ip->next_proto_id == IPPROTO_UDP) {
      std::memcpy(ports.data(), ip + 1, sizeof ports);
    }
    const flow_record flow{ip->src_addr, ip->dst_addr, ports[0], ports[1], ip->next_proto_id, 0, 0};
    const uint32_t sum = flow.source + flow.destination + ports[0] + ports[1];
    flow_record& record = flows_[(sum * 0x9E3779B1 >> 16) % flows_.size()];
    if (std::memcmp(&record, &flow, offsetof(flow_record, packets)) != 0) {
      evict(record);
      record = flow;
    }
    ++record.packets;
    record.bytes += mbuf->pkt_len;
  }

  void export_all() {
    for (flow_record& record : flows_) evict(record);
    exporter_.flush();
  }

  uint64_t lost = 0;

 private:
  // The traffic never waits for the collector.
  void evict(flow_record& record) {
    if (record.packets != 0 && !exporter_.add(record)) ++lost;
    record = {};
  }

  Exporter& exporter_;
  std::array<flow_record, 1024> flows_{};
};

void start_port(uint16_t port, rte_mempool* pool) {
  rte_eth_dev_info info{};
  if (rte_eth_dev_info_get(port, &info) != 0) errx(1, "there is no port %u", port);
  rte_eth_conf conf{};
  conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
  if (rte_eth_dev_configure(port, 1, 1, &conf) != 0 ||
      rte_eth_rx_queue_setup(port, 0, 1024, SOCKET_ID_ANY, nullptr, pool) != 0 ||
      rte_eth_tx_queue_setup(port, 0, 1024, SOCKET_ID_ANY, nullptr) != 0 ||
      rte_eth_dev_start(port) != 0) {
    errx(1, "cannot start port %u", port);
  }
  // Most virtual ports have no filter to turn off.
  rte_eth_promiscuous_enable(port);
}

bool is_up(uint16_t port) {
  rte_eth_link link{};
  return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

/// DPDK's memif driver connects to its server only when the port starts. So if the collector is
/// that server, port 0 must restart after it has. Other links come back by themselves.
class MemifReconnector {
 public:
  explicit MemifReconnector(ibv_context* context) : context_(context) {
    rte_eth_dev_info info{};
    is_client_ = rte_eth_dev_info_get(0, &info) == 0 &&
                 std::strcmp(info.driver_name, "net_memif") == 0 &&
                 std::strstr(rte_dev_devargs(info.device)->args, "role=server") == nullptr;
  }

  /// To be called ten times a second.
  void tick() {
    if (!is_client_) return;
    if (is_started_ && is_up(0)) {
      // The driver needs a moment to finish a disconnect.
      ticks_to_wait_ = 1;
    } else if (ticks_to_wait_-- == 0) {
      check(uroce_stop_port(context_) == 0);
      is_started_ = (!is_started_ || rte_eth_dev_stop(0) == 0) && rte_eth_dev_start(0) == 0;
      if (is_started_) check(uroce_start_port(context_) == 0);
      ticks_to_wait_ = is_started_ ? kHandshakeTicks : 0;
    }
  }

  [[nodiscard]] bool is_started(uint16_t port) const { return port != 0 || is_started_; }

 private:
  static constexpr int kHandshakeTicks = 10;

  ibv_context* context_;
  bool is_client_;
  bool is_started_ = true;
  int ticks_to_wait_ = kHandshakeTicks;
};

class Forwarder {
 public:
  Forwarder(ibv_pd* pd, const char* collector)
      : context_(pd->context), exporter_(pd, collector), flows_(pd, exporter_), memif_(context_) {}

  /// Returns how many records were lost.
  uint64_t run() {
    while (is_interrupted == 0) run_once();
    // A collector that never takes the rest must not keep us from being stopped.
    std::signal(SIGINT, SIG_DFL);
    flows_.export_all();
    is_counting_ = false;
    while (!exporter_.finish()) run_once();
    while (run_once()) continue;
    return flows_.lost;
  }

 private:
  /// Returns whether records are on their way.
  bool run_once() {
    if (const uint64_t now = rte_get_timer_cycles(); now >= next_tick_) {
      next_tick_ = now + rte_get_timer_hz() / 10;
      flows_.export_all();
      memif_.tick();
    }
    std::array<rte_mbuf*, kBurst> burst;
    for (const uint16_t port : {0, 1}) {
      size_t count = memif_.is_started(port) ? rte_eth_rx_burst(port, 0, burst.data(), kBurst) : 0;
      if (port == 0) count = uroce_filter_burst(context_, 0, burst.data(), count);
      for (size_t i = 0; is_counting_ && i < count; ++i) flows_.count(burst[i]);
      send(1 - port, {burst.data(), count});
    }
    const bool is_exporting = exporter_.poll();
    send(0, std::span(burst).first(uroce_collect_burst(context_, 0, burst.data(), kBurst)));
    return is_exporting;
  }

  // A full queue is waited for, unless its link has gone. One that takes nothing for a second loses
  // packets until it takes some again, so that it holds up neither the other port nor the device.
  void send(uint16_t port, std::span<rte_mbuf*> mbufs) {
    uint64_t& give_up_at = give_up_at_[port];
    while (!mbufs.empty() && memif_.is_started(port)) {
      const uint16_t sent = rte_eth_tx_burst(port, 0, mbufs.data(), mbufs.size());
      mbufs = mbufs.subspan(sent);
      if (sent != 0) {
        give_up_at = 0;
        continue;
      }
      const uint64_t now = rte_get_timer_cycles();
      if (give_up_at == 0) give_up_at = now + rte_get_timer_hz();
      if (now >= give_up_at || is_interrupted != 0 || !is_up(port)) break;
    }
    rte_pktmbuf_free_bulk(mbufs.data(), mbufs.size());
  }

  ibv_context* context_;
  Exporter exporter_;
  FlowTable flows_;
  MemifReconnector memif_;
  /// For each port; 0 unless its queue is full.
  std::array<uint64_t, 2> give_up_at_{};
  uint64_t next_tick_ = 0;
  bool is_counting_ = true;
};

}  // namespace

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used != 3) errx(2, "usage: EAL-OPTIONS -- ADDRESS/LENGTH COLLECTOR");
  rte_mempool* pool =
      rte_pktmbuf_pool_create("frames", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
  if (pool == nullptr) errx(1, "there is no memory for mbufs");
  for (const uint16_t port : {0, 1}) start_port(port, pool);

  const uroce_port_attr port{.size = sizeof port, .address = argv[used + 1], .pools = &pool};
  const uroce_device_attr device{.size = sizeof device, .flags = UROCE_DEVICE_SINGLE_THREADED};
  ibv_context* context = uroce_open_device(&port, &device);
  check(context != nullptr);
  ibv_pd* pd = uroce_alloc_pd(context);
  check(pd != nullptr);
  static Forwarder forwarder(pd, argv[used + 2]);
  std::signal(SIGINT, [](int) { is_interrupted = 1; });
  warnx("forwarding");

  std::printf("%" PRIu64 " records were lost\n", forwarder.run());
  return uroce_close_device(context);
}
