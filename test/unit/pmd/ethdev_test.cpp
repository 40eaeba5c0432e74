#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "pmd/ethdev/mbuf_link.h"
#include "pmd/ethdev/unmap_guard.h"
#include "test/unit/pmd/live_port.h"

namespace uroce::pmd {
namespace {

struct RingPair {
  explicit RingPair(unsigned slots = 1024, uint32_t mtu = 0)
      : cable(slots),
        a({.port_id = cable.ids[0], .mtu = mtu}, "192.0.2.1/24,2001:db8::1/64"),
        b({.port_id = cable.ids[1], .mtu = mtu}, "192.0.2.2/24,2001:db8::2/64") {
    check_traffic(a, b);
    b.delivered.clear();
  }

  /// Sends from `a`, numbering the frames, until it takes no more.
  size_t fill() {
    size_t sent = 0;
    while (a.send({roce(a.end(), b.end(), sent)}) == 1) CHECK(++sent < 100000);
    return sent;
  }

  Cable cable;
  LivePort a;
  LivePort b;
};

size_t count_pools() {
  size_t count = 0;
  rte_mempool_walk([](rte_mempool* /*pool*/, void* total) { ++*static_cast<size_t*>(total); },
                   &count);
  return count;
}

rte_mbuf* chain_of(rte_mempool* pool, const Octets& frame, size_t piece) {
  rte_mbuf* head = nullptr;
  for (size_t at = 0; at < frame.size(); at += piece) {
    rte_mbuf* part = rte_pktmbuf_alloc(pool);
    const size_t size = std::min(piece, frame.size() - at);
    std::memcpy(rte_pktmbuf_append(part, size), &frame[at], size);
    if (head != nullptr) CHECK_EQ(rte_pktmbuf_chain(head, part), 0);
    if (head == nullptr) head = part;
  }
  return head;
}

/// The driver never frees a socket's name, so each link has its own.
std::string memif_arguments(std::string_view rest, int link = 0) {
  return text("socket=uroce-test-", getpid(), "-", link, ",", rest);
}

}  // namespace

TEST(ring_ports_carry_jumbo_frames_for_every_gid) {
  RingPair pair(1024, 9000);
  CHECK_EQ(pair.a.status().mtu, 9000);
  for (size_t gid = 0; gid < 3; ++gid) check_traffic(pair.a, pair.b, gid);
}

TEST(a_runt_is_padded_with_zeros) {
  RingPair pair;
  const Octets runt = roce(pair.a.end(), pair.b.end(), 1, 16);
  for (const Octets& frame : {roce(pair.a.end(), pair.b.end(), 0xEE), runt}) {
    for (int i = 0; i < 64; ++i) {
      pair.a.send(std::vector(wire::kBurstSize, frame));
      pair.b.poll();
    }
  }
  CHECK_EQ(pair.b.delivered.back(), runt + hex("0000"));
}

TEST(chained_and_stripped_frames_come_up_whole) {
  const Cable cable;
  rte_mempool* pool = rte_pktmbuf_pool_create("pieces", 63, 0, 0, 1024, 0);
  {
    LivePort port({.port_id = cable.ids[0], .vlan_id = 100}, "192.0.2.1/24");
    Frames frames;
    for (const size_t size : {1400, 3000, 20, 1472}) {
      frames.push_back(roce({kPeerMac, "192.0.2.2"}, port.end(), frames.size(), size));
      rte_mbuf* mbuf = chain_of(pool, frames.back(), 500);
      mbuf->vlan_tci = 100;
      mbuf->ol_flags = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
      rte_ring_enqueue(cable.rings[0], mbuf);
    }
    port.poll();
    CHECK(port.delivered == Frames{frames[0], frames[2], frames[3]});
    CHECK_EQ(port.counter("rx_oversize"), 1);
  }
  CHECK(rte_mempool_full(pool));
  rte_mempool_free(pool);
}

// The small ring fills before the pool is empty, and the large one does not.
TEST(a_full_ring_or_an_empty_pool_is_back_pressure) {
  for (const unsigned slots : {16, 8192}) {
    RingPair pair(slots);
    const size_t sent = pair.fill();
    poll_until({&pair.a, &pair.b}, [&] { return pair.b.delivered.size() == sent; });
    for (size_t i = 0; i < sent; ++i) CHECK_EQ(pair.b.delivered[i].back(), i % 256);
    CHECK_EQ(pair.a.counter("tx_discards"), 0);
    check_traffic(pair.a, pair.b);
  }
}

TEST(a_port_that_takes_nothing_for_long_discards_until_it_recovers) {
  for (const unsigned slots : {16, 8192}) {
    RingPair pair(slots);
    pair.fill();
    pair.a.poll();
    pair.a.skipped += MbufLink::kStallTimeout;
    pair.a.poll();
    for (int i = 0; i < 100; ++i) CHECK_EQ(pair.a.send({roce(pair.a.end(), pair.b.end())}), 1);
    CHECK(pair.a.counter("tx_discards") >= 100);

    poll_until({&pair.b, &pair.a}, [&] { return rte_ring_empty(pair.cable.rings[1]) != 0; });
    check_traffic(pair.a, pair.b);
    const uint64_t discards = pair.a.counter("tx_discards");
    pair.fill();
    CHECK_EQ(pair.a.counter("tx_discards"), discards);
  }
}

TEST(link_changes_move_the_epoch) {
  RingPair pair;
  const uint32_t epoch = pair.a.port->network().epoch();
  CHECK_EQ(rte_eth_dev_set_link_down(pair.cable.ids[0]), 0);
  poll_until({&pair.a}, [&] { return !pair.a.status().link_up; });
  CHECK(pair.a.port->network().epoch() != epoch);
  pair.a.send({roce(pair.a.end(), pair.b.end())});
  CHECK(pair.a.counter("tx_discards") > 0);
  CHECK_EQ(rte_eth_dev_set_link_up(pair.cable.ids[0]), 0);
  check_traffic(pair.a, pair.b);
  CHECK_EQ(pair.a.counter("link_downed"), 1);
}

TEST(a_stop_or_a_reset_shows_for_at_least_one_poll) {
  RingPair pair;
  pair.a.port->stop();
  pair.a.send({roce(pair.a.end(), pair.b.end()), roce(pair.a.end(), pair.a.end())});
  pair.a.delivered.clear();
  pair.a.poll();
  CHECK_EQ(pair.a.delivered.size(), 1);
  CHECK_EQ(pair.a.counter("tx_discards"), 1);
  pair.a.port->start();
  check_traffic(pair.a, pair.b);

  pair.a.port->reset();
  pair.a.skipped += 1s;
  pair.a.poll();
  CHECK(!pair.a.status().link_up);
  check_traffic(pair.a, pair.b);
  CHECK_EQ(pair.a.counter("link_downed"), 2);
  CHECK_EQ(pair.a.counter("port_resets"), 1);
}

TEST(a_pool_outlives_its_port_while_the_peer_holds_its_mbufs) {
  start_eal();
  {
    RingPair pair;
    const size_t sent = pair.fill();
    pair.a.port.reset();
    CHECK(count_pools() >= 2);
    poll_until({&pair.b}, [&] { return pair.b.delivered.size() >= sent / 2; });
    pair.b.send({roce(pair.b.end(), {kOtherMac, "192.0.2.1"})});
  }
  // That last frame was still in its ring when the port closed, so its pool waits for a later
  // close.
  CHECK_EQ(count_pools(), 1);
  {
    const RingPair next;
  }
  CHECK_EQ(count_pools(), 0);
}

TEST(threads_that_are_not_lcores_can_poll) {
  constexpr size_t kCount = 20000;
  RingPair pair;
  const std::vector burst(20, roce(pair.a.end(), pair.b.end(), 5));
  std::atomic<bool> all_received = false;
  const auto end = std::chrono::steady_clock::now() + 20s;
  const auto in_time = [end] { return std::chrono::steady_clock::now() < end; };
  std::thread sender([&] {
    for (size_t sent = 0; !all_received; std::this_thread::yield()) {
      pair.a.poll();
      if (sent < kCount) sent += pair.a.send(burst);
    }
  });
  std::thread([&] {
    for (; pair.b.delivered.size() < kCount && in_time(); std::this_thread::yield()) pair.b.poll();
    all_received = true;
  }).join();
  sender.join();
  CHECK(std::cmp_greater_equal(std::ranges::count(pair.b.delivered, burst[0]), kCount));
}

TEST(what_a_port_cannot_do_is_named_and_the_open_can_be_tried_again) {
  const Cable cable;
  const uint16_t id = cable.ids[0];
  const auto refused = [](int code, std::string_view words, const EthdevOptions& options) {
    check_refused(code, words, [&] { EthdevPort::open(options, {}, ""); });
  };
  refused(ENODEV, "no DPDK port 31", {.port_id = 31});
  refused(EINVAL, "MTU 100", {.port_id = id, .mtu = 100});
  refused(EINVAL, "receive descriptors", {.port_id = id, .rx_descriptors = 70000});
  refused(EINVAL, "too small", {.port_id = id, .pool_size = 100});
  refused(ENOMEM, "-m", {.port_id = id, .pool_size = 1000000});
  refused(ENOTSUP, "pause frames", {.port_id = id, .pause = PauseFrames{}});

  const LivePort port({.port_id = id, .mac = kOurMac}, "");
  CHECK_EQ(port.status().mac, kOurMac);
  refused(EBUSY, "already", {.port_id = id});
}

TEST(memif_carries_large_frames_and_sees_its_peer_leave) {
  const VirtualDevice server("net_memif0", memif_arguments("role=server"));
  const VirtualDevice client("net_memif1", memif_arguments("role=client,bsize=4352,rsize=6"));
  LivePort a({.port_id = server.id(), .mtu = 4200}, "192.0.2.1/24");
  CHECK(!a.status().link_up);
  LivePort b({.port_id = client.id(), .mtu = 4200}, "192.0.2.2/24");
  check_traffic(a, b);
  b.port.reset();
  poll_until({&a}, [&] { return !a.status().link_up; });
}

TEST(both_ends_of_a_memif_link_can_close_at_once) {
  for (int link = 1; link <= 10; ++link) {
    const VirtualDevice server("net_memif0", memif_arguments("role=server", link));
    const VirtualDevice client("net_memif1", memif_arguments("role=client,rsize=6", link));
    LivePort a({.port_id = server.id()}, "192.0.2.1/24");
    LivePort b({.port_id = client.id()}, "192.0.2.2/24");
    check_traffic(a, b);
    std::jthread other_end([&b] { b.port.reset(); });
    a.port.reset();
  }
}

TEST(a_ring_port_never_inherits_a_pool_that_has_no_lock) {
  const Cable cable;
  const LivePort keeps_pools({.port_id = cable.ids[1]}, "192.0.2.2/24");
  {
    const std::string path = std::filesystem::temp_directory_path() / text("uroce-test-", getpid());
    const VirtualDevice host("net_vhost0", "iface=" + path);
    const LivePort closed({.port_id = host.id(), .pool_size = 2000}, "192.0.2.1/24");
  }
  const size_t before = count_pools();
  const LivePort opened({.port_id = cable.ids[0], .pool_size = 2000}, "192.0.2.1/24");
  CHECK_EQ(count_pools(), before + 1);
}

TEST(vhost_and_virtio_user_carry_large_frames_across_a_restart) {
  const std::string path = std::filesystem::temp_directory_path() / text("uroce-test-", getpid());
  const VirtualDevice host("net_vhost0", "iface=" + path);
  LivePort a({.port_id = host.id(), .mtu = 4200}, "192.0.2.1/24");
  const VirtualDevice guest("net_virtio_user0", "path=" + path);
  LivePort b({.port_id = guest.id(), .mtu = 4200}, "192.0.2.2/24");
  check_traffic(a, b);
  a.port->reset();
  check_traffic(a, b);
}

TEST(a_memif_client_says_what_it_lacks) {
  const VirtualDevice client("net_memif1", memif_arguments("role=client"));
  check_refused(EINVAL, "bsize=4352",
                [&] { EthdevPort::open({.port_id = client.id(), .mtu = 4200}, {}, ""); });
  check_refused(ECONNREFUSED, "role=server",
                [&] { EthdevPort::open({.port_id = client.id()}, {}, ""); });
}

TEST(a_memif_client_connects_again_each_time_that_its_server_is_back) {
  const VirtualDevice server("net_memif0", memif_arguments("role=server", 11));
  const VirtualDevice client("net_memif1", memif_arguments("role=client,rsize=6", 11));
  LivePort a({.port_id = server.id()}, "192.0.2.1/24");
  LivePort b({.port_id = client.id()}, "192.0.2.2/24");
  for (int round = 0; round < 2; ++round) {
    check_traffic(a, b);
    a.port->stop();
    poll_until({&b}, [&] { return !b.status().link_up; });
    a.port->start();
  }
  check_traffic(a, b);
}

TEST(any_burst_on_a_guarded_port_survives_memory_that_is_unmapped_under_it) {
  const VirtualDevice device("net_null0", "");
  const uint16_t id = device.id();
  const LivePort port({.port_id = id}, "");
  const eth_rx_burst_t original = rte_eth_fp_ops[id].rx_pkt_burst;
  void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto** unmapped = static_cast<rte_mbuf**>(page);
  {
    const UnmapGuard guard(id);
    for (int i = 0; i < 2; ++i) {
      guard.wrap_bursts();
      CHECK_EQ(rte_eth_rx_burst(id, 0, unmapped, 1), 0);
      CHECK_EQ(rte_eth_tx_burst(id, 0, unmapped, 3), 3);
    }
  }
  CHECK(rte_eth_fp_ops[id].rx_pkt_burst == original);
  munmap(page, 1);
}

// Every mode but 802.3ad sets its members' MAC, which memif refuses.
TEST(the_memif_members_of_a_bond_are_guarded) {
  const VirtualDevice server("net_memif0", memif_arguments("role=server", 12));
  const VirtualDevice client("net_memif1", memif_arguments("role=client,rsize=6", 12));
  const char* member = RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0) ? "member" : "slave";
  const VirtualDevice bond("net_bonding0", text("mode=4,", member, "=net_memif0"));
  LivePort a({.port_id = bond.id()}, "192.0.2.1/24");
  LivePort b({.port_id = client.id()}, "192.0.2.2/24");
  poll_until({&a, &b}, [&] { return a.status().link_up; });
  void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_EQ(rte_eth_tx_burst(server.id(), 0, static_cast<rte_mbuf**>(page), 3), 3);
  munmap(page, 1);
}

