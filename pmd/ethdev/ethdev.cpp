#include "pmd/ethdev/ethdev.h"

#include <rte_timer.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

using std::chrono::milliseconds;

constexpr Duration kCheckWhileUp = milliseconds(100);
/// Also for a bond, whose failover must be announced before the peers' retries run out.
constexpr Duration kCheckWhileDown = milliseconds(5);
constexpr Duration kResetRetry = milliseconds(1000);
constexpr Duration kReconnectRetry = milliseconds(200);
/// How long a link may take to come up after a start, before the port is reset for that.
constexpr Duration kLinkUpTimeout = milliseconds(1000);

/// For the last frames, often acknowledgements, to reach the peer before the port stops.
constexpr Duration kLinger = milliseconds(10);

// DPDK keeps a list of timers for each lcore, and a driver arms its own on the lcore that starts
// the port. With an lcore for that alone, the application's timers are never run here.
void become_lcore(const Plan& plan) {
  if (rte_lcore_id() != LCORE_ID_ANY || rte_thread_register() == 0) return;
  refuse(rte_errno, "the watchdog of ", plan.label, " needs an lcore number, which DPDK refuses ",
         "while a secondary process is attached or all are in use");
}

}  // namespace

Ethdev::Ethdev(const EthdevOptions& options)
    : options_(options), plan_(make_plan(options)), control_([this] { return tick(); }) {
  ControlThread::Lock held = control_.lock();
  if (!options.is_applications()) {
    setup_.emplace(options_, plan_);
    on_timer_lcore(held, [this] { setup_->bring_up(); });
    await_link();
  }
  for (size_t i = 0; i < plan_.sockets.size(); ++i) {
    queues_.push_back(
        std::make_unique<Queue>(*this, options_, i, setup_ ? setup_->pool(i) : options.pools[i]));
    move_to_node(*queues_.back(), plan_.sockets[i]);
  }
  for (const uint16_t port_id : plan_.memif_ports) guards_.emplace_back(port_id);
  resume_queues();
  for (const auto& queue : queues_) queue->follow_port();
  is_enabled_ = true;
  control_.wake();
  // It fails only for want of memory, and the port works without it.
  if (setup_) {
    rte_eth_dev_callback_register(plan_.port_id, RTE_ETH_EVENT_INTR_RESET, on_reset_event, this);
  }
}

Ethdev::~Ethdev() {
  {
    const ControlThread::Lock held = control_.lock();
    is_enabled_ = false;
  }
  if (!setup_) return;
  while (rte_eth_dev_callback_unregister(plan_.port_id, RTE_ETH_EVENT_INTR_RESET, on_reset_event,
                                         this) == -EAGAIN) {
    std::this_thread::yield();
  }
  const PortState::Phase phase = state_.load().phase;
  if (phase != PortState::Phase::stopped && plan_.driver.kind == Driver::ring) {
    // These mbufs are the other end's, whose pool cannot go until it has them back.
    for (const auto& queue : queues_) queue->drain();
  } else if (phase == PortState::Phase::link_up) {
    std::this_thread::sleep_for(kLinger);
  }
}

void Ethdev::close_in_the_end() {
  if (setup_) setup_->close_in_the_end();
}

void Ethdev::on_timer_lcore(ControlThread::Lock& held, const std::function<void()>& call) {
  if (!plan_.driver.uses_timers) return call();
  control_.run(held, [&] {
    become_lcore(plan_);
    call();
  });
}

// Programs expect an active port as soon as it is open. A NIC's driver waits for the link when it
// is asked. A memif client needs a moment for its handshake, and a bond to find its members up.
void Ethdev::await_link() const {
  rte_eth_link link{};
  for (int waits = plan_.is_memif_client || plan_.is_bond ? 1000 : 0;; --waits) {
    if (rte_eth_link_get(plan_.port_id, &link) != 0 || link.link_status != 0 || waits == 0) break;
    std::this_thread::sleep_for(milliseconds(1));
  }
}

void Ethdev::start() {
  ControlThread::Lock held = control_.lock();
  if (is_enabled_) return;
  if (!setup_) {
    plan_.require_started();
    resume_queues();
  } else if (reset_asked_.exchange(false)) {
    on_timer_lcore(held, [this] { restart(); });
  } else {
    on_timer_lcore(held, [this] { setup_->start(); });
    resume_queues();
  }
  is_enabled_ = true;
  control_.wake();
}

void Ethdev::stop() {
  const ControlThread::Lock held = control_.lock();
  if (!is_enabled_) return;
  if (setup_) setup_->stop();
  halt_queues();
}

void Ethdev::reset() {
  if (!setup_) {
    refuse(
        EOPNOTSUPP, plan_.label,
        " belongs to the application: reset it between uroce_stop_port() and uroce_start_port()");
  }
  ControlThread::Lock held = control_.lock();
  halt_queues();
  on_timer_lcore(held, [this] { restart(); });
  is_enabled_ = true;
  control_.wake();
}

void Ethdev::restart() {
  setup_->reset();
  setup_->start();
  ++resets_;
  resume_queues();
}

