// Both neighbours of the forwarder example, for test_examples.py: it sends numbered packets through
// in each direction, and is the collector, which also READs all the while.
#include <fcntl.h>

#include "app/examples/records.h"
#include "test/embedding/rig.h"
#include "test/unit/pmd/frames.h"

namespace uroce::test {
namespace {

constexpr uint32_t kPackets = 30'000;
constexpr uint32_t kInFlight = 512;
/// In each direction. The records queue behind the traffic, so their congestion window may shrink,
/// and the forwarder drops them by design once 8,192 wait.
constexpr uint32_t kMostUnrecorded = 3000;
constexpr uint16_t kBurst = 32;

/// Some look much like RoCE for the forwarder, but are for another address or MAC.
class Traffic {
 public:
  explicit Traffic(const MacAddress& forwarder) {
    const pmd::End from{pmd::kOtherMac, "198.51.100.1"};
    kinds_ = {udp(from, {pmd::kPeerMac, "198.51.100.2"}, 9, 1, 18),
              udp(from, {forwarder, "192.0.2.2"}, 53, 2, 1400),
              roce(from, {forwarder, "192.0.2.3"}, 3, 200),
              roce(from, {pmd::kPeerMac, "192.0.2.2"}, 4, 64)};
  }

  [[nodiscard]] pmd::Octets packet(uint32_t number) const {
    constexpr size_t kSourcePort = 34;
    pmd::Octets frame = kinds_[number % kinds_.size()];
    store(&frame[kSourcePort], static_cast<uint16_t>(number % 5003));
    store(&frame[frame.size() - sizeof number], number);
    return frame;
  }

