// A whole port on DPDK: the ethdev, the IP network that it is on, and each engine's link.
// This header is free of DPDK.
#pragma once

#include <memory>

#include "pmd/ethdev/options.h"
#include "pmd/host/impairable_port.h"
#include "pmd/host/own_network.h"

namespace uroce::pmd {

class RxFilter;
class MbufRing;

/// The functions here throw Error.
class EthdevPort : public ImpairablePort {
 public:
  /// Opens a port on which we are the IP host. `tap` names a kernel interface to make, or is empty.
  static std::unique_ptr<EthdevPort> open(EthdevOptions options, const HostSettings& settings,
                                          const std::string& tap);
  /// Opens an AF_PACKET port of our own on a kernel interface, and follows the kernel's settings.
  static std::unique_ptr<EthdevPort> open_on_interface(EthdevOptions options,
                                                       const std::string& interface);

  /// Makes the destructor close the ethdev too. Until then a failed open can be tried again.
  virtual void close_in_the_end() = 0;

  /// Refuses on a kernel interface.
  virtual OwnNetwork& own_network() = 0;

  /// Null unless the application receives for that engine.
  virtual RxFilter* rx_filter(size_t engine) = 0;
  /// Null unless the application sends for that engine.
  virtual MbufRing* tx_ring(size_t engine) = 0;
  /// Such as "port 0 (net_memif0)".
  [[nodiscard]] virtual const std::string& label() const = 0;

  // These two need only that engine's lock.
  /// When its link must be polled again, even if no frame arrives.
  virtual Time deadline_of(size_t engine, Time now) = 0;
  /// As rest(), for one engine.
  virtual Rest rest_of(size_t engine, Time now) = 0;
  /// Ends that engine's rest, if it has a descriptor. Any thread may call it.
  virtual void wake(size_t engine) = 0;

  /// For a process that is about to give up its privileges. See GroupFilter::freeze().
  virtual void freeze_filters() = 0;

  virtual void stop() = 0;
  virtual void start() = 0;
  virtual void reset() = 0;
};

}  // namespace uroce::pmd
