// An lcore that sleeps while its engine has nothing to do.
#include <unistd.h>

#include <filesystem>

#include "test/embedding/rig.h"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;

/// A vhost port and a virtio port, back to back. Both drivers have receive interrupts.
struct VirtioLink {
  explicit VirtioLink(uint32_t flags) {
    start_eal();
    const std::string path = std::filesystem::temp_directory_path() / text("uroce-test-", getpid());
    host.emplace(port_of("net_vhost0", "iface=" + path, kAddressA), flags);
    guest.emplace(port_of("net_virtio_user0", "path=" + path, kAddressB), flags);
  }
  VirtioLink(const VirtioLink&) = delete;
  VirtioLink& operator=(const VirtioLink&) = delete;
  ~VirtioLink() {
    guest.reset();
    host.reset();
    for (const char* name : {"net_virtio_user0", "net_vhost0"})
      rte_eal_hotplug_remove("vdev", name);
  }

  static uroce_port_attr port_of(const char* name, const std::string& arguments,
                                 const char* address) {
    uroce_port_attr port{.address = address, .flags = UROCE_PORT_INTERRUPTS};
    CHECK_EQ(rte_eal_hotplug_add("vdev", name, arguments.c_str()), 0);
    CHECK_EQ(rte_eth_dev_get_port_by_name(name, &port.port_id), 0);
    return port;
  }

  std::optional<Node> host;
  std::optional<Node> guest;
};

}  // namespace

TEST(an_idle_engine_is_seldom_woken_and_answers_what_then_comes) {
  VirtioLink link(UROCE_DEVICE_SINGLE_THREADED);
  Node& asking = *link.host;
  const QpPair pair = connected_pair(asking, with_long_timeout(), *link.guest, with_long_timeout());
  std::atomic<int> polls = 0;
  const std::jthread lcore = repeat([&] {
    ++polls;
    if (uroce_poll_engine(link.guest->context, 0) == 0)
      uroce_wait_engine(link.guest->context, 0, -1);
  });
  for (int round = 0; round < 2; ++round) {
    post(pair.a, {0, IBV_WR_RDMA_WRITE, {asking.buffer.sge(0, 64)}, link.guest->buffer.remote()});
    await(asking.cq);
    const int before = polls;
    const auto start = std::chrono::steady_clock::now();
    std::this_thread::sleep_for(200ms);
    // A thread that napped in place of waiting for the interrupt would poll each millisecond.
    CHECK(polls - before < (std::chrono::steady_clock::now() - start) / 5ms);
  }
}

TEST(the_timeout_of_an_engine_is_that_of_its_next_timer) {
  const Cable cable;
  Node node(
      {.address = kAddressA, .port_id = cable.ids[0], .neighbours = "192.0.2.2=02:00:00:00:00:02"},
      UROCE_DEVICE_TEXTBOOK_RECOVERY);
  const auto timeout_after_poll = [&] {
    uroce_poll(node.context);
    return Duration(uroce_engine_timeout(node.context, 0));
  };
  until([&] { return timeout_after_poll() > 50ms; });

  // Nobody answers, and the ACK timeout is 16.8 ms.
  const QpConfig config{.timeout = 12};
  ibv_qp* qp = node.create_qp(config);
  connect(qp, config, {IpAddress::from_v4({192, 0, 2, 2}), 5});
  post(qp, {.opcode = IBV_WR_RDMA_WRITE});
  CHECK(timeout_after_poll() < 40ms);
  ibv_wc wc{};
  until([&] {
    CHECK_EQ(uroce_wait_engine(node.context, 0, -1), 0);
    return ibv_poll_cq(node.cq, 1, &wc) == 1;
  });
  CHECK_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_sleep_that_cannot_work_is_refused) {
  const Cable cable;
  const Node node({.port_id = cable.ids[0]}, UROCE_DEVICE_PROGRESS_THREAD);
  check_error(static_cast<int>(uroce_engine_timeout(node.context, 1)), -EINVAL, "no such engine");
  check_error(uroce_wait_engine(node.context, 1, 0), EINVAL, "no such engine");
  check_error(uroce_wait_engine(node.context, 0, 0), EINVAL, "progress thread");
}

}  // namespace uroce::test
