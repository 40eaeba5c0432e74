#include "pmd/ethdev/queue.h"

#include "pmd/ethdev/ethdev.h"

namespace uroce::pmd {
namespace {

using Phase = PortState::Phase;

/// No interrupt says that the port has room again, that the pool has mbufs, or that the link has
/// been checked.
constexpr Duration kRetryInterval = std::chrono::microseconds(100);
/// Bounds how late a thread that has no descriptor to wait on learns of a link change.
constexpr Duration kLongestRest = std::chrono::milliseconds(100);
/// Longer than any NIC delays an interrupt to moderate their rate.
constexpr Duration kInterruptLatency = std::chrono::milliseconds(10);
/// After this many, the queue offers no descriptor, so that its thread naps in place of sleeping.
constexpr int kMostMissedInterrupts = 3;

std::unique_ptr<MbufRing> ring_if(bool wanted, uint32_t capacity) {
  return wanted ? std::make_unique<MbufRing>(capacity) : nullptr;
}

}  // namespace

Queue::Queue(Ethdev& port, const EthdevOptions& options, size_t index, rte_mempool* pool)
    : port_(port),
      port_state_(port.state()),
      index_(index),
      rx_ring_(ring_if(options.is_applications(), port.plan().rx_descriptors)),
      tx_ring_(ring_if(rx_ring_ && options.tx_queues.empty(), port.plan().tx_descriptors)),
      link_(port.plan(),
            {options.tx_queues.empty() ? index_ : options.tx_queues[index], pool, rx_ring(),
             tx_ring()},
            counters_) {
  report_backlog_by(link_.holds_acks());
  if (options.interrupts) wakeup_.emplace();
}

MacAddress Queue::mac() const { return port_.plan().mac; }

uint32_t Queue::mtu() const { return port_.plan().mtu; }

void Queue::add_group(const MacAddress& group) { port_.add_group(group); }

void Queue::remove_group(const MacAddress& group) { port_.remove_group(group); }

void Queue::follow_port() {
  const PortState port = port_state_.load(std::memory_order_acquire);
  const bool up = port.phase == Phase::link_up;
  running_ = port.phase != Phase::stopped;
  if (!running_) {
    interrupt_ = Interrupt::off;
    held_frames_ = {};
  }
  set_state({up, port.megabits_per_second, port.active_member});
  link_.set_up(up);
  needs_slow_path_ = !up || !held_frames_.empty() || interrupt_ != Interrupt::off;
  serial_.store(port.serial, std::memory_order_release);
}

std::span<const wire::RxFrame> Queue::receive(Time now) {
  if (needs_slow_path_ || !has_followed_port()) [[unlikely]] {
    return receive_slow_path(now);
  }
  return link_.receive(now);
}

std::span<const wire::RxFrame> Queue::receive_slow_path(Time now) {
  // A port that has restarted stays down for one more poll, so that the engine sees that it was.
  if (!running_ && port_state_.load(std::memory_order_acquire).phase != Phase::stopped) {
    running_ = true;
    return {};
  }
  follow_port();
  if (!running_) return {};
  if (!held_frames_.empty()) return release_held_frames();
  const std::span<const wire::RxFrame> frames = link_.receive(now);
  update_interrupt(!frames.empty(), now);
  if (state().up || frames.empty()) return frames;
  held_frames_ = frames;
  held_at_check_ = port_.link_checks();
  return {};
}

// A frame suggests that the link has come up since its last check, and an answer would be discarded
// until that is known. Only the control thread asks the driver, which may block. So the frames wait
// for a check that began after they came, which the second is sure to have done.
std::span<const wire::RxFrame> Queue::release_held_frames() {
  if (!state().up && port_.link_checks() - held_at_check_ < 2) return {};
  return std::exchange(held_frames_, {});
}

void Queue::drain() {
  for (int bursts = 0; bursts < 4096 && !link_.receive(Time()).empty();) ++bursts;
}

Time Queue::deadline(Time now) const {
  if (!has_followed_port() || (running_ && rx_ring_ && !rx_ring_->empty())) return now;
  return now + (running_ && (link_.is_blocked() || !held_frames_.empty()) ? kRetryInterval
                                                                          : kLongestRest);
}

Rest Queue::rest(Time now) {
  if (!wakeup_ || !wakeup_->has_source() || missed_interrupts_ == kMostMissedInterrupts) {
    return {.until = deadline(now)};
  }
  // Most NICs mask the interrupt when they raise it.
  const bool was_raised = wakeup_->clear();
  if (running_ && (was_raised || interrupt_ == Interrupt::off)) {
    switch_interrupt(rte_eth_dev_rx_intr_enable);
    interrupt_ = Interrupt::unconfirmed;
    needs_slow_path_ = true;
  }
  return {wakeup_->descriptor(), interrupt_ == Interrupt::unconfirmed ? now : deadline(now)};
}

void Queue::update_interrupt(bool has_frames, Time now) {
  if (interrupt_ == Interrupt::off || !wakeup_) return;
  if (!has_frames) {
    interrupt_ = Interrupt::armed;
    armed_at_ = now;
    return;
  }
  switch_interrupt(rte_eth_dev_rx_intr_disable);
  if (std::exchange(interrupt_, Interrupt::off) != Interrupt::armed) return;
  // A thread that polls without a pause can take frames before they raise the interrupt.
  if (now - armed_at_ >= kInterruptLatency) {
    missed_interrupts_ = wakeup_->clear() ? 0 : missed_interrupts_ + 1;
  }
  // Another thread may be asleep, and no later frame would wake it.
  wakeup_->signal();
}

// A tap or an AF_PACKET socket has no switch: it always signals.
void Queue::switch_interrupt(int (*call)(uint16_t, uint16_t)) const {
  const Plan& plan = port_.plan();
  if (plan.conf.intr_conf.rxq != 0) call(plan.port_id, index_);
}

}  // namespace uroce::pmd
