// What it costs to live in an application.
//
//   bench-embedded EAL-OPTIONS -- forward|filter|engines SECONDS
//
// "forward" passes 64-byte packets between two ports that are joined to each other, so that this
// one core sets the rate. "filter" does the same through a device. "engines" runs an
// engine on each lcore, whose two QPs send 64-byte WRITEs to each other.
#include <rte_ethdev.h>
#include <uroce/uroce.h>

#include <array>
#include <cstdio>
#include <numeric>
#include <string_view>
#include <vector>

#include "app/examples/stream.h"
#include "roce/wire/inet.h"

namespace uroce::bench {
namespace {

constexpr uint16_t kBurst = 32;

/// Calls `step`, which returns how many things it did, and returns how many that is a second.
template <class Step>
double rate_of(double seconds, Step step) {
  const auto run_for = [&](double length) {
    const uint64_t start = rte_rdtsc();
    uint64_t done = 0;
    uint64_t cycles = 0;
    for (; cycles < length * rte_get_tsc_hz(); cycles = rte_rdtsc() - start) {
      for (int i = 0; i < 64; ++i) done += step();
    }
    return static_cast<double>(done) * rte_get_tsc_hz() / cycles;
  };
  run_for(seconds / 4);
  return run_for(seconds);
}

// Packed as on huge pages. On small ones each mbuf would start a page, and all would share one set
// of the cache.
rte_mempool* make_pool() {
  return rte_mempool_create("frames", 2047, sizeof(rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, 256,
                            sizeof(rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, nullptr,
                            rte_pktmbuf_init, nullptr, SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

void start_ports(rte_mempool* pool) {
  const rte_eth_conf defaults{};
  for (const uint16_t port : {0, 1}) {
    if (pool == nullptr || rte_eth_dev_configure(port, 1, 1, &defaults) != 0 ||
        rte_eth_rx_queue_setup(port, 0, 256, SOCKET_ID_ANY, nullptr, pool) != 0 ||
        rte_eth_tx_queue_setup(port, 0, 256, SOCKET_ID_ANY, nullptr) != 0 ||
        rte_eth_dev_start(port) != 0) {
      errx(1, "cannot start port %u", port);
    }
  }
  for (const uint16_t port : {0, 1}) {
    rte_eth_link link{};
    for (int waits = 0; rte_eth_link_get(port, &link) != 0 || link.link_status == 0; ++waits) {
      if (waits == 5000) errx(1, "the link of port %u is down", port);
      rte_delay_us_sleep(1000);
    }
  }
}

void send_first_packets(uint16_t port, rte_mempool* pool) {
  for (uint16_t flow = 0; flow < 2 * kBurst; ++flow) {
    rte_mbuf* mbuf = rte_pktmbuf_alloc(pool);
    auto* frame = reinterpret_cast<uint8_t*>(rte_pktmbuf_append(mbuf, 64));
    frame = store(frame,
                  wire::Ethernet{{{2, 0, 0, 0, 0, 8}}, {{2, 0, 0, 0, 0, 9}}, wire::kEtherTypeIpv4});
    store(store(frame, wire::Ipv4{.protocol = wire::kProtocolUdp}), wire::Udp{flow, 9});
    if (rte_eth_tx_burst(port, 0, &mbuf, 1) != 1) errx(1, "port %u takes no packet", port);
  }
}

/// Every packet goes through the filter, and the engine is polled once for each turn of the loop.
double forward(bool filters, double seconds) {
  rte_mempool* pool = make_pool();
  start_ports(pool);
  const uint16_t queue = 0;
  const uroce_port_attr attr{.size = sizeof attr,
                             .address = "192.0.2.1/24",
                             .flags = UROCE_PORT_APPLICATION_ANSWERS,
                             .pools = &pool,
                             .tx_queues = &queue};
  const uroce_device_attr device{.size = sizeof device, .flags = UROCE_DEVICE_SINGLE_THREADED};
  ibv_context* context = uroce_open_device(&attr, &device);
  check(context != nullptr);
  // A memif client hands over its buffers when it first receives.
  std::array<rte_mbuf*, kBurst> burst{};
  rte_pktmbuf_free_bulk(burst.data(), rte_eth_rx_burst(1, 0, burst.data(), kBurst));
  for (const uint16_t port : {0, 1}) send_first_packets(port, pool);
  return rate_of(seconds, [&] {
    size_t forwarded = 0;
    for (const uint16_t port : {0, 1}) {
      uint16_t count = rte_eth_rx_burst(port, 0, burst.data(), kBurst);
      if (filters) count = uroce_filter_burst(context, 0, burst.data(), count);
      for (size_t i = 0; i < count; ++i) {
        auto* ethernet = rte_pktmbuf_mtod(burst[i], rte_ether_hdr*);
        std::swap(ethernet->src_addr, ethernet->dst_addr);
      }
      if (rte_eth_tx_burst(1 - port, 0, burst.data(), count) != count) errx(1, "a packet is lost");
      forwarded += count;
    }
    if (filters) uroce_poll_engine(context, 0);
    return forwarded;
  });
}

class Talker {
 public:
  Talker(ibv_pd* pd, unsigned engine) : cq_(uroce_create_cq(pd->context, 16, nullptr, nullptr, 0)) {
    const ibv_mr* region = uroce_reg_mr(pd, memory_.data(), sizeof memory_,
                                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    check(region != nullptr);
    ibv_qp_init_attr shape{
        .send_cq = cq_, .recv_cq = cq_, .cap = {kDepth, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    for (ibv_qp*& qp : qps_) {
      qp = uroce_create_qp(pd, &shape);
      check(qp != nullptr);
      check(uroce_set_qp_engine(qp, engine) == 0);
    }
    for (size_t i = 0; i < 2; ++i) connect(qps_[i], qps_[1 - i]->qp_num);
    sge_ = {reinterpret_cast<uintptr_t>(memory_.data()), kSize, region->lkey};
    for (ibv_send_wr& request : batch_) {
      request = {.next = &request + 1,
                 .sg_list = &sge_,
                 .num_sge = 1,
                 .opcode = IBV_WR_RDMA_WRITE,
                 .wr = {.rdma = {sge_.addr + kSize, region->rkey}}};
    }
    batch_.back().next = nullptr;
    batch_.back().send_flags = IBV_SEND_SIGNALED;
  }

  size_t step() {
    for (ibv_send_wr* bad = nullptr; in_flight_ < kDepth; in_flight_ += kBurst) {
      check(ibv_post_send(qps_[0], batch_.data(), &bad) == 0);
    }
    ibv_wc wc;
    if (ibv_poll_cq(cq_, 1, &wc) == 0) return 0;
    if (wc.status != IBV_WC_SUCCESS) errx(1, "%s", uroce_vendor_err_str(wc.vendor_err));
    in_flight_ -= kBurst;
    return kBurst;
  }

 private:
  static constexpr uint32_t kDepth = 2 * kBurst;
  static constexpr uint32_t kSize = 64;

  static void connect(ibv_qp* qp, uint32_t peer) {
    ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                     .dest_qp_num = peer,
                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                     .ah_attr = {.grh = {.sgid_index = 1}, .is_global = 1, .port_num = 1},
                     .port_num = 1,
                     .timeout = 18,
                     .retry_cnt = 7};
    check(uroce_query_gid(qp->context, 1, 1, &attr.ah_attr.grh.dgid) == 0);
    const auto move = [&](ibv_qp_state state, int mask) {
      attr.qp_state = state;
      check(uroce_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0);
    };
    move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC);
  }

  alignas(RTE_CACHE_LINE_SIZE) std::array<uint8_t, 2 * kSize> memory_{};
  ibv_cq* cq_;
  std::array<ibv_qp*, 2> qps_{};
  ibv_sge sge_{};
  std::array<ibv_send_wr, kBurst> batch_{};
  uint32_t in_flight_ = 0;
};

double run_engines(double seconds) {
  const uroce_port_attr attr{
      .size = sizeof attr, .address = "192.0.2.1/24", .engines = rte_lcore_count()};
  ibv_context* context = uroce_open_device(&attr, nullptr);
  check(context != nullptr);
  struct Job {
    ibv_pd* pd;
    double seconds;
    std::vector<double> rates;
  } job{uroce_alloc_pd(context), seconds, std::vector<double>(rte_lcore_count())};
  const auto talk = [](void* given) {
    Job& its = *static_cast<Job*>(given);
    const unsigned engine = rte_lcore_index(-1);
    Talker talker(its.pd, engine);
    its.rates[engine] = rate_of(its.seconds, [&] { return talker.step(); });
    return 0;
  };
  rte_eal_mp_remote_launch(talk, &job, CALL_MAIN);
  rte_eal_mp_wait_lcore();
  return std::reduce(job.rates.begin(), job.rates.end());
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  const bool is_whole = used >= 0 && argc == used + 3;
  const std::string_view job = is_whole ? argv[used + 1] : "";
  const double seconds = is_whole ? std::strtod(argv[used + 2], nullptr) : 0;
  if ((job != "forward" && job != "filter" && job != "engines") ||
      !(seconds > 0 && seconds <= 60)) {
    errx(2, "usage: EAL-OPTIONS -- forward|filter|engines SECONDS");
  }
  std::printf("%f\n", job == "engines" ? uroce::bench::run_engines(seconds)
                                       : uroce::bench::forward(job == "filter", seconds));
}