 private:
  pmd::Frames kinds_;
};

bool is_up(uint16_t port) {
  rte_eth_link link{};
  return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

struct Direction {
  uint32_t sent = 0;
  uint32_t received = 0;
};

class Neighbours {
 public:
  Neighbours() {
    for (const uint16_t port : {0, 1}) {
      const std::string arguments = text("role=server,id=", port, ",socket=", std::getenv("MEMIF"));
      CHECK_EQ(rte_eal_hotplug_add("vdev", text("net_memif", port).c_str(), arguments.c_str()), 0);
      start_port(port, 1, pool_);
    }
    const uint16_t queue = 0;
    node_.emplace(uroce_port_attr{.address = "192.0.2.1/24", .pools = &pool_, .tx_queues = &queue});
    must(uroce_set_neighbour(node_->context, "192.0.2.2", to_string(pmd::kOurMac).c_str()));
    must(uroce_reg_mr_keyed(node_->pd, node_->buffer.bytes.data(), kRing, 0, kFullAccess,
                            STREAM_KEY));
    channel_ = must(uroce_cm_create_event_channel(node_->context));
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(COLLECTOR_PORT)};
    rdma_cm_id* listener = nullptr;
    must(uroce_cm_create_id(channel_, &listener, nullptr, RDMA_PS_TCP));
    must(uroce_cm_bind_addr(listener, reinterpret_cast<sockaddr*>(&address)));
    must(uroce_cm_listen(listener, 1));
  }

  void step() {
    for (const uint16_t port : {0, 1}) {
      send(port);
      receive(port);
    }
    take_event();
    for (; is_connected_ && reads_ < kReads && directions[0].received > 0 && !is_through();
         ++reads_) {
      post(qp_, {0,
                 IBV_WR_RDMA_READ,
                 {node_->buffer.sge(kRing, kFramesPerRead * 1024)},
                 {0, STREAM_KEY}});
    }
    for (ibv_wc wc{}; ibv_poll_cq(node_->cq, 1, &wc) == 1;) complete(wc);
  }

  [[nodiscard]] uint32_t received() const {
    return directions[0].received + directions[1].received;
  }
  [[nodiscard]] bool is_through() const { return received() == 2 * kPackets; }
  [[nodiscard]] const Node& node() const { return *node_; }

  /// By the port that they are sent on.
  std::array<Direction, 2> directions;
  uint64_t sent_bytes = 0;
  uint64_t recorded_packets = 0;
  uint64_t recorded_bytes = 0;
  bool has_ended = false;

 private:
  static constexpr size_t kRing = size_t{STREAM_SLOTS} * STREAM_SLOT_SIZE;
  static constexpr int kReads = 4;
  static constexpr uint32_t kFramesPerRead = 32;

  // If this process is kept off the CPU for long, the forwarder connects again.
  void take_event() {
    rdma_cm_event* event = nullptr;
    if (uroce_cm_get_event(channel_, &event) != 0) return;
    const rdma_cm_event taken = *event;
    must(uroce_cm_ack_event(event));
    if (taken.id->qp == qp_) is_connected_ = taken.event == RDMA_CM_EVENT_ESTABLISHED;
    if (taken.event != RDMA_CM_EVENT_CONNECT_REQUEST) return;
    ibv_qp_init_attr shape{.send_cq = node_->cq,
                           .recv_cq = node_->cq,
                           .cap = {kReads, STREAM_SLOTS, 1, 1},
                           .qp_type = IBV_QPT_RC};
    must(uroce_cm_create_qp(taken.id, node_->pd, &shape));
    qp_ = taken.id->qp;
    is_connected_ = false;
    reads_ = 0;
    for (int i = 1; i < STREAM_SLOTS; ++i) post_receive(qp_, 0);
    uroce_cm_accept(taken.id, nullptr);
  }

  void send(uint16_t port) {
    Direction& flow = directions[port];
    if (!is_connected_ || !is_up(1)) return;
    // Never far ahead of the READs, so that RoCE frames stay mixed in however the CPUs are shared.
    const uint32_t by_reads = std::min(flow.received, read_frames_) + kInFlight;
    const uint32_t by_records = recorded_packets / 2 + kMostUnrecorded;
    const uint32_t end = std::min({by_reads, by_records, kPackets});
    for (int i = 0; i < kBurst && flow.sent < end; ++i) {
      const pmd::Octets frame = traffic_.packet(flow.sent);
      rte_mbuf* mbuf = rte_pktmbuf_alloc(pool_);
      std::ranges::copy(frame, rte_pktmbuf_append(mbuf, frame.size()));
      if (rte_eth_tx_burst(port, 0, &mbuf, 1) == 0) return rte_pktmbuf_free(mbuf);
      ++flow.sent;
      sent_bytes += frame.size();
    }
  }

  void receive(uint16_t port) {
    std::array<rte_mbuf*, kBurst> burst{};
    size_t count = rte_eth_rx_burst(port, 0, burst.data(), kBurst);
    if (port == 0) count = uroce_filter_burst(node_->context, 0, burst.data(), count);
    for (const rte_mbuf* mbuf : std::span(burst).first(count)) {
      const pmd::Octets frame(pmd::data_of(mbuf), pmd::data_of(mbuf) + mbuf->data_len);
      // The two devices' own ARP and multicast reports.
      if (load<MacAddress>(&frame[6]) != pmd::kOtherMac) continue;
      CHECK_EQ(frame, traffic_.packet(directions[1 - port].received++));
    }
    rte_pktmbuf_free_bulk(burst.data(), count);
  }

  void complete(const ibv_wc& wc) {
    // The totals show whether a broken connection has lost anything.
    if (wc.status != IBV_WC_SUCCESS || wc.qp_num != qp_->qp_num) return;
    if (wc.opcode == IBV_WC_RDMA_READ) {
      --reads_;
      read_frames_ += kFramesPerRead;
      return;
    }
    post_receive(qp_, 0);
    if (ntohl(wc.imm_data) < messages_) return;
    CHECK_EQ(ntohl(wc.imm_data), messages_++);
    const size_t slot = ntohl(wc.imm_data) % STREAM_SLOTS * STREAM_SLOT_SIZE;
    for (size_t record = slot; record < slot + wc.byte_len; record += 32) {
      recorded_packets += node_->buffer.word(record + 16);
      recorded_bytes += node_->buffer.word(record + 24);
    }
    has_ended = wc.byte_len == 0;
  }

  /// It outlives the ports, which are never closed.
  rte_mempool* pool_ = make_pool(4095).release();
  Traffic traffic_{pmd::kOurMac};
  std::optional<Node> node_;
  rdma_event_channel* channel_ = nullptr;
  ibv_qp* qp_ = nullptr;
  bool is_connected_ = false;
  uint32_t messages_ = 0;
  int reads_ = 0;
  uint32_t read_frames_ = 0;
};

}  // namespace

TEST(every_packet_comes_through_in_order_and_is_recorded) {
  Neighbours peer;
  const auto run_until = [&peer](const std::function<bool()>& done) {
    until([&] {
      for (int i = 0; i < 100 && !done(); ++i) peer.step();
      return done();
    });
  };
  std::fputs("listening\n", stderr);
  // The packets take hundreds of round trips, and on busy cores each waits for the scheduler. So
  // the time limit is for a stall, and not for the whole.
  while (!peer.is_through()) {
    const uint32_t before = peer.received();
    const Note progress(before, " packets came through");
    run_until([&] { return peer.received() > before; });
  }
  std::fputs("all came through\n", stderr);
  run_until([&] { return peer.has_ended; });
  // Port 1 has no device to guard its bursts, so none may run while the forwarder leaves.
  until([] { return !is_up(0); });
  CHECK_EQ(peer.recorded_packets, 2 * kPackets);
  CHECK_EQ(peer.recorded_bytes, peer.sent_bytes);
  const uint64_t roce_frames = peer.node().counter("rx_packets");
  const Note note(roce_frames, " RoCE frames");
  CHECK(roce_frames > kPackets);
  std::printf("# %u ordinary packets each way, beside %s RoCE frames\n", kPackets,
              text(roce_frames).c_str());
}

}  // namespace uroce::test
