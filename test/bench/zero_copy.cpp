// Whether it would pay to send payloads where they lie.
//
//   bench-zero-copy EAL-OPTIONS -- DEVICE
//
// DEVICE sends 4 KiB packets, by turns copied as the engine does it and attached as external
// buffers. If the EAL has a port of its own, a second lcore drains that.
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <vector>

#include "roce/base/error.h"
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
  explicit Sender(uint16_t port) : port_(port), pool_(start_port(port)) {
    must(source_ == nullptr ? -ENOMEM : 0, "allocate the source");
    std::memset(source_, 0x45, kHeaders + kLargestSource);
    rte_mbuf_ext_refcnt_set(&shared_, 1);
  }

  /// Of payload, from the first `reach` bytes of the source.
  double gigabits_per_second(bool attaches, size_t reach, bool prefetches) {
    const Clock::time_point start = Clock::now();
    uint64_t sent = 0;
    while (Clock::now() - start < std::chrono::milliseconds(40)) {
      std::array<rte_mbuf*, 3 * kBurst> mbufs;
      if (rte_pktmbuf_alloc_bulk(pool_, mbufs.data(), attaches ? 3 * kBurst : kBurst) != 0)
        continue;
      for (size_t i = 0; i < kBurst; ++i) {
        offset_ = (offset_ + kPayload) & (reach - 1);
        for (size_t line = 0; prefetches && line < kPayload; line += RTE_CACHE_LINE_SIZE) {
          rte_prefetch1(payload() + kPayload + line);
        }
        attaches ? attach(mbufs[i], mbufs[kBurst + i], mbufs[2 * kBurst + i]) : copy(mbufs[i]);
      }
      for (uint16_t done = 0; done < kBurst;) {
        done += rte_eth_tx_burst(port_, 0, &mbufs[done], kBurst - done);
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

  uint16_t port_;
  rte_mempool* pool_;
  uint8_t* source_ =
      static_cast<uint8_t*>(rte_malloc(nullptr, kHeaders + kLargestSource + kPayload, 0));
  rte_iova_t source_iova_ = rte_malloc_virt2iova(source_);
  size_t offset_ = 0;
  rte_mbuf_ext_shared_info shared_{.free_cb = [](void*, void*) {}};
};

/// Checks and places each payload, as a responder does.
struct Sink {
  static int run(void* self) {
    auto& sink = *static_cast<Sink*>(self);
    size_t offset = 0;
    for (std::array<rte_mbuf*, kBurst> burst{}; sink.reach != 0;) {
      const uint16_t count = rte_eth_rx_burst(0, 0, burst.data(), kBurst);
      for (const rte_mbuf* mbuf : std::span(burst).first(count)) {
        const uint8_t* packet = rte_pktmbuf_mtod(mbuf, const uint8_t*) + kEthernet;
        offset = (offset + kPayload) & (sink.reach - 1) & (kLargestSource - 1);
        static_cast<void>(wire::icrc({packet, kHeaders + kPayload}));
        std::memcpy(&sink.target[offset], packet + kHeaders, kPayload);
      }
      rte_pktmbuf_free_bulk(burst.data(), count);
    }
    return 0;
  }

  /// How much of the target it uses; 0 ends it.
  std::atomic<size_t> reach = kLargestSource;
  std::vector<uint8_t> target = std::vector<uint8_t>(kLargestSource);
};

void compare(Sender& sender, size_t reach, bool prefetches) {
  constexpr size_t kRounds = 15;
  std::array<std::array<double, kRounds>, 3> figures{};
  auto& [copied, attached, ratios] = figures;
  for (size_t round = 0; round < kRounds; ++round) {
    copied[round] = sender.gigabits_per_second(false, reach, prefetches);
    attached[round] = sender.gigabits_per_second(true, reach, prefetches);
    ratios[round] = attached[round] / copied[round];
  }
  for (auto& row : figures) std::ranges::sort(row);
  std::printf("%6zu KiB, %-11s copied %.1f Gb/s, attached %.1f, ratio %.2f (%.2f-%.2f)\n",
              reach / 1024, prefetches ? "prefetched:" : "plain:", copied[kRounds / 2],
              attached[kRounds / 2], ratios[kRounds / 2], ratios.front(), ratios.back());
}

void run(const char* device) {
  const bool has_sink = rte_eth_dev_count_avail() > 0;
  if (has_sink) start_port(0);
  must(rte_dev_probe(device), "probe the device");
  Sender sender(has_sink ? 1 : 0);
  Sink sink;
  // For the two ends to find each other.
  rte_delay_us_sleep(300'000);
  if (has_sink) {
    must(rte_eal_remote_launch(Sink::run, &sink, rte_get_next_lcore(-1, 1, 0)),
         "use a second lcore");
  }
  for (const size_t reach : {size_t{256} << 10, kLargestSource}) {
    sink.reach = reach;
    for (const bool prefetches : {false, true}) compare(sender, reach, prefetches);
  }
  sink.reach = 0;
  rte_eal_mp_wait_lcore();
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc != used + 2) {
    std::fputs("usage: bench-zero-copy EAL-OPTIONS -- DEVICE\n", stderr);
    return 2;
  }
  try {
    uroce::bench::run(argv[used + 1]);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
