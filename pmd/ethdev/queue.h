// One engine's share of a port. The first also looks after the port as a whole.
#pragma once

#include <atomic>

#include "pmd/ethdev/mbuf_link.h"
#include "pmd/host/adapter.h"
#include "pmd/numa.h"

namespace uroce::pmd {

class Ethdev;

/// What a port tells its queues, in one word.
struct alignas(8) Condition {
  uint32_t megabits_per_second = 0;
  /// Moves with each change.
  uint16_t serial = 0;
  /// Whether bursts may be called.
  bool running = false;
  bool up = false;

  [[nodiscard]] Adapter::State state() const { return {up, megabits_per_second}; }
};

class alignas(kPageSize) Queue final : public Adapter {
 public:
  Queue(Ethdev& port, const EthdevOptions& options, size_t index, rte_mempool* pool);

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override { return link_.reserve(); }
  void transmit(size_t count, Time now) override { link_.transmit(count, now); }

  [[nodiscard]] MacAddress mac() const override;
  [[nodiscard]] uint32_t mtu() const override;
  [[nodiscard]] bool is_nic() const override;
  void add_group(const MacAddress& group) override;
  void remove_group(const MacAddress& group) override;

  /// Takes on the port's condition at once. receive() does so too.
  void follow_port();
  /// Any thread may ask.
  [[nodiscard]] bool has_followed_port() const {
    return serial_.load(std::memory_order_acquire) ==
           condition_.load(std::memory_order_relaxed).serial;
  }
  /// Frees the frames that are waiting.
  void drain();

  Counters& counters() { return counters_; }
  /// Null unless the application receives for us.
  MbufRing* inlet() { return inlet_.get(); }
  /// Null unless the application sends for us.
  MbufRing* outlet() { return outlet_.get(); }

 private:
  std::span<const wire::RxFrame> receive_with_care(Time now);

  Ethdev& port_;
  const std::atomic<Condition>& condition_;
  const bool is_first_;
  bool running_ = false;
  std::atomic<uint16_t> serial_ = 0;
  Time next_care_;
  std::unique_ptr<MbufRing> inlet_;
  std::unique_ptr<MbufRing> outlet_;
  Counters counters_;
  MbufLink link_;
};

}  // namespace uroce::pmd
