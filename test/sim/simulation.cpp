#include "test/sim/simulation.h"

#include <algorithm>

#include "roce/wire/packet.h"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kCalmRequests = 8;
/// Longer than any frame stays in the network.
constexpr Duration kQuietTime = 100ms;
/// Room for many connections in a row to use up their retries.
constexpr Duration kLongestRecovery = 30s;

std::string describe(const test::Frame& frame) {
  wire::Packet packet;
  if (wire::parse(frame, packet) != wire::Verdict::good) return "a bad frame";
  std::string line = text("-> QP ", packet.bth.qp(), " ", wire::opcode_name(packet.bth.opcode),
                          " PSN ", packet.bth.psn().value(), packet.bth.ack_request() ? " A" : "");
  if (packet.info().has(wire::Header::reth))
    line += text(" length ", uint32_t{packet.reth().length});
  if (packet.info().has(wire::Header::aeth)) {
    line += text(" syndrome ", packet.aeth().syndrome(), " MSN ", packet.aeth().msn());
  }
  return line;
}

}  // namespace

void Simulation::play() {
  set_up();
  test::Fabric& fabric = run_.world.fabric();
  fabric.set_faults(run_.scenario.faults);
  for (const auto& flow : flows_) flow->start(run_.scenario.requests);
  for (uint32_t turns = run_.dice.pick({50, 300, 3000}); turns > 0 && !idle(); --turns) {
    turn();
    upset();
  }

  run_.trace("the faults stop");
  fabric.set_faults({});
  run_to_rest();

  run_.trace("calm");
  run_.calm = true;
  for (const auto& flow : flows_) flow->start(kCalmRequests);
  run_to_rest();
  tear_down();
}

void Simulation::set_up() {
  run_.world.set_poll_interval(run_.scenario.poll_interval);
  if (run_.tracing) {
    run_.world.fabric().set_filter([this](test::Station& /*sender*/, test::Frame& frame) {
      run_.trace(describe(frame));
      return test::Fate::pass;
    });
  }
  for (const test::HostConfig& host : run_.scenario.hosts) nodes_.emplace_back(run_, host);
  for (const FlowKind kind : run_.scenario.flows) {
    const size_t first = run_.dice.index(nodes_.size());
    Node& from = nodes_[first];
    std::vector<Node*> to{run_.dice.one_in(4) ? &any_node() : &nodes_[(first + 1) % nodes_.size()]};
    if (&from == to.front()) run_.count("loopback flow");
    if (kind == FlowKind::multicast) to.insert(to.end(), {&any_node(), &any_node()});
    flows_.push_back(kind == FlowKind::rc || kind == FlowKind::xrc
                         ? reliable_flow(run_, kind, from, *to.front())
                         : unreliable_flow(run_, kind, from, to));
  }
}

// An application with nothing to do sleeps longer and longer, so waits cost little.
void Simulation::turn() {
  run_.world.run_for(pause_);
  bool busy = false;
  for (Node& node : nodes_) busy |= node.drain();
  for (const auto& flow : flows_) busy |= flow->turn();
  for (Node& node : nodes_) node.memory.sweep();
  pause_ = busy ? run_.scenario.think_time : std::clamp<Duration>(2 * pause_, 1us, 20ms);
}

void Simulation::upset() {
  Dice& dice = run_.dice;
  if (!dice.one_in(50)) return;
  Node& node = any_node();
  test::Station& station = node.host.station;
  const Duration outage = run_.harsh() && dice.one_in(4) ? 50ms : Duration(dice.below(300'000));
  const uint32_t roll = dice.below(4);
  if (roll == 3) {
    run_.count("host paused");
    for (const auto& flow : flows_) flow->on_pause(node);
    node.host.pause(outage);
    run_.world.run_for(outage);
  } else if (roll == 0) {
    node.resize_cq();
    node.modify_srq();
  } else if (roll == 1) {
    run_.count("neighbour pending");
    const test::Station& other = any_node().host.station;
    const IpAddress neighbour = other.address(dice.below(3));
    station.set_neighbour(neighbour, wire::NextHop::State::pending);
    run_.world.run_for(outage);
    station.set_neighbour(neighbour, wire::NextHop::State::resolved);
  } else if (!run_.lossless()) {
    run_.count("link down");
    station.set_link_up(false);
    run_.world.run_for(outage);
    station.set_link_up(true);
  }
}

bool Simulation::idle() const { return std::ranges::all_of(flows_, &Flow::idle); }

void Simulation::run_to_rest() {
  const Time deadline = run_.world.now() + kLongestRecovery;
  // A late frame can still break a connection that had nothing left to do.
  do {
    while (!idle()) {
      turn();
      if (run_.world.now() < deadline || idle()) continue;
      require(false, "no progress without faults: ",
              (*std::ranges::find_if_not(flows_, &Flow::idle))->describe());
    }
    run_.world.run_for(kQuietTime);
    turn();
  } while (!idle());
  for (const auto& flow : flows_) flow->settle();
}

void Simulation::tear_down() {
  for (const Node& node : nodes_) {
    if (node.host.counter("sack_agreements") != 0) run_.count("host with selective QPs");
    if (node.host.counter("sack_offers_ignored") != 0) run_.count("host that ignored offers");
  }
  for (const auto& flow : flows_) flow->stop();
  run_.world.run_for(kQuietTime);
  for (Node& node : nodes_) node.drain();
  for (const auto& flow : flows_) flow->finish();
  for (Node& node : nodes_) {
    node.memory.finish();
    require(node.host.next_work() == kNever, "a device with no QP left still has a deadline");
  }
}

}  // namespace uroce::sim
