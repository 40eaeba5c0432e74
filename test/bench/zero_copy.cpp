// Whether it would pay to send payloads where they lie. DPDK's first port sends 4 KiB packets, by
// turns copied as the engine does it and attached as external buffers. If there is a second port, a
// second lcore drains it.
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>

#include "roce/wire/error.h"
#include "roce/wire/icrc.h"

namespace uroce::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint16_t kBurst = 32;
constexpr uint16_t kEthernet = 14;
constexpr uint16_t kHeaders = 40;
constexpr uint16_t kPayload = 4096;
constexpr uint16_t kIcrc = 4;
constexpr size_t kLargestSource = size_t{128} << 20;

void must(int result, const char* action) {
  if (result < 0) refuse(-result, "cannot ", action, ": ", rte_strerror(-result));
}

rte_mempool* start_port(uint16_t port) {
  rte_mempool* pool = rte_pktmbuf_pool_create(text("frames", port).c_str(), 4095, 256, 0,
                                              RTE_PKTMBUF_HEADROOM + 8192, SOCKET_ID_ANY);
  must(pool == nullptr ? -rte_errno : 0, "make a pool");
  rte_eth_dev_info info{};
  must(rte_eth_dev_info_get(port, &info), "describe a port");
  rte_eth_conf conf{};
  conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  must(rte_eth_dev_configure(port, 1, 1, &conf), "configure a port");
  must(rte_eth_rx_queue_setup(port, 0, 256, SOCKET_ID_ANY, nullptr, pool), "set up receiving");
  must(rte_eth_tx_queue_setup(port, 0, 256, SOCKET_ID_ANY, nullptr), "set up sending");
  must(rte_eth_dev_start(port), "start a port");
  return pool;
}

class Sender {
 public:
  explicit Sender(rte_mempool* pool) : pool_(pool) {
    must(source_ == nullptr ? -ENOMEM : 0, "allocate the source");
    std::memset(source_, 0x45, kHeaders + kLargestSource);
    rte_mbuf_ext_refcnt_set(&shared_, 1);
  }

  /// Of payload, from the first `reach` bytes of the source.
  double gigabits_per_second(bool attaches, size_t reach) {
    const Clock::time_point start = Clock::now();
    uint64_t sent = 0;
    while (Clock::now() - start < std::chrono::milliseconds(100)) {
      std::array<rte_mbuf*, 3 * kBurst> mbufs;
      if (rte_pktmbuf_alloc_bulk(pool_, mbufs.data(), attaches ? 3 * kBurst : kBurst) != 0)
        continue;
      for (size_t i = 0; i < kBurst; ++i) {
        offset_ = (offset_ + kPayload) & (reach - 1);
        attaches ? attach(mbufs[i], mbufs[kBurst + i], mbufs[2 * kBurst + i]) : copy(mbufs[i]);
      }
      for (uint16_t done = 0; done < kBurst;) {
        done += rte_eth_tx_burst(0, 0, &mbufs[done], kBurst - done);
      }
      sent += kBurst;
    }
    return 8.0 * kPayload * sent / std::chrono::nanoseconds(Clock::now() - start).count();
  }

 private:
  [[nodiscard]] uint8_t* payload() const { return source_ + kHeaders + offset_; }

  uint8_t* start_frame(rte_mbuf* mbuf) const {
    mbuf->pkt_len = kEthernet + kHeaders + kPayload + kIcrc;
    auto* frame = rte_pktmbuf_mtod(mbuf, uint8_t*);
    std::memcpy(frame, source_, kEthernet + kHeaders);
    return frame + kEthernet;
  }

  void copy(rte_mbuf* mbuf) const {
    wire::copy_and_seal(start_frame(mbuf), kHeaders, {payload(), kPayload});
    mbuf->data_len = mbuf->pkt_len;
  }

  // The checksum takes the bytes before the payload for headers, which costs the same.
  void attach(rte_mbuf* head, rte_mbuf* body, rte_mbuf* tail) {
    start_frame(head);
    rte_mbuf_ext_refcnt_update(&shared_, 1);
    rte_pktmbuf_attach_extbuf(body, payload(), source_iova_ + kHeaders + offset_, kPayload,
                              &shared_);
    store(rte_pktmbuf_mtod(tail, uint8_t*),
          wire::icrc({payload() - kHeaders, kHeaders + kPayload}));
    head->data_len = kEthernet + kHeaders;
    body->data_len = kPayload;
    tail->data_len = kIcrc;
    head->next = body;
    body->next = tail;
    head->nb_segs = 3;
  }

  rte_mempool* pool_;
  uint8_t* source_ = static_cast<uint8_t*>(rte_malloc(nullptr, kHeaders + kLargestSource, 0));
  rte_iova_t source_iova_ = rte_malloc_virt2iova(source_);
  size_t offset_ = 0;
  rte_mbuf_ext_shared_info shared_{.free_cb = [](void*, void*) {}};
};

std::atomic<bool> is_over = false;

int drain(void* /*unused*/) {
  for (std::array<rte_mbuf*, kBurst> burst{}; !is_over;) {
    rte_pktmbuf_free_bulk(burst.data(), rte_eth_rx_burst(1, 0, burst.data(), kBurst));
  }
  return 0;
}

void compare(Sender& sender, size_t reach) {
  constexpr size_t kRounds = 7;
  std::array<std::array<double, kRounds>, 3> figures{};
  auto& [copied, attached, ratios] = figures;
  for (size_t round = 0; round < kRounds; ++round) {
    copied[round] = sender.gigabits_per_second(false, reach);
    attached[round] = sender.gigabits_per_second(true, reach);
    ratios[round] = attached[round] / copied[round];
  }
  for (auto& row : figures) std::ranges::sort(row);
  std::printf("source %6zu KiB: copied %.1f Gb/s, attached %.1f, ratio %.2f (%.2f-%.2f)\n",
              reach / 1024, copied[kRounds / 2], attached[kRounds / 2], ratios[kRounds / 2],
              ratios.front(), ratios.back());
}

void run() {
  const bool has_sink = rte_eth_dev_count_avail() > 1;
  if (has_sink) start_port(1);
  Sender sender(start_port(0));
  // For the two ends to find each other.
  rte_delay_us_sleep(300'000);
  if (has_sink) {
    must(rte_eal_remote_launch(drain, nullptr, rte_get_next_lcore(-1, 1, 0)), "use a second lcore");
  }
  for (const size_t reach : {size_t{256} << 10, kLargestSource}) compare(sender, reach);
  is_over = true;
  rte_eal_mp_wait_lcore();
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  if (rte_eal_init(argc, argv) < 0) return 2;
  try {
    uroce::bench::run();
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
