// Engines on lcores of their own and on service cores, several ports, and DPDK's memory as regions.
#include <linux/mempolicy.h>
#include <rte_malloc.h>
#include <rte_service.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/device/device.h"
#include "pmd/ethdev/eal_memory.h"
#include "test/embedding/rig.h"

namespace uroce::test {
namespace {

struct Pair {
  explicit Pair(uint32_t flags = 0)
      : a({.address = kAddressA, .port_id = cable.ids[0], .engines = 2, .lcores = lcores.data()},
          flags),
        b({.address = kAddressB, .port_id = cable.ids[1], .engines = 2}, flags) {}

  void check_write(const std::function<void()>& step = [] {}) {
    const std::vector<uint8_t> data = pattern(50'000, ++writes);
    a.buffer.write(0, data);
    post(qps.a, {0, IBV_WR_RDMA_WRITE, {a.buffer.sge(0, data.size())}, b.buffer.remote()});
    await(a.cq, step);
    CHECK(b.buffer.holds(0, data));
  }

  void poll() const {
    uroce_poll(a.context);
    uroce_poll(b.context);
  }

  std::array<unsigned, 2> lcores = {0, kWorkerLcore};
  Cable cable{2, 1};
  Node a;
  Node b;
  QpPair qps = connected_pair(a, with_long_timeout(), b, with_long_timeout());
  uint64_t writes = 0;
};

uint32_t serve(const Node& node, unsigned engine) {
  uint32_t id = 0;
  must(uroce_engine_service(node.context, engine, &id));
  CHECK_EQ(rte_service_map_lcore_set(id, kServiceLcore, 1), 0);
  CHECK_EQ(rte_service_runstate_set(id, 1), 0);
  return id;
}

}  // namespace

TEST(a_dedicated_lcore_moves_what_posting_and_reaping_do_not) {
  struct Job {
    Pair net{UROCE_DEVICE_DEDICATED_POLLING};
    std::atomic<bool> is_over = false;
    Job() = default;
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job() {
      is_over = true;
      rte_eal_wait_lcore(kWorkerLcore);
    }
  } job;
  post(job.net.qps.a, {.opcode = IBV_WR_RDMA_WRITE});
  ibv_wc wc{};
  for (int i = 0; i < 100; ++i) CHECK_EQ(ibv_poll_cq(job.net.a.cq, 1, &wc), 0);
  CHECK_EQ(job.net.a.counter("neighbour_requests"), 0);

  const auto loop = [](void* given) {
    for (const Job& its = *static_cast<Job*>(given); !its.is_over;) its.net.poll();
    return 0;
  };
  CHECK_EQ(rte_eal_remote_launch(loop, &job, kWorkerLcore), 0);
  await(job.net.a.cq);
  job.net.check_write();
}

TEST(a_service_core_polls_engines_until_their_device_closes) {
  start_eal();
  CHECK_EQ(rte_service_lcore_add(kServiceLcore), 0);
  CHECK_EQ(rte_service_lcore_start(kServiceLcore), 0);
  // DPDK has room for 64 services, so those of a closed device must be used again.
  for (int round = 0; round < 3; ++round) {
    uint32_t last = 0;
    {
      Pair net(UROCE_DEVICE_DEDICATED_POLLING);
      for (unsigned i = 0; i < 4; ++i) last = serve(i < 2 ? net.a : net.b, i % 2);
      CHECK_EQ(std::string(rte_service_get_name(last)), "uroce1_engine1");
      CHECK_EQ(serve(net.b, 1), last);
      net.check_write();
    }
    CHECK_EQ(rte_service_runstate_get(last), 0);
    CHECK_EQ(rte_service_get_count(), 4);
  }
  CHECK_EQ(rte_service_lcore_stop(kServiceLcore), 0);
  rte_eal_wait_lcore(kServiceLcore);
}

TEST(a_service_that_cannot_be_is_refused) {
  const Cable cable;
  const Node node({.port_id = cable.ids[0]});
  const Node alone({.port_id = cable.ids[1]}, UROCE_DEVICE_SINGLE_THREADED);
  uint32_t id = 0;
  check_error(uroce_engine_service(node.context, 1, &id), EINVAL, "no engine 1");
  check_error(uroce_engine_service(node.context, 0, nullptr), EINVAL, "service_id is NULL");
  check_error(uroce_engine_service(alone.context, 0, &id), EINVAL, "single-threaded");
}

TEST(an_engine_asks_for_the_memory_of_its_lcores_node) {
  const Pair net;
  lib::Device& device = lib::Device::of(net.a.context);
  const int node = static_cast<int>(rte_lcore_to_socket_id(kWorkerLcore));
  CHECK_EQ(device.port().node_of(1), node);
  for (const void* state :
       std::array<void*, 2>{device.engines()[1].get(), device.port().links()[1]}) {
    int policy = 0;
    unsigned long nodes = 0;
    if (syscall(SYS_get_mempolicy, &policy, &nodes, 65, state, MPOL_F_ADDR) != 0) {
      if (errno != ENOSYS) CHECK_EQ(errno, EPERM);
      skip("this kernel or container does not offer get_mempolicy()");
    }
    CHECK_EQ(policy, MPOL_PREFERRED);
    CHECK_EQ(nodes, 1UL << node);
  }
}

TEST(several_ports_work_side_by_side_with_the_same_addresses) {
  Pair one;
  Pair other;
  one.check_write([&] { one.poll(); });
  CHECK(other.b.buffer.is_zero());
  other.check_write([&] { other.poll(); });
  CHECK_EQ(std::string(other.b.context->device->name), "uroce3");
}

TEST(any_mbuf_of_a_pool_is_sent_by_one_key_into_dpdks_heap) {
  constexpr unsigned kMbufs = 511;
  constexpr uint32_t kSize = RTE_MBUF_DEFAULT_DATAROOM;
  const MbufPool pool = make_pool(kMbufs);
  const std::unique_ptr<void, void (*)(void*)> heap(rte_zmalloc(nullptr, kSize, 0), rte_free);
  const Pair net;
  const ibv_mr* source = must(uroce_reg_mbuf_pool(net.a.pd, pool.get(), IBV_ACCESS_REMOTE_READ));
  const ibv_mr* target = must(uroce_reg_mr(net.b.pd, heap.get(), kSize, kFullAccess));
  std::array<rte_mbuf*, kMbufs> mbufs{};
  CHECK_EQ(rte_pktmbuf_alloc_bulk(pool.get(), mbufs.data(), kMbufs), 0);
  for (size_t i = 0; i < kMbufs; ++i) {
    const std::vector<uint8_t> data = pattern(kSize, i);
    uint8_t* place = pmd::data_of(mbufs[i]);
    std::ranges::copy(data, place);
    post(net.qps.a, {0,
                     IBV_WR_RDMA_WRITE,
                     {{reinterpret_cast<uintptr_t>(place), kSize, source->lkey}},
                     {reinterpret_cast<uintptr_t>(heap.get()), target->rkey}});
    await(net.a.cq, [&] { net.poll(); });
    CHECK_EQ(std::memcmp(heap.get(), data.data(), kSize), 0);
  }
}

TEST(a_pool_in_pieces_is_for_local_use_only) {
  constexpr size_t kPiece = 65536;
  const Pair net;
  std::vector<char> memory(3 * kPiece);
  const MbufPool pool(rte_mempool_create_empty("pieces", 100, 2048, 0,
                                               sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY, 0));
  const auto reg = [&](rte_mempool* which, int access) {
    return uroce_reg_mbuf_pool(net.a.pd, which, access) == nullptr ? errno : 0;
  };
  rte_pktmbuf_pool_init(pool.get(), nullptr);
  check_error(reg(nullptr, 0), EINVAL, "pool is NULL");
  check_error(reg(pool.get(), 0), EINVAL, "no memory yet");
  for (const size_t offset : {size_t{0}, 2 * kPiece}) {
    CHECK(rte_mempool_populate_iova(pool.get(), &memory[offset], RTE_BAD_IOVA, kPiece, nullptr,
                                    nullptr) > 0);
  }
  for (const int access : {IBV_ACCESS_REMOTE_READ, IBV_ACCESS_MW_BIND}) {
    check_error(reg(pool.get(), access), EINVAL, "is not contiguous");
  }
  const ibv_mr* region = must(uroce_reg_mbuf_pool(net.a.pd, pool.get(), IBV_ACCESS_LOCAL_WRITE));
  CHECK(region->addr == memory.data());
  CHECK_EQ(region->length, memory.size());
}

TEST(registering_dpdks_memory_touches_no_page) {
  const Cable cable;
  const Node node({.port_id = cable.ids[0]});
  constexpr size_t kSize = size_t{16} << 20;
  const auto page = static_cast<size_t>(getpagesize());
  const std::unique_ptr<void, void (*)(void*)> memory(rte_malloc(nullptr, kSize, page), rte_free);
  const auto resident_pages = [&] {
    std::vector<uint8_t> pages(kSize / page);
    CHECK_EQ(mincore(memory.get(), kSize, pages.data()), 0);
    return std::ranges::count(pages, 1);
  };
  CHECK_EQ(madvise(memory.get(), kSize, MADV_REMOVE), 0);
  must(uroce_dereg_mr(must(uroce_reg_mr(node.pd, memory.get(), kSize, kFullAccess))));
  CHECK_EQ(resident_pages(), 0);

  // A range that runs past the end of DPDK's memory is checked like any other.
  const rte_memseg_list* list = rte_mem_virt2memseg_list(memory.get());
  CHECK(pmd::is_eal_memory(list->base_va, list->len));
  CHECK(!pmd::is_eal_memory(static_cast<char*>(list->base_va) + 1, list->len));
  CHECK(!pmd::is_eal_memory(node.buffer.bytes.data(), 1));
}

}  // namespace uroce::test
