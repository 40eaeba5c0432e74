// When a process gives its CPU to a peer.
#include "lib/device/device.h"
#include "test/shared/site.h"
#include "test/support/cpus.h"

namespace {

thread_local uint32_t yields = 0;

}  // namespace

// Takes the place of the C library's.
extern "C" int sched_yield() noexcept {
  ++yields;
  return 0;
}

namespace uroce::test {
namespace {

/// Which of the next 256 empty polls yield.
std::vector<uint32_t> yielding_polls(lib::Progress& progress) {
  std::vector<uint32_t> polls;
  for (uint32_t poll = 1; poll <= 256; ++poll) {
    yields = 0;
    progress.note_poll(0);
    if (yields != 0) polls.push_back(poll);
  }
  return polls;
}

TEST(a_process_knows_whether_its_latest_peer_needs_its_cpu) {
  const std::vector<int> cpus = allowed_cpus();
  const PinnedTo first(cpus.front());
  Site site;
  Node& a = site.add_client();
  Node& b = site.add_client();
  const auto& sharing = dynamic_cast<const pmd::Sharing&>(b.port);
  CHECK(!sharing.shares_cpu_with_peer());
  const QpPair pair = join(a, b);
  for (const int cpu : {cpus.front(), cpus.back()}) {
    {
      const PinnedTo writer(cpu);
      site.write(a, pair.a, b, 8);
      CHECK(sharing.shares_cpu_with_peer());
    }
    CHECK_EQ(sharing.shares_cpu_with_peer(), cpu == cpus.front());
  }
  site.write(b, join(b, b).a, b, 8);
  CHECK(!sharing.shares_cpu_with_peer());
}

TEST(a_waiting_program_yields_sooner_if_its_peer_needs_its_cpu) {
  const PinnedTo pinned(allowed_cpus().front());
  Site site;
  Node& a = site.add_client();
  Node& b = site.add_client();
  lib::Progress progress(lib::Device::of(a.context));
  CHECK(yielding_polls(progress) == std::vector<uint32_t>{128, 256});
  site.write(a, join(a, b).a, b, 8);
  progress.note_poll(1);
  CHECK(yielding_polls(progress) == std::vector<uint32_t>{8, 16, 32, 64, 128, 256});
}

TEST(a_program_that_polls_a_few_cqs_after_each_post_keeps_its_cpu) {
  const PinnedTo pinned(allowed_cpus().front());
  Site site;
  Node& a = site.add_client();
  Node& b = site.add_client();
  site.write(a, join(a, b).a, b, 8);
  lib::Progress progress(lib::Device::of(a.context));
  yields = 0;
  for (int post = 0; post < 1000; ++post) {
    progress.note_post(0);
    for (int cq = 0; cq < 4; ++cq) progress.note_poll(0);
  }
  CHECK_EQ(yields, 0);
}

}  // namespace
}  // namespace uroce::test
