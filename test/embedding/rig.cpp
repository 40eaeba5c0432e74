#include "test/embedding/rig.h"

#include <rte_eth_ring.h>

#include "test/support/cpus.h"

namespace uroce::test {
namespace {

// DPDK's objects need names, and some outlive their test.
std::string fresh_name() {
  static int made = 0;
  return text("test", made++);
}

}  // namespace

void start_eal() {
  static const int result = [] {
    std::string cpus;
    for (const int cpu : allowed_cpus()) cpus += text(cpus.empty() ? "" : ",", cpu);
    std::vector<std::string> words = {
        "test",           "--no-huge", "--no-pci",          "--no-shconf",
        "--no-telemetry", "-m256",     "--log-level=error", text("--lcores=(0-2)@(", cpus, ")")};
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    return rte_eal_init(static_cast<int>(words.size()), arguments.data());
  }();
  CHECK(result >= 0);
}

Cable::Cable(unsigned queues, unsigned shift) : name_(fresh_name()) {
  start_eal();
  for (auto& rings : arrivals_) {
    for (unsigned i = 0; i < queues; ++i) {
      rings.push_back(
          rte_ring_create(fresh_name().c_str(), 1024, 0, RING_F_SP_ENQ | RING_F_SC_DEQ));
    }
  }
  for (size_t end = 0; end < 2; ++end) {
    std::vector<rte_ring*> departures = arrivals_[1 - end];
    std::ranges::rotate(departures, departures.begin() + shift);
    ids[end] = rte_eth_from_rings(text(name_, "_", end).c_str(), arrivals_[end].data(), queues,
                                  departures.data(), queues, 0);
  }
}

Cable::~Cable() {
  for (size_t end = 0; end < 2; ++end) {
    rte_eal_hotplug_remove("vdev", text("net_ring_", name_, "_", end).c_str());
    for (rte_ring* ring : arrivals_[end]) {
      for (void* mbuf = nullptr; rte_ring_dequeue(ring, &mbuf) == 0;) {
        rte_pktmbuf_free(static_cast<rte_mbuf*>(mbuf));
      }
      rte_ring_free(ring);
    }
  }
}

MbufPool make_pool(unsigned size, uint16_t data_room) {
  start_eal();
  MbufPool pool(
      rte_pktmbuf_pool_create(fresh_name().c_str(), size, 0, 0, data_room, SOCKET_ID_ANY));
  CHECK(pool != nullptr);
  return pool;
}

void start_port(uint16_t port_id, uint16_t queues, rte_mempool* pool) {
  const rte_eth_conf defaults{};
  CHECK_EQ(rte_eth_dev_configure(port_id, queues, queues, &defaults), 0);
  for (uint16_t queue = 0; queue < queues; ++queue) {
    CHECK_EQ(rte_eth_rx_queue_setup(port_id, queue, 512, SOCKET_ID_ANY, nullptr, pool), 0);
    CHECK_EQ(rte_eth_tx_queue_setup(port_id, queue, 512, SOCKET_ID_ANY, nullptr), 0);
  }
  CHECK_EQ(rte_eth_dev_start(port_id), 0);
}

Node::Node(uroce_port_attr port, uint32_t flags) {
  port.size = sizeof port;
  const uroce_device_attr attr{.size = sizeof attr, .seed = 1U + port.port_id, .flags = flags};
  device = own(uroce_open_device(&port, &attr));
  context = device.get();
  pd = must(uroce_alloc_pd(context));
  cq = create_cq();
  buffer.bytes.resize(size_t{1} << 20);
  buffer.mr = must(uroce_reg_mr(pd, buffer.bytes.data(), buffer.bytes.size(), kFullAccess));
}

IpAddress Node::address(uint8_t gid) const {
  ibv_gid found{};
  must(uroce_query_gid(context, 1, gid, &found));
  return std::bit_cast<IpAddress>(found);
}

ibv_cq* Node::create_cq() const {
  return must(uroce_create_cq(context, 1024, nullptr, nullptr, 0));
}

ibv_qp* Node::create_qp(const QpConfig& config) const {
  ibv_qp_init_attr attr{.send_cq = config.send_cq != nullptr ? config.send_cq : cq,
                        .recv_cq = config.recv_cq != nullptr ? config.recv_cq : cq,
                        .srq = config.srq,
                        .cap = config.cap,
                        .qp_type = config.type};
  return must(uroce_create_qp(pd, &attr));
}

uint64_t Node::counter(std::string_view name) const {
  std::vector<uroce_counter> all(uroce_query_counters(context, nullptr, 0));
  uroce_query_counters(context, all.data(), all.size());
  const auto found = std::ranges::find(all, name, &uroce_counter::name);
  CHECK(found != all.end());
  return found->value;
}

QpConfig with_long_timeout(QpConfig config) {
  config.timeout = 18;
  return config;
}

QpPair connected_pair(const Node& a, const QpConfig& at_a, const Node& b, const QpConfig& at_b) {
  const QpPair pair{a.create_qp(at_a), b.create_qp(at_b)};
  connect(pair.a, at_a, {b.address(at_b.gid), pair.b->qp_num});
  connect(pair.b, at_b, {a.address(at_a.gid), pair.a->qp_num});
  return pair;
}

void until(const std::function<bool()>& done, Where where) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  for (; !done(); std::this_thread::yield()) {
    if (std::chrono::steady_clock::now() > end) where.fail("it never happened");
  }
}

ibv_wc await(ibv_cq* cq, const std::function<void()>& step, Where where) {
  ibv_wc wc{};
  until(
      [&] {
        step();
        return ibv_poll_cq(cq, 1, &wc) == 1;
      },
      where);
  if (wc.status != IBV_WC_SUCCESS) where.fail("the completion has ", describe(wc));
  return wc;
}

std::jthread repeat(std::function<void()> step) {
  return std::jthread([step = std::move(step)](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) step();
  });
}

void check_error(int result, int code, std::string_view words, Where where) {
  if (result == code && std::string_view(uroce_last_error()).find(words) != std::string::npos)
    return;
  where.fail("it gave ", result, " (", uroce_last_error(), "), not ", code, " (", words, ")");
}

}  // namespace uroce::test
