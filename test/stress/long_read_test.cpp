#include <sys/mman.h>

#include <cstdio>

#include "test/support/post.h"
#include "test/support/world.h"

namespace uroce::test {
namespace {

constexpr uint32_t kLongestMessage = 1U << 31;

/// Registered on demand, so that only the pages that are written take memory.
struct Expanse {
  Expanse() { CHECK(start != MAP_FAILED); }
  Expanse(const Expanse&) = delete;
  Expanse& operator=(const Expanse&) = delete;
  ~Expanse() { munmap(start, kLongestMessage); }

  [[nodiscard]] uint64_t address() const { return reinterpret_cast<uintptr_t>(start); }
  [[nodiscard]] const ibv_mr& register_in(ibv_pd* pd) const {
    return *must(uroce_reg_mr(pd, start, kLongestMessage, kFullAccess | IBV_ACCESS_ON_DEMAND));
  }

  void* start = mmap(nullptr, kLongestMessage, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
};

// The READ would take 170 ms, of which this watches the first few.
TEST(a_read_of_2_gib_shares_the_port_with_other_qps) {
  const Expanse source;
  const Expanse sink;
  World world;
  Host& server = world.add_host();
  Host& glutton = world.add_host();
  Host& other = world.add_host();
  const QpConfig config{.mtu = IBV_MTU_4096};
  const QpPair greedy = connected_pair(glutton, server, config);
  const QpPair modest = connected_pair(other, server, config);
  post(greedy.a, {.opcode = IBV_WR_RDMA_READ,
                  .sges{{sink.address(), kLongestMessage, sink.register_in(glutton.pd).lkey}},
                  .remote{source.address(), source.register_in(server.pd).rkey}});
  world.run_for(200us);

  // The port's ring holds 86 us of the READ, and each answer waits behind that at most.
  const auto check_prompt = [&](Host& host, ibv_qp* qp, const Host& peer, ibv_wr_opcode opcode) {
    const Note note("opcode ", opcode);
    std::optional<ibv_wc> wc;
    post(qp, {1, opcode, {host.buffer.sge(0, 8)}, peer.buffer.remote()});
    CHECK(world.run_until([&] { return (wc = host.poll()).has_value(); }, 120us));
    CHECK(wc.has_value());
    CHECK_EQ(wc->wr_id, 1);
    CHECK_EQ(wc->status, IBV_WC_SUCCESS);
  };
  for (const auto opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    check_prompt(other, modest.a, server, opcode);
    check_prompt(server, modest.b, other, opcode);
    check_prompt(server, greedy.b, glutton, opcode);
  }

  const uint64_t before = counter(greedy.b, "tx_bytes");
  constexpr uint32_t kReads = 32;
  const auto size = static_cast<uint32_t>(other.buffer.bytes.size());
  for (uint32_t id = 0; id < kReads; ++id) {
    post(modest.a, {id, IBV_WR_RDMA_READ, {other.buffer.sge(0, size)}, server.buffer.remote()});
  }
  uint32_t done = 0;
  const auto all_are_done = [&] {
    while (const auto wc = other.poll()) {
      CHECK_EQ(wc->wr_id, done++);
      CHECK_EQ(wc->status, IBV_WC_SUCCESS);
    }
    return done == kReads;
  };
  CHECK(world.run_until(all_are_done, 3ms));
  const double ratio = static_cast<double>(counter(greedy.b, "tx_bytes") - before) / kReads / size;
  std::printf("# the long READ had %.2f times the share of another QP's READs\n", ratio);
  // The other QP's window holds it to a little under half.
  CHECK(ratio > 0.5);
  CHECK(ratio < 2);
  CHECK(!glutton.poll());
}

}  // namespace
}  // namespace uroce::test
