// Forwards between DPDK's ports 0 and 1, which stay its own, until it is interrupted. Meanwhile it
// counts IPv4 flows, and streams their records (see stream.h) to a collector behind port 0. The
// collector may also READ the flows that are still being counted, with the same key.
//
//   forwarder EAL-OPTIONS -- 192.0.2.2/24 192.0.2.1
#include <rte_ethdev.h>

#include <array>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <span>
#include <utility>

#include "stream.h"

namespace {

constexpr uint16_t kBurst = 32;
volatile std::sig_atomic_t is_interrupted = 0;

struct Record {
  /// The addresses, the ports and the protocol, as on the wire.
  std::array<uint32_t, 4> flow;
  uint64_t packets;
  uint64_t bytes;
};

class Exporter {
 public:
  Exporter(ibv_context* context, const char* collector) {
    ibv_pd* pd = uroce_alloc_pd(context);
    check(pd != nullptr);
    region_ = uroce_reg_mr(pd, slots_.data(), sizeof slots_, 0);
    check(region_ != nullptr && uroce_reg_mr_keyed(pd, flows_.data(), sizeof flows_, 0,
                                                   IBV_ACCESS_REMOTE_READ, STREAM_KEY) != nullptr);
    qp_ = stream_connect(pd, collector);
  }

  void count(const rte_mbuf* mbuf) {
    const auto* ethernet = rte_pktmbuf_mtod(mbuf, const rte_ether_hdr*);
    const auto* ip = reinterpret_cast<const rte_ipv4_hdr*>(ethernet + 1);
    if (mbuf->data_len < sizeof *ethernet + sizeof *ip + 4) return;
    if (ethernet->ether_type != RTE_BE16(RTE_ETHER_TYPE_IPV4)) return;
    std::array<uint32_t, 4> flow = {ip->src_addr, ip->dst_addr, 0, ip->next_proto_id};
    if (flow[3] == IPPROTO_TCP || flow[3] == IPPROTO_UDP) std::memcpy(&flow[2], ip + 1, 4);
    Record& record = flows_[((flow[0] + flow[1] + flow[2]) * 0x9E3779B1 >> 16) % flows_.size()];
    if (record.flow != flow) evict(record);
    record = {flow, record.packets + 1, record.bytes + mbuf->pkt_len};
  }

  void export_all() {
    for (Record& record : flows_) evict(record);
    if (filled_ != 0) send_slot();
  }

  /// An empty message ends the stream.
  void finish() {
    export_all();
    ends_ = true;
  }

  /// Runs the protocol, and returns whether anything is left to send.
  bool poll() {
    if (ends_ && sent_ - completed_ < STREAM_SLOTS) {
      send_slot();
      ends_ = false;
    }
    ibv_wc wc;
    for (; ibv_poll_cq(qp_->send_cq, 1, &wc) == 1; ++completed_) {
      if (wc.status != IBV_WC_SUCCESS && !std::exchange(has_failed_, true)) {
        warnx("the export has failed: %s", uroce_vendor_err_str(wc.vendor_err));
      }
    }
    return ends_ || completed_ != sent_;
  }

  uint64_t lost = 0;

 private:
  // The traffic never waits for the collector.
  void evict(Record& record) {
    if (record.packets == 0) return;
    auto& slot = slots_[sent_ % STREAM_SLOTS];
    if (sent_ - completed_ == STREAM_SLOTS || has_failed_) {
      ++lost;
    } else {
      slot[filled_++] = record;
      if (filled_ == slot.size()) send_slot();
    }
    record = {};
  }

  void send_slot() {
    const uint64_t offset = sent_ % STREAM_SLOTS * STREAM_SLOT_SIZE;
    const uint32_t size = std::exchange(filled_, 0) * sizeof(Record);
    ibv_sge sge{reinterpret_cast<uintptr_t>(slots_.data()) + offset, size, region_->lkey};
    ibv_send_wr request{.sg_list = &sge,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                        .send_flags = IBV_SEND_SIGNALED,
                        .imm_data = htonl(sent_++),
                        .wr = {.rdma = {offset, STREAM_KEY}}};
    ibv_send_wr* bad = nullptr;
    check(ibv_post_send(qp_, &request, &bad) == 0);
  }

  std::array<Record, 1024> flows_{};
  std::array<std::array<Record, STREAM_SLOT_SIZE / sizeof(Record)>, STREAM_SLOTS> slots_{};
  ibv_mr* region_;
  ibv_qp* qp_;
  uint32_t filled_ = 0;
  uint32_t sent_ = 0;
  uint32_t completed_ = 0;
  bool ends_ = false;
  bool has_failed_ = false;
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

void send_all(uint16_t port, std::span<rte_mbuf*> mbufs) {
  while (!mbufs.empty()) {
    const uint16_t sent = rte_eth_tx_burst(port, 0, mbufs.data(), mbufs.size());
    if (sent == 0 && is_interrupted != 0) return rte_pktmbuf_free_bulk(mbufs.data(), mbufs.size());
    mbufs = mbufs.subspan(sent);
  }
}

/// Returns whether records are on their way.
bool run_once(ibv_context* context, Exporter& exporter) {
  std::array<rte_mbuf*, kBurst> burst;
  for (const uint16_t port : {0, 1}) {
    size_t count = rte_eth_rx_burst(port, 0, burst.data(), kBurst);
    if (port == 0) count = uroce_filter_burst(context, 0, burst.data(), count);
    for (size_t i = 0; i < count; ++i) exporter.count(burst[i]);
    send_all(1 - port, {burst.data(), count});
  }
  const bool is_exporting = exporter.poll();
  send_all(0, std::span(burst).first(uroce_collect_burst(context, 0, burst.data(), kBurst)));
  return is_exporting;
}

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
  static Exporter exporter(context, argv[used + 2]);
  std::signal(SIGINT, [](int) { is_interrupted = 1; });
  warnx("forwarding");

  for (uint64_t next_export = 0; is_interrupted == 0; run_once(context, exporter)) {
    if (rte_get_timer_cycles() < next_export) continue;
    exporter.export_all();
    next_export = rte_get_timer_cycles() + rte_get_timer_hz() / 10;
  }
  // A collector that never takes the rest must not keep us from being stopped.
  std::signal(SIGINT, SIG_DFL);
  exporter.finish();
  while (run_once(context, exporter)) continue;
  std::printf("%" PRIu64 " records were lost\n", exporter.lost);
  return uroce_close_device(context);
}