TEST(mbufs_that_a_driver_frees_only_in_a_burst_are_recovered) {
  const VirtualDevice device("net_null0", "no-rx=1");
  LivePort port({.port_id = device.id()}, "192.0.2.1/24");
  // As vmxnet3 does, on a ring that is longer than the pool.
  static std::vector<rte_mbuf*> in_ring;
  static bool has_sent_all;
  rte_eth_fp_ops[device.id()].tx_pkt_burst = [](void*, rte_mbuf** mbufs, uint16_t count) {
    if (has_sent_all) free_mbufs(in_ring);
    if (has_sent_all) in_ring.clear();
    in_ring.insert(in_ring.end(), mbufs, mbufs + count);
    return count;
  };
  const Octets frame = roce(port.end(), {kPeerMac, "192.0.2.2"});
  while (port.send({frame}) == 1) continue;
  has_sent_all = true;
  poll_until({&port}, [&] { return port.send({frame}) == 1; });
  CHECK_EQ(port.counter("tx_discards"), 0);
  free_mbufs(in_ring);
}

TEST(a_frame_ends_a_rest_on_vhost_and_on_virtio) {
  const std::string path = std::filesystem::temp_directory_path() / text("uroce-test-", getpid());
  const VirtualDevice host("net_vhost0", "iface=" + path);
  LivePort a({.port_id = host.id(), .interrupts = true}, "192.0.2.1/24");
  const VirtualDevice guest("net_virtio_user0", "path=" + path);
  LivePort b({.port_id = guest.id(), .interrupts = true}, "192.0.2.2/24");
  check_traffic(a, b);
  for (const auto& [from, to] : {std::pair{&a, &b}, {&b, &a}, {&a, &b}, {&b, &a}}) {
    pollfd readable{to->rest().fd, POLLIN};
    CHECK(readable.fd >= 0);
    CHECK_EQ(poll(&readable, 1, 0), 0);
    from->send({roce(from->end(), to->end())});
    CHECK_EQ(poll(&readable, 1, 20'000), 1);
  }
}

TEST(the_clock_keeps_time) {
  const RingPair pair;
  const auto real_start = std::chrono::steady_clock::now();
  const Time start = pair.a.port->now();
  std::this_thread::sleep_for(50ms);
  const Duration passed = pair.a.port->now() - start;
  CHECK(passed > 45ms);
  CHECK(passed < (std::chrono::steady_clock::now() - real_start) * 1.1);
}

}  // namespace uroce::pmd
