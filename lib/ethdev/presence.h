// Connects a device on a DPDK port to the application's bursts, and to DPDK's telemetry, services
// and log.
#pragma once

#include "lib/device/device.h"
#include "lib/ethdev/service.h"
#include "pmd/ethdev/ethdev_port.h"

namespace uroce::lib {

class DpdkPresence final : public Presence {
 public:
  struct Engine {
    pmd::RxFilter* rx_filter;
    pmd::MbufRing* tx_ring;
    EngineService* service = nullptr;
  };

  DpdkPresence(Device& device, pmd::EthdevPort& port);
  DpdkPresence(const DpdkPresence&) = delete;
  DpdkPresence& operator=(const DpdkPresence&) = delete;
  ~DpdkPresence() override;

  /// Null if there is no such engine, or the device is not on a DPDK port.
  static Engine* engine_of(const Device& device, size_t index) {
    auto* self = static_cast<DpdkPresence*>(device.presence.get());
    return self != nullptr && index < self->engines_.size() ? &self->engines_[index] : nullptr;
  }

  /// The device must be on a DPDK port.
  static pmd::EthdevPort& port_of(const Device& device) {
    return static_cast<DpdkPresence&>(*device.presence).port_;
  }

 private:
  Device& device_;
  pmd::EthdevPort& port_;
  std::vector<Engine> engines_;
};

}  // namespace uroce::lib
