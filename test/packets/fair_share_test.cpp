// How a receiver divides its port, on a model of senders that have no controller of their own.
#include "roce/recovery/fair_share.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <vector>

#include "roce/wire/inet.h"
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
    FairShare::Sender& counts;
    bool obeys = true;
    /// With its framing, a whole frame has 10,000 bits.
    uint32_t bits = 10'000;
    /// In packets a microsecond.
    double limit = 1000;
    double credit = 0;
    [[nodiscard]] double rate() const {
      return obeys ? std::min(demand, limit * bits / 10'000) : demand;
    }
  };

  explicit ModelPort(std::initializer_list<double> demands) {
    for (const double demand : demands) add(1, demand);
  }
  void add(int count, double demand) {
    while (count-- > 0)
      senders.push_back({demand, share.join(address_of(senders.size())).requests});
  }
  static IpAddress address_of(uint8_t sender) { return IpAddress::from_v4({192, 0, 2, sender}); }

  /// Frames are lost whenever the senders exceed the link. Returns how many shares were told.
  uint32_t run_for(Duration duration) {
    uint32_t told = 0;
    carried = 0;
    for (const Time end = now_ + duration; now_ < end; now_ += 1us) {
      for (; !on_the_way_.empty() && on_the_way_.front().due <= now_; on_the_way_.pop_front()) {
        senders[on_the_way_.front().sender].limit = 1.0us / on_the_way_.front().spacing;
      }
      const double offered = load();
      carried += std::min(offered, 1.0) * (1.0us / duration);
      if (offered > 1 || is_lossy) share.on_loss(stated_megabits, now_);
      for (size_t index = 0; index < senders.size(); ++index) told += send(index, offered);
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
  Duration round_trip{};
  /// The mean of the last run.
  double carried = 0;

 private:
  struct Told {
    Time due;
    size_t sender;
    Duration spacing;
  };

  uint32_t send(size_t index, double offered) {
    Sender& sender = senders[index];
    uint32_t told = 0;
    sender.credit += sender.rate() / std::max(offered, 1.0) * 10'000;
    while (sender.credit >= sender.bits) {
      sender.credit -= sender.bits;
      if (!share.is_measuring()) continue;
      const Duration spacing =
          share.on_frame(&sender.counts, sender.bits / 8 - wire::kFramingBytes, now_);
      if (spacing == 0ns) continue;
      on_the_way_.push_back({now_ + round_trip, index, spacing});
      ++told;
    }
    return told;
  }

  Time now_{1s};
  std::deque<Told> on_the_way_;
};

TEST(what_light_senders_leave_of_the_port_goes_to_the_heavy_ones_in_equal_parts) {
  ModelPort port{1, 0.6};
  port.add(8, 0.02);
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
  port.senders.back().demand = 0;
  port.run_for(30ms);
  CHECK(port.load() > 0.95);
  CHECK(port.load() < 0.97);
}

TEST(a_heavy_sender_among_light_ones_fills_the_port_over_a_long_path) {
  ModelPort port{1};
  port.add(30, 0.01);
  port.round_trip = 10ms;
  port.run_for(100ms);
  port.run_for(200ms);
  CHECK(port.carried > 0.95);
  CHECK(port.carried < 0.97);
}

TEST(a_sender_that_ignores_its_share_gets_at_most_twice_as_much_as_one_that_obeys) {
  ModelPort port{0.6, 0.6};
  port.add(30, 0.008);
  port.senders[0].obeys = false;
  port.run_for(100ms);
  CHECK(port.senders[1].rate() > 0.25);
}

TEST(a_sender_whose_packets_shrink_soon_has_its_share_again) {
  ModelPort port{1, 1};
  port.run_for(30ms);
  port.senders[0].bits = 800;
  port.run_for(5ms);
  CHECK(port.senders[0].rate() > 0.4);
}

TEST(the_engines_of_a_device_count_an_address_as_one_sender) {
  FairShare share;
  const IpAddress address = ModelPort::address_of(1);
  const FairShare::Host& at_first_engine = share.join(address);
  CHECK(&share.join(address) == &at_first_engine);
  share.on_loss(10'000, Time(1s));
  CHECK(!share.is_measuring());
  share.leave(address);
  share.join(ModelPort::address_of(2));
  share.on_loss(10'000, Time(1s));
  CHECK(share.is_measuring());
}

TEST(no_share_is_set_for_a_lone_sender) {
  ModelPort port{1, 0};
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
    // Nor when its load later happens to be that speed.
    port.is_lossy = true;
    for (ModelPort::Sender& sender : port.senders) sender.demand = 0.45;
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
