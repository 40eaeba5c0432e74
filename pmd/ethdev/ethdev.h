// A DPDK port from start to close: its queues, its link state, and its resets.
#pragma once

#include "pmd/ethdev/queue.h"
#include "pmd/ethdev/setup.h"

namespace uroce::pmd {

class Ethdev {
 public:
  /// Configures and starts the port, unless it is the application's. Throws Error.
  explicit Ethdev(const EthdevOptions& options);
  Ethdev(const Ethdev&) = delete;
  Ethdev& operator=(const Ethdev&) = delete;
  ~Ethdev();

  /// Until this, the destructor only stops the port, so that a failed open can be tried again.
  void close_in_the_end() { closes_ = true; }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const std::vector<std::unique_ptr<Queue>>& queues() const { return queues_; }
  /// Null if the port is the application's.
  GroupFilter* groups() { return setup_ ? &setup_->groups() : nullptr; }

  // Each needs every queue to stand still, and throws Error. Of the application's port, the first
  // two stop and start only our use.
  void stop();
  void start();
  void reset();

  void append_counters(std::vector<NamedCount>& counts) const;

  /// Any queue may read it.
  [[nodiscard]] const std::atomic<Condition>& condition() const { return condition_; }

  // The rest is for the first queue.
  /// Does what is due: a reset that the driver asked for, or a look at the link.
  void tend(Time now);
  void check_link();
  [[nodiscard]] Time next_check() const { return next_check_; }

 private:
  enum class Phase : uint8_t {
    stopped,
    /// Started, but shown as down for one more poll, so that the engine sees that it was.
    starting,
    running,
  };

  static int on_reset_event(uint16_t port_id, rte_eth_event_type type, void* self, void* unused);

  void await_link() const;
  void reset_when_left_alone(Time now);
  void restart();
  void halt_queues();
  void show(bool running, Adapter::State state);

  const EthdevOptions options_;
  const Plan plan_;
  std::optional<Setup> setup_;
  std::atomic<Condition> condition_;
  Phase phase_ = Phase::stopped;
  bool closes_ = false;
  std::atomic<bool> reset_asked_ = false;
  Time next_reset_;
  Time next_check_;
  std::vector<std::unique_ptr<Queue>> queues_;
};

}  // namespace uroce::pmd
