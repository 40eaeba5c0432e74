// Every call that changes a port. One that the application owns has no Setup.
#pragma once

#include <deque>

#include "pmd/ethdev/group_filter.h"
#include "pmd/ethdev/pool.h"

namespace uroce::pmd {

/// The functions here throw Error.
class Setup {
 public:
  /// Makes the pools, and leaves the port alone.
  Setup(const EthdevOptions& options, const Plan& plan);

  [[nodiscard]] rte_mempool* pool(size_t queue) const { return pools_[queue].get(); }
  GroupFilter& groups() { return groups_; }

  void start();
  void stop();
  /// Leaves the port stopped, even if it fails.
  void reset();
  /// Stops the port if it is running, and logs a failure.
  void finish(bool running, bool close) const;

 private:
  void configure();
  void apply_settings();

  const EthdevOptions& options_;
  const Plan& plan_;
  std::deque<Pool> pools_;
  GroupFilter groups_;
  bool configured_ = false;
};

}  // namespace uroce::pmd
