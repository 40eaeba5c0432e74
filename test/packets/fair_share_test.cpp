// How a receiver divides its port, on a model of senders that have no controller of their own.
#include "roce/recovery/fair_share.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "test/support/check.h"

namespace uroce::packets {
namespace {

using namespace std::chrono_literals;
using roce::recovery::FairShare;

/// Rates are shares of a link that carries one frame a microsecond.
class ModelPort {
 public:
  struct Sender {
    double demand;
    bool obeys = true;
    double limit = 1;
    double credit = 0;
    FairShare::Sender counts;
    [[nodiscard]] double rate() const { return obeys ? std::min(demand, limit) : demand; }
  };

  explicit ModelPort(std::initializer_list<double> demands) {
    for (const double demand : demands) senders.push_back({demand});
  }

  /// Frames are lost whenever the senders exceed the link. Returns how many shares were told.
  uint32_t run_for(Duration duration) {
    uint32_t told = 0;
    for (const Time end = now_ + duration; now_ < end; now_ += 1us) {
      const double offered = load();
      if (offered > 1 || is_lossy) share.on_loss(stated_megabits, now_);
      for (Sender& sender : senders) {
        sender.credit += sender.rate() / std::max(offered, 1.0);
        if (sender.credit < 1) continue;
        sender.credit -= 1;
        if (!share.is_measuring()) continue;
        const Duration spacing = share.on_frame(&sender.counts, kFrameSize, now_);
        if (spacing == 0ns) continue;
        sender.limit = 1.0us / spacing;
        ++told;
      }
    }
    return told;
  }

  [[nodiscard]] double load() const {
    return std::transform_reduce(senders.begin(), senders.end(), 0.0, std::plus(),
                                 [](const Sender& sender) { return sender.rate(); });
  }

  FairShare share;
  std::vector<Sender> senders;
  uint32_t stated_megabits = 10'000;
  bool is_lossy = false;

 private:
  /// With its framing, it has 10,000 bits.
  static constexpr uint32_t kFrameSize = 1226;
  Time now_{1s};
};

TEST(what_light_senders_leave_of_the_port_goes_to_the_heavy_ones_in_equal_parts) {
  ModelPort port{1, 0.6, 0.02, 0.02, 0.02, 0.02, 0.02, 0.02, 0.02, 0.02};
  port.run_for(30ms);
  for (const size_t heavy : {0, 1}) {
    CHECK(port.senders[heavy].rate() > 0.39);
    CHECK(port.senders[heavy].rate() < 0.41);
  }
  CHECK_EQ(port.senders.back().rate(), 0.02);
}

TEST(the_share_rises_when_a_sender_leaves) {
  ModelPort port{1, 1, 1};
  port.run_for(30ms);
  port.senders.pop_back();
  port.run_for(30ms);
  CHECK(port.load() > 0.95);
  CHECK(port.load() < 0.97);
}

TEST(a_sender_that_ignores_its_share_does_not_push_the_others_below_an_equal_one) {
  ModelPort port{1, 1, 1, 1};
  port.senders[0].obeys = false;
  port.run_for(100ms);
  CHECK(port.senders[1].rate() > 0.23);
  CHECK(port.senders[1].rate() < 0.25);
}

TEST(no_share_is_set_for_a_lone_sender) {
  ModelPort port{1};
  port.is_lossy = true;
  CHECK_EQ(port.run_for(50ms), 0);
}

TEST(no_share_is_set_for_loss_at_a_port_that_is_not_full) {
  ModelPort port{0.8, 0.1};
  port.is_lossy = true;
  CHECK_EQ(port.run_for(50ms), 0);
}

TEST(no_share_is_set_at_a_port_that_is_faster_than_it_says_or_does_not_say) {
  for (const uint32_t megabits : {0, 9000}) {
    ModelPort port{1, 1};
    port.stated_megabits = megabits;
    CHECK_EQ(port.run_for(50ms), 0);
  }
}

TEST(the_shares_and_their_cost_end_a_second_after_the_last_overflow) {
  ModelPort port{1, 1};
  port.run_for(900ms);
  CHECK(port.run_for(10ms) > 0);
  port.run_for(110ms);
  CHECK(!port.share.is_measuring());
}

}  // namespace
}  // namespace uroce::packets
