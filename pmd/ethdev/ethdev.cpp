#include "pmd/ethdev/ethdev.h"

#include <algorithm>
#include <cstdio>
#include <thread>

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

using std::chrono::milliseconds;

// Asking for the link state can cost a system call, or a word with the NIC's firmware.
constexpr Duration kCheckWhileUp = milliseconds(100);
constexpr Duration kCheckWhileDown = milliseconds(5);
constexpr Duration kResetRetry = milliseconds(1000);

// For the last frames, often acknowledgements, to reach the peer before the port stops.
constexpr Duration kLinger = milliseconds(10);

}  // namespace

Ethdev::Ethdev(const EthdevOptions& options) : options_(options), plan_(make_plan(options)) {
  if (!options.is_applications()) setup_.emplace(options_, plan_);
  for (size_t i = 0; i < plan_.sockets.size(); ++i) {
    queues_.push_back(
        std::make_unique<Queue>(*this, options_, i, setup_ ? setup_->pool(i) : options.pools[i]));
    move_to_node(*queues_.back(), plan_.sockets[i]);
  }
  start();
  phase_ = Phase::running;
  if (setup_) {
    await_link();
    // It fails only for want of memory, and the port works without it.
    rte_eth_dev_callback_register(plan_.port_id, RTE_ETH_EVENT_INTR_RESET, on_reset_event, this);
  }
  check_link();
  for (const auto& queue : queues_) queue->follow_port();
}

Ethdev::~Ethdev() {
  if (!setup_) return;
  while (rte_eth_dev_callback_unregister(plan_.port_id, RTE_ETH_EVENT_INTR_RESET, on_reset_event,
                                         this) == -EAGAIN) {
    std::this_thread::yield();
  }
  if (phase_ != Phase::stopped && plan_.driver == Driver::ring) {
    // These mbufs are the other end's, whose pool cannot go until it has them back.
    for (const auto& queue : queues_) queue->drain();
  } else if (condition_.load().up) {
    std::this_thread::sleep_for(kLinger);
  }
  setup_->finish(phase_ != Phase::stopped, closes_);
}

void Ethdev::start() {
  if (phase_ != Phase::stopped) return;
  if (setup_) setup_->start();
  phase_ = Phase::starting;
}

void Ethdev::stop() {
  if (phase_ == Phase::stopped) return;
  if (setup_) setup_->stop();
  phase_ = Phase::stopped;
  halt_queues();
}

void Ethdev::reset() {
  if (!setup_) {
    refuse(EOPNOTSUPP, plan_.label,
           " is the application's: reset it between uroce_stop_port() and uroce_start_port()");
  }
  halt_queues();
  restart();
}

void Ethdev::restart() {
  phase_ = Phase::stopped;
  setup_->reset();
  start();
  ++queues_.front()->counters().port_resets;
}

void Ethdev::halt_queues() {
  show(false, {});
  for (const auto& queue : queues_) queue->follow_port();
}

// Programs expect an active port as soon as it is open. A NIC's driver waits for it when asked;
// a memif client needs a moment for its handshake.
void Ethdev::await_link() const {
  rte_eth_link link{};
  for (int waits = plan_.is_memif_client ? 1000 : 0;; --waits) {
    if (rte_eth_link_get(plan_.port_id, &link) != 0 || link.link_status != 0 || waits == 0) break;
    std::this_thread::sleep_for(milliseconds(1));
  }
}

void Ethdev::tend(Time now) {
  if (reset_asked_ && now >= next_reset_) return reset_when_left_alone(now);
  if (phase_ == Phase::starting) {
    phase_ = Phase::running;
    next_check_ = now;
  } else if (phase_ == Phase::running && now >= next_check_) {
    check_link();
    next_check_ = now + (condition_.load().up ? kCheckWhileUp : kCheckWhileDown);
  }
}

// The event comes on DPDK's interrupt thread, which must not touch the port.
int Ethdev::on_reset_event(uint16_t /*port_id*/, rte_eth_event_type /*type*/, void* self,
                           void* /*unused*/) {
  static_cast<Ethdev*>(self)->reset_asked_ = true;
  return 0;
}

// Other engines may be in a burst, so this waits until each has been polled again.
void Ethdev::reset_when_left_alone(Time now) {
  show(false, {});
  queues_.front()->follow_port();
  if (!std::ranges::all_of(queues_, &Queue::has_followed_port)) return;
  reset_asked_ = false;
  try {
    restart();
  } catch (const std::exception& error) {
    std::array<char, 512> line{};
    std::snprintf(line.data(), line.size(), "%s; trying again in a second", error.what());
    options_.log(line.data());
    reset_asked_ = true;
    next_reset_ = now + kResetRetry;
  }
}

void Ethdev::check_link() {
  rte_eth_link link{};
  const int result = rte_eth_link_get_nowait(plan_.port_id, &link);
  const bool up = result == -ENOTSUP || (result == 0 && link.link_status == RTE_ETH_LINK_UP);
  const bool has_speed = up && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  show(true, {up, has_speed ? link.link_speed : 0});
}

void Ethdev::show(bool running, Adapter::State state) {
  const Condition old = condition_;
  if (running == old.running && state == old.state()) return;
  condition_ = {state.megabits_per_second, static_cast<uint16_t>(old.serial + 1), running,
                state.up};
}

void Ethdev::append_counters(std::vector<NamedCount>& counts) const {
  rte_eth_stats stats{};
  if (rte_eth_stats_get(plan_.port_id, &stats) != 0) stats = {};
  counts.insert(counts.end(), {{"rx_port_missed", stats.imissed},
                               {"rx_port_no_mbuf", stats.rx_nombuf},
                               {"rx_port_errors", stats.ierrors},
                               {"tx_port_errors", stats.oerrors}});
}

}  // namespace uroce::pmd
