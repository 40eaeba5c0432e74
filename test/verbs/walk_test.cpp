// UROCE_WALK_SEEDS sets how many seeds to walk.
#include <future>

#include "test/verbs/walker.h"

namespace uroce::test {
namespace {

uint64_t seed_count() {
  const char* wanted = std::getenv("UROCE_WALK_SEEDS");
  return wanted != nullptr ? std::stoull(wanted) : 3;
}

Tally walk(Commons& commons, uint64_t seed, int steps) {
  const Note note("seed ", seed);
  Tally tally;
  Walker(commons, seed).walk(steps, tally);
  return tally;
}

void check_nothing_is_left(const Commons& commons, const uroce_limits& before) {
  const uroce_limits after = use_of(commons.context);
  CHECK_EQ(std::memcmp(&after, &before, sizeof after), 0);
}

TEST(walk_of_one_thread_meets_every_outcome) {
  for (uint64_t seed = 1; seed <= seed_count(); ++seed) {
    Commons commons(seed);
    const uroce_limits before = use_of(commons.context);
    const Tally tally = walk(commons, seed, 40'000);
    check_nothing_is_left(commons, before);

    CHECK(tally.refusals > 0);
    CHECK(tally.events > 0);
    for (const auto opcode :
         {IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ, IBV_WC_COMP_SWAP, IBV_WC_FETCH_ADD,
          IBV_WC_BIND_MW, IBV_WC_RECV, IBV_WC_RECV_RDMA_WITH_IMM}) {
      const Note note("seed ", seed, ", opcode ", opcode);
      CHECK(tally.successes.contains(opcode));
    }
    for (const auto status : {IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR, IBV_WC_MW_BIND_ERR,
                              IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR, IBV_WC_RETRY_EXC_ERR}) {
      const Note note("seed ", seed, ", status ", status);
      CHECK(tally.errors.contains(status));
    }
  }
}

TEST(walk_repeats_from_its_seed) {
  Commons first(7);
  Commons second(7);
  CHECK(walk(first, 7, 3000) == walk(second, 7, 3000));
}

TEST(walk_of_three_threads) {
  for (uint64_t seed = 1; seed <= seed_count(); ++seed) {
    Commons commons(seed);
    const uroce_limits before = use_of(commons.context);
    std::array<std::future<Tally>, 3> walks;
    for (size_t i = 0; i < walks.size(); ++i) {
      walks[i] = std::async(std::launch::async, walk, std::ref(commons), seed * 100 + i, 6000);
    }
    for (auto& done : walks) CHECK(!done.get().successes.empty());
    check_nothing_is_left(commons, before);
  }
}

}  // namespace
}  // namespace uroce::test
