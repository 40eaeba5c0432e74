// One engine's share of a port: a receive queue and a transmit queue.
#pragma once

#include <atomic>
#include <optional>

#include "pmd/ethdev/mbuf_link.h"
#include "pmd/ethdev/rx_wakeup.h"
#include "pmd/host/adapter.h"
#include "pmd/numa.h"

namespace uroce::pmd {

class Ethdev;

/// What a port tells its queues, in one word that they read without a lock.
struct alignas(8) PortState {
  enum class Phase : uint8_t { stopped, link_down, link_up };

  uint32_t megabits_per_second = 0;
  /// Counts the changes.
  uint16_t serial = 0;
  /// Of a bond: the low byte of the port that carries its traffic.
  uint8_t active_member = 0;
  Phase phase = Phase::stopped;

  bool operator==(const PortState&) const = default;
};

class alignas(kPageSize) Queue final : public Adapter {
 public:
  Queue(Ethdev& port, const EthdevOptions& options, size_t index, rte_mempool* pool);

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override { return link_.reserve(); }
  void transmit(size_t count, Time now) override { link_.transmit(count, now); }

  [[nodiscard]] MacAddress mac() const override;
  [[nodiscard]] uint32_t mtu() const override;
  void add_group(const MacAddress& group) override;
  void remove_group(const MacAddress& group) override;

  /// Takes on the port's state at once. receive() does so too.
  void follow_port();
  /// Any thread may ask.
  [[nodiscard]] bool has_followed_port() const {
    return serial_.load(std::memory_order_acquire) ==
           port_state_.load(std::memory_order_relaxed).serial;
  }
  /// Frees the frames that are waiting.
  void drain();

  /// When to call receive() again, even if no frame arrives.
  [[nodiscard]] Time deadline(Time now) const;
  /// As Port::rest(). It turns the receive interrupt on, until the next frame.
  Rest rest(Time now);
  /// Null unless the port was opened with interrupts.
  RxWakeup* wakeup() { return wakeup_ ? &*wakeup_ : nullptr; }

  Counters& counters() { return counters_; }
  /// Null unless the application receives for us.
  MbufRing* rx_ring() { return rx_ring_.get(); }
  /// Null unless the application sends for us.
  MbufRing* tx_ring() { return tx_ring_.get(); }

 private:
  enum class Interrupt : uint8_t {
    off,
    /// Just enabled. An earlier frame has raised no interrupt, so the queue needs another poll.
    unconfirmed,
    /// It was on during a poll that found nothing, so a thread may sleep.
    armed,
  };

  std::span<const wire::RxFrame> receive_slow_path(Time now);
  std::span<const wire::RxFrame> release_held_frames();
  void update_interrupt(bool has_frames, Time now);
  void switch_interrupt(int (*call)(uint16_t port_id, uint16_t queue)) const;

  Ethdev& port_;
  const std::atomic<PortState>& port_state_;
  const uint16_t index_;
  bool running_ = false;
  /// The link is down, frames are held, or the interrupt is on.
  bool needs_slow_path_ = true;
  Interrupt interrupt_ = Interrupt::off;
  std::atomic<uint16_t> serial_ = 0;
  std::unique_ptr<MbufRing> rx_ring_;
  std::unique_ptr<MbufRing> tx_ring_;
  Counters counters_;
  MbufLink link_;
  std::optional<RxWakeup> wakeup_;
  /// A burst that arrived while the link was marked down, and the port's link_checks() at that
  /// time.
  std::span<const wire::RxFrame> held_frames_;
  uint32_t held_at_check_ = 0;
  /// The last poll that found nothing while the interrupt was on.
  Time armed_at_;
  /// How many times in a row frames have waited for a sleeping thread and raised no interrupt.
  int missed_interrupts_ = 0;
};

}  // namespace uroce::pmd
