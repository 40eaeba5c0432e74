// Running out of memory, descriptors or mbufs gives an error or back-pressure, and leaks nothing.
#include <uroce/port.h>

#include <cstdio>

#include "lib/base/boundary.h"
#include "lib/base/log.h"
#include "lib/device/open.h"
#include "lib/ethdev/open_port.h"
#include "pmd/shared/daemon_port.h"
#include "test/embedding/rig.h"
#include "test/stress/errand.h"
#include "test/support/descriptors.h"
#include "test/support/heap.h"
#include "test/support/scratch.h"

namespace uroce::test {
namespace {

[[gnu::constructor]] void silence_log() {
  uroce_set_log([](void*, const char*) {}, nullptr);
}

uroce_port_attr small_port(const Cable& cable, size_t end) {
  return {.size = sizeof(uroce_port_attr),
          .address = end == 0 ? kAddressA : kAddressB,
          .port_id = cable.ids[end],
          .rx_descriptors = 64,
          .tx_descriptors = 64,
          .pool_size = 512};
}

ibv_context* open_end(Errand& errand, const Cable& cable, size_t end, uint32_t flags = 0) {
  const uroce_port_attr port = small_port(cable, end);
  const uroce_device_attr device{.size = sizeof device, .flags = flags};
  return errand.open([&] { return uroce_open_device(&port, &device); });
}

ibv_context* open_shared(Errand& errand, const shared::Place& place) {
  return errand.open([&] {
    return lib::null_on_error(
        [&] { return lib::open_device(shared::open_port(place, lib::log), nullptr); });
  });
}

using Story = void (*)(Shortage&);

void on_ethdev_ports(Shortage& shortage) {
  const Cable cable;
  Errand errand(shortage);
  ibv_context* client = open_end(errand, cable, 0);
  errand.run(client, open_end(errand, cable, 1));
}

void changing_a_port(Shortage& shortage) {
  const Cable cable;
  Errand errand(shortage);
  ibv_context* device = open_end(errand, cable, 0, UROCE_DEVICE_PROGRESS_THREAD);
  errand.insist([&] { return uroce_add_address(device, "2001:db8:1::1/64"); });
  errand.insist([&] { return uroce_add_address(device, "198.51.100.1/24"); });
  errand.insist([&] { return uroce_set_neighbour(device, "192.0.2.9", "02:00:00:00:00:09"); });
  errand.insist([&] { return uroce_stop_port(device); });
  errand.insist([&] { return uroce_start_port(device); });
  errand.insist([&] { return uroce_reset_port(device); });
  errand.insist([&] { return uroce_remove_address(device, "2001:db8:1::1"); });
  errand.insist([&] { return -std::min(uroce_query_counters(device, nullptr, 0), 0); });
}

const shared::Place& place() {
  static const Scratch scratch;
  static const shared::Place in_scratch{scratch.path};
  return in_scratch;
}

void on_the_shared_device(Shortage& shortage) {
  Errand errand(shortage);
  ibv_context* client = open_shared(errand, place());
  errand.run(client, open_shared(errand, place()));
}

void through_the_daemon(Shortage& shortage) {
  const Cable cable;
  const uroce_port_attr uplink = small_port(cable, 0);
  Errand errand(shortage);
  errand.open([&] {
    return lib::null_on_error([&] {
      auto port = lib::open_port(uplink, [](std::string_view) {});
      return lib::open_device(
          std::make_unique<shared::DaemonPort>(std::move(port), place(), 0, lib::log), nullptr);
    });
  });
  ibv_context* client = open_shared(errand, place());
  errand.run(client, open_end(errand, cable, 1));
}

/// A pool whose mbufs were in a cable when its port closed is freed when the next port closes.
void free_spent_pools() {
  const Cable cable;
  const uroce_port_attr port = small_port(cable, 0);
  const Owned<ibv_context> device = own(uroce_open_device(&port, nullptr));
}

struct Holdings {
  int64_t heap = heap::bytes();
  int64_t dpdk = dpdk_bytes_in_use();
  int descriptors = open_descriptors();
};

/// Returns whether the shortage struck.
bool check_story(Story story, Resource resource, int64_t successes) {
  const Note note("after ", successes, " successes");
  const Holdings before;
  bool struck = false;
  {
    Shortage shortage(resource, successes);
    story(shortage);
    struck =
        resource == Resource::descriptors ? shortage.has_failed_a_call() : shortage.has_struck();
  }
  if (dpdk_bytes_in_use() != before.dpdk) free_spent_pools();
  const Holdings after;
  CHECK_EQ(after.dpdk, before.dpdk);
  CHECK_EQ(after.descriptors, before.descriptors);
  CHECK_EQ(after.heap, before.heap);
  return struck;
}

/// Makes what the library keeps for good, such as the room in its list of pools.
void rehearse(Story story) {
  {
    const Cable cable(8);
    uroce_port_attr port = small_port(cable, 0);
    port.engines = 8;
    const Owned<ibv_context> device = own(uroce_open_device(&port, nullptr));
  }
  Shortage none(Resource::heap, INT64_MAX);
  story(none);
  free_spent_pools();
}

void fail_each(Resource resource, Story story, int64_t at_least) {
  rehearse(story);
  int64_t successes = 0;
  while (check_story(story, resource, successes)) ++successes;
  std::printf("# each of %ld allocations has failed\n", successes);
  CHECK(successes >= at_least);
}

TEST(each_allocation_may_fail_on_ethdev_ports) { fail_each(Resource::heap, on_ethdev_ports, 200); }

TEST(each_allocation_may_fail_while_a_port_is_changed) {
  fail_each(Resource::heap, changing_a_port, 100);
}

TEST(each_allocation_may_fail_on_the_shared_device) {
  fail_each(Resource::heap, on_the_shared_device, 200);
}

TEST(each_allocation_may_fail_through_the_daemon) {
  fail_each(Resource::heap, through_the_daemon, 200);
}

TEST(each_allocation_of_dpdks_may_fail) { fail_each(Resource::dpdk_memory, on_ethdev_ports, 8); }

// UBSan needs a pipe to check a virtual call, and reports a fault if it gets none.
#ifndef __SANITIZE_ADDRESS__
TEST(descriptors_may_run_out_at_any_point) {
  for (const Story story : {changing_a_port, on_the_shared_device, through_the_daemon}) {
    rehearse(story);
    // More than any of them ever has open.
    constexpr int kPlenty = 64;
    int failures = 0;
    for (int allowed = 0; allowed < kPlenty; ++allowed) {
      failures += check_story(story, Resource::descriptors, allowed) ? 1 : 0;
    }
    std::printf("# a call has failed under %d limits\n", failures);
    CHECK(failures >= 2);
    CHECK(failures < kPlenty);
  }
}
#endif

/// Takes all that is left in every pool, as a greedy application or a stuck queue might.
class Hoard {
 public:
  Hoard() = default;
  Hoard(const Hoard&) = delete;
  Hoard& operator=(const Hoard&) = delete;
  ~Hoard() { pmd::free_mbufs(mbufs_); }

