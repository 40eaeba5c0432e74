// Survives a memif peer that leaves.
//
// When the peer disconnects, DPDK's interrupt thread unmaps the shared rings without waiting for a
// burst that is using them. The polling thread then faults inside the driver.
#pragma once

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {

/// Guards every burst on a port, whether we or the application call it. A burst
/// that faults receives nothing, or drops all that it was to send.
class UnmapGuard {
 public:
  /// Installs the fault handler.
  explicit UnmapGuard(uint16_t port_id);
  UnmapGuard(const UnmapGuard&) = delete;
  UnmapGuard& operator=(const UnmapGuard&) = delete;
  ~UnmapGuard();

  /// Must follow each start of the port, at which ethdev puts the driver's own functions back.
  void wrap_bursts() const;

 private:
  uint16_t port_id_;
};

}  // namespace uroce::pmd
