// Every call that changes a port. A port that the application owns has no Setup.
#pragma once

#include <deque>

#include "pmd/ethdev/group_filter.h"
#include "pmd/ethdev/pool.h"

namespace uroce::pmd {

/// The functions here throw Error.
class Setup {
 public:
  /// Makes the pools, and leaves the port alone.
  Setup(const EthdevOptions& options, Plan& plan);
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;
  /// Stops the port if it is running, and logs a failure.
  ~Setup();

  /// Makes the destructor close the port too.
  void close_in_the_end() { closes_ = true; }

  [[nodiscard]] rte_mempool* pool(size_t queue) const { return pools_[queue].get(); }
  GroupFilter& groups() { return groups_; }

  /// The first start. It amends the plan where the driver turns out to need larger pools, or to
  /// have no receive interrupts.
  void bring_up();
  void start();
  void stop();
  /// Leaves the port stopped, even if it fails.
  void reset();

  /// What becomes readable when a frame arrives on a queue of the started port.
  [[nodiscard]] std::vector<int> rx_descriptors(uint16_t queue) const;

 private:
  void make_pools();
  [[nodiscard]] uint32_t most_mbufs_taken() const;
  void configure();
  void set_mtu() const;
  void set_mac();
  void apply_settings();
  void require_for_queues(int result, std::string_view what) const;

  const EthdevOptions& options_;
  Plan& plan_;
  std::deque<Pool> pools_;
  GroupFilter groups_;
  bool configured_ = false;
  bool is_mac_final_ = false;
  bool running_ = false;
  bool closes_ = false;
};

}  // namespace uroce::pmd
