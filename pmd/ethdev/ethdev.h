// A DPDK port from start to close: its queues, its link state, and its resets.
#pragma once

#include <list>

#include "pmd/ethdev/control_thread.h"
#include "pmd/ethdev/queue.h"
#include "pmd/ethdev/setup.h"
#include "pmd/ethdev/tsc_clock.h"
#include "pmd/ethdev/unmap_guard.h"

namespace uroce::pmd {

/// A control thread checks the link and carries out resets, since either may block for long. The
/// queues only read the state that it publishes.
class Ethdev {
 public:
  /// Configures and starts the port, unless it is the application's. Throws Error.
  explicit Ethdev(const EthdevOptions& options);
  Ethdev(const Ethdev&) = delete;
  Ethdev& operator=(const Ethdev&) = delete;
  ~Ethdev();

  /// Makes the destructor close the port too. Until then a failed open can be tried again.
  void close_in_the_end();

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const std::vector<std::unique_ptr<Queue>>& queues() const { return queues_; }

  // These three throw Error, and no queue may be in a burst. On the application's port, the first
  // two only stop and start our use of it.
  void stop();
  void start();
  void reset();

  // As GroupFilter's. The application sets the filter of a port that it owns.
  void add_group(const MacAddress& group);
  void remove_group(const MacAddress& group);
  void freeze_groups();

  [[nodiscard]] uint64_t resets() const { return resets_; }
  void append_counters(std::vector<NamedCount>& counts) const;

  // Any queue may call these two.
  [[nodiscard]] const std::atomic<PortState>& state() const { return state_; }
  /// How many times the control thread has checked the link.
  [[nodiscard]] uint32_t link_checks() const { return link_checks_; }

 private:
  static int on_reset_event(uint16_t port_id, rte_eth_event_type type, void* self, void* unused);

  void await_link() const;
  void on_timer_lcore(ControlThread::Lock& held, const std::function<void()>& call);
  void restart();
  void resume_queues();
  void halt_queues();

  Duration tick();
  Duration reset_when_queues_have_halted(Time now);
  void check_link();
  [[nodiscard]] bool needs(LinkLoss step) const {
    return setup_ && plan_.driver.after_link_loss == step;
  }
  void publish(PortState next);

  const EthdevOptions options_;
  const TscClock clock_;
  Plan plan_;
  std::optional<Setup> setup_;
  std::list<UnmapGuard> guards_;
  std::atomic<PortState> state_;
  std::atomic<bool> reset_asked_ = false;
  std::atomic<uint64_t> resets_ = 0;
  std::atomic<uint32_t> link_checks_ = 0;
  std::vector<std::unique_ptr<Queue>> queues_;

  // The control thread's lock guards these, and `setup_`.
  /// The user has not stopped the port. It may still be stopped for a reset.
  bool is_enabled_ = false;
  Time next_reset_;
  /// A link that is still down at this time gets a reset, if the driver needs that.
  Time link_due_;
  /// Another reset follows at `link_due_`.
  bool repeats_reset_ = false;
  /// The latest statistics that were read while the port was running.
  mutable rte_eth_stats stats_{};
  ControlThread control_;
};

}  // namespace uroce::pmd