// A start gives the port new burst functions and interrupt descriptors.
void Ethdev::resume_queues() {
  for (const UnmapGuard& guard : guards_) guard.wrap_bursts();
  for (uint16_t i = 0; options_.interrupts && i < queues_.size(); ++i) {
    for (const int source : setup_->rx_descriptors(i)) queues_[i]->wakeup()->watch(source);
  }
  link_due_ = clock_.now() + kLinkUpTimeout;
  check_link();
}

void Ethdev::halt_queues() {
  is_enabled_ = false;
  publish({});
  for (const auto& queue : queues_) queue->follow_port();
}

void Ethdev::add_group(const MacAddress& group) {
  const ControlThread::Lock held = control_.lock();
  if (setup_) setup_->groups().add(group);
}

void Ethdev::remove_group(const MacAddress& group) {
  const ControlThread::Lock held = control_.lock();
  if (setup_) setup_->groups().remove(group);
}

void Ethdev::freeze_groups() {
  const ControlThread::Lock held = control_.lock();
  if (setup_) setup_->groups().freeze();
}

// The event comes on one of DPDK's threads, which must not touch the port.
int Ethdev::on_reset_event(uint16_t /*port_id*/, rte_eth_event_type /*type*/, void* self,
                           void* /*unused*/) {
  static_cast<Ethdev*>(self)->reset_asked_ = true;
  return 0;
}

Duration Ethdev::tick() {
  if (!is_enabled_) return kCheckWhileUp;
  if (plan_.driver.uses_timers && setup_) rte_timer_manage();
  const Time now = clock_.now();
  if (reset_asked_ || state_.load().phase == PortState::Phase::stopped) {
    return reset_when_queues_have_halted(now);
  }
  check_link();
  ++link_checks_;
  if (state_.load().phase == PortState::Phase::link_up) {
    if (!repeats_reset_) link_due_ = now;
    if (now >= link_due_ && std::exchange(repeats_reset_, false)) reset_asked_ = true;
    return plan_.is_bond ? kCheckWhileDown : kCheckWhileUp;
  }
  if (needs(LinkLoss::reset_until_up) && now >= link_due_) reset_asked_ = true;
  return kCheckWhileDown;
}

// An engine may be in a burst, so the reset waits until each has seen that the port is stopped.
Duration Ethdev::reset_when_queues_have_halted(Time now) {
  publish({});
  if (now < next_reset_) return next_reset_ - now;
  if (!std::ranges::all_of(queues_, &Queue::has_followed_port)) return kCheckWhileDown;
  reset_asked_ = false;
  try {
    restart();
    return kCheckWhileDown;
  } catch (const std::exception& error) {
    reset_asked_ = true;
    // The memif driver logs each attempt itself.
    if (!plan_.is_memif_client) {
      std::array<char, 512> line{};
      std::snprintf(line.data(), line.size(), "%s; trying again in a second", error.what());
      options_.log(line.data());
    }
  }
  const Duration pause = plan_.is_memif_client ? kReconnectRetry : kResetRetry;
  next_reset_ = clock_.now() + pause;
  return pause;
}

void Ethdev::check_link() {
  rte_eth_link link{};
  // The application, or rte_eal_cleanup(), may have stopped the port without telling us.
  const int result =
      is_started(plan_.port_id) ? rte_eth_link_get_nowait(plan_.port_id, &link) : -ENODEV;
  if (result != -ENOTSUP && (result != 0 || link.link_status != RTE_ETH_LINK_UP)) {
    return publish({.phase = PortState::Phase::link_down});
  }
  if (needs(LinkLoss::reset_when_up) && state_.load().phase == PortState::Phase::link_down) {
    // The parent may not be ready yet, and the driver does not report that it failed to answer.
    reset_asked_ = repeats_reset_ = true;
    return;
  }
  const int member = plan_.is_bond ? rte_eth_bond_primary_get(plan_.port_id) : 0;
  publish(
      {.megabits_per_second = link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed,
       .active_member = static_cast<uint8_t>(member),
       .phase = PortState::Phase::link_up});
}

void Ethdev::publish(PortState next) {
  const PortState old = state_;
  next.serial = old.serial;
  if (next == old) return;
  ++next.serial;
  state_ = next;
  for (const auto& queue : queues_) {
    if (const RxWakeup* wakeup = queue->wakeup()) wakeup->signal();
  }
}

void Ethdev::append_counters(std::vector<NamedCount>& counts) const {
  const ControlThread::Lock held = control_.lock();
  // After a failed reset a driver may have no device to ask.
  if (rte_eth_stats fresh{}; state_.load().phase != PortState::Phase::stopped &&
                             rte_eth_stats_get(plan_.port_id, &fresh) == 0) {
    stats_ = fresh;
  }
  counts.insert(counts.end(), {{"rx_port_missed", stats_.imissed},
                               {"rx_port_no_mbuf", stats_.rx_nombuf},
                               {"rx_port_errors", stats_.ierrors},
                               {"tx_port_errors", stats_.oerrors}});
}

}  // namespace uroce::pmd