  void take_all() {
    rte_mempool_walk(
        [](rte_mempool* pool, void* self) {
          while (rte_mbuf* mbuf = rte_pktmbuf_alloc(pool)) {
            static_cast<Hoard*>(self)->mbufs_.push_back(mbuf);
          }
        },
        this);
  }

 private:
  std::vector<rte_mbuf*> mbufs_;
};

void trade_through_droughts(const Cable& cable) {
  constexpr uint32_t kSize = 200'000;
  std::array<Node, 2> nodes{Node(small_port(cable, 0)), Node(small_port(cable, 1))};
  const QpPair pair = connected_pair(nodes[0], with_long_timeout(), nodes[1], with_long_timeout());
  const std::array qps{pair.a, pair.b};
  const auto poll_both = [&] {
    return uroce_poll(nodes[0].context) + uroce_poll(nodes[1].context);
  };
  const auto discards = [&] {
    return nodes[0].counter("tx_discards") + nodes[1].counter("tx_discards");
  };
  for (uint32_t round = 0; round < 12; ++round) {
    const Note note("round ", round);
    const auto start = std::chrono::steady_clock::now();
    const uint64_t discarded = discards();
    const bool reads = round % 2 != 0;
    for (size_t end = 0; end < 2; ++end) {
      Buffer& own = nodes[end].buffer;
      own.write(0, pattern(kSize, round * 2 + end));
      post(qps[end], {round,
                      reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                      {own.sge(reads ? kSize : 0, kSize)},
                      nodes[1 - end].buffer.remote(reads ? 0 : kSize)});
    }
    {
      // An mbuf that one end frees is taken before the other can use it again.
      Hoard hoard;
      for (uint32_t polls = 0; polls < 100; ++polls) {
        if (polls >= round / 4) hoard.take_all();
        uroce_poll(nodes[polls % 2].context);
      }

      ibv_wc wc{};
      for (const Node& node : nodes) CHECK_EQ(ibv_poll_cq(node.cq, 1, &wc), 0);
    }
    for (const Node& node : nodes) CHECK_EQ(await(node.cq, poll_both).wr_id, round);
    for (size_t end = 0; end < 2; ++end) {
      CHECK(nodes[1 - end].buffer.holds(kSize, pattern(kSize, round * 2 + end)));
    }
    // After a second with no mbufs, which a busy machine may make of it, a port does discard.
    if (std::chrono::steady_clock::now() - start < std::chrono::seconds(1)) {
      CHECK_EQ(discards(), discarded);
    }
  }
}

TEST(an_empty_pool_holds_traffic_up_and_loses_nothing) {
  start_eal();
  free_spent_pools();
  const int64_t before = dpdk_bytes_in_use();
  trade_through_droughts(Cable());
  free_spent_pools();
  CHECK_EQ(dpdk_bytes_in_use(), before);
}

}  // namespace
}  // namespace uroce::test
