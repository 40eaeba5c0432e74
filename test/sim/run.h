// What all the parts of one seed's run share.
#pragma once

#include <cstdio>
#include <map>
#include <string>

#include "test/sim/scenario.h"

namespace uroce::sim {

/// How often each thing happened, to show what the seeds have reached.
using Tally = std::map<std::string, uint64_t, std::less<>>;

struct Run {
  Run(uint64_t seed, Tally& totals, bool trace_all)
      : dice(seed), scenario(dice), world(dice.next()), tally(totals), tracing(trace_all) {}

  void count(std::string_view what) {
    trace(what);
    const auto entry = tally.find(what);
    ++(entry != tally.end() ? entry : tally.emplace(what, 0).first)->second;
  }

  template <class... Parts>
  void trace(const Parts&... parts) const {
    if (!tracing) return;
    std::puts(text("# ", world.now().time_since_epoch().count(), " ", parts...).c_str());
  }

  [[nodiscard]] bool lossless() const { return calm || scenario.weather == Weather::clear; }
  [[nodiscard]] bool harsh() const { return !calm && scenario.weather == Weather::harsh; }

  Dice dice;
  Scenario scenario;
  test::World world;
  Tally& tally;
  bool tracing;
  /// The faults have stopped and their last effects are over: nothing may go wrong any more.
  bool calm = false;
  uint64_t last_id = 0;
};

template <class... Parts>
void require(bool holds, const Parts&... complaint) {
  if (!holds) throw std::runtime_error(text(complaint...));
}

}  // namespace uroce::sim
