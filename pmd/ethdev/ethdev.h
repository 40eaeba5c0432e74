// A DPDK port from start to close: its set-up, its link state, and its resets.
#pragma once

#include <atomic>

#include "pmd/ethdev/group_filter.h"
#include "pmd/ethdev/mbuf_link.h"
#include "pmd/ethdev/pool.h"
#include "pmd/host/adapter.h"

namespace uroce::pmd {

class Ethdev final : public Adapter {
 public:
  /// Configures and starts the port. Throws Error.
  Ethdev(const EthdevOptions& options, Counters& counters);
  Ethdev(const Ethdev&) = delete;
  Ethdev& operator=(const Ethdev&) = delete;
  ~Ethdev() override;

  /// Until this, the destructor only stops the port, so that a failed open can be tried again.
  void close_in_the_end() { closes_ = true; }

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override { return link_.reserve(); }
  void transmit(size_t count, Time now) override { link_.transmit(count, now); }

  [[nodiscard]] MacAddress mac() const override { return plan_.mac; }
  [[nodiscard]] uint32_t mtu() const override { return plan_.mtu; }
  void add_group(const MacAddress& group) override { groups_.add(group); }
  void remove_group(const MacAddress& group) override { groups_.remove(group); }

  // Each throws Error.
  void stop();
  void start();
  void reset();

  void append_counters(std::vector<NamedCount>& counts) const;

 private:
  enum class Phase : uint8_t {
    stopped,
    /// Started, but shown as down for one more poll, so that the engine sees that it was.
    starting,
    running,
  };

  static int on_reset_event(uint16_t port_id, rte_eth_event_type type, void* self, void* unused);

  void configure();
  void apply_settings();
  void await_link();
  std::span<const wire::RxFrame> receive_with_care(Time now);
  void reset_if_asked(Time now);
  void check_link();
  void become(State state);

  const EthdevOptions options_;
  const Plan plan_;
  Counters& counters_;
  Pool pool_;
  GroupFilter groups_;
  Phase phase_ = Phase::stopped;
  bool configured_ = false;
  bool closes_ = false;
  std::atomic<bool> reset_asked_ = false;
  Time next_reset_;
  Time next_check_;
  MbufLink link_;
};

}  // namespace uroce::pmd
