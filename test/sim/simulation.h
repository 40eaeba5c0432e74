// One seed's run: traffic under faults, then proof that all is well once they have stopped.
#pragma once

#include "test/sim/flow.h"

namespace uroce::sim {

class Simulation {
 public:
  /// With `trace`, it prints every frame, request and completion.
  Simulation(uint64_t seed, Tally& tally, bool trace) : run_(seed, tally, trace) {}

  /// Throws at the first thing that is wrong.
  void play();
  [[nodiscard]] const Scenario& scenario() const { return run_.scenario; }

 private:
  void set_up();
  Node& any_node() { return nodes_[run_.dice.index(nodes_.size())]; }
  /// Lets time pass, then gives the application a turn.
  void turn();
  void upset();
  [[nodiscard]] bool idle() const;
  void run_to_rest();
  void tear_down();

  Run run_;
  std::deque<Node> nodes_;
  std::vector<std::unique_ptr<Flow>> flows_;
  Duration pause_{};
};

}  // namespace uroce::sim
