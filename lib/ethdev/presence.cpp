#include "lib/ethdev/presence.h"

#include <rte_log.h>

#include "lib/base/log.h"
#include "lib/ethdev/memory_events.h"
#include "lib/ethdev/telemetry.h"

namespace uroce::lib {
namespace {

/// By Topic.
std::array<uint32_t, 2> log_types;

uint32_t type_of(Topic topic) { return log_types[static_cast<size_t>(topic)]; }

uint32_t dpdk_level(Level level) { return level == Level::error ? RTE_LOG_ERR : RTE_LOG_INFO; }

// The log types are registered before the EAL starts, so that its --log-level applies to them.
[[gnu::constructor]] void register_log_types() {
  const auto add = [](const char* name) -> uint32_t {
    return std::max(rte_log_register_type_and_pick_level(name, RTE_LOG_NOTICE), 0);
  };
  log_types = {add("lib.uroce.verbs"), add("lib.uroce.port")};
  set_log_sink({
      [](Topic topic, Level level) { return rte_log_can_log(type_of(topic), dpdk_level(level)); },
      [](Topic topic, Level level, const char* line) {
        rte_log(dpdk_level(level), type_of(topic), "uroce: %s\n", line);
      },
  });
}

}  // namespace

DpdkPresence::DpdkPresence(Device& device, pmd::EthdevPort& port) : device_(device), port_(port) {
  follow_dpdk_memory_events();
  for (size_t i = 0; i < device.engines().size(); ++i) {
    engines_.push_back({port.rx_filter(i), port.tx_ring(i)});
  }
  log_about(Topic::port, Level::info,
            text(device.verbs().name, " is on ", port.label(), ", with ", engines_.size(),
                 engines_.size() == 1 ? " engine" : " engines"));
  show_in_telemetry(device, port.label());
}

DpdkPresence::~DpdkPresence() {
  hide_from_telemetry(device_);
  for (const Engine& engine : engines_) {
    if (engine.service != nullptr) engine.service->release();
  }
}

}  // namespace uroce::lib
