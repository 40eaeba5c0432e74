#include "lib/ethdev/service.h"

#include <rte_service_component.h>

#include <map>

#include "lib/device/device.h"

namespace uroce::lib {

EngineService::EngineService(const std::string& name, int socket) {
  rte_service_spec spec{.callback = run, .callback_userdata = this, .socket_id = socket};
  name.copy(spec.name, sizeof spec.name - 1);
  if (const int error = rte_service_component_register(&spec, &id_); error != 0) {
    refuse(-error, "DPDK has no room for another service");
  }
}

EngineService& EngineService::acquire(Device& device, LockedEngine& engine) {
  static std::mutex mutex;
  static auto* const all = new std::map<std::string, EngineService>;
  const std::string name = text(device.verbs().name, "_engine", engine.index());
  const std::lock_guard listing(mutex);
  EngineService& service =
      all->try_emplace(name, name, device.port().node_of(engine.index())).first->second;
  const std::lock_guard idle(service.mutex_);
  service.device_ = &device;
  service.engine_ = &engine;
  rte_service_component_runstate_set(service.id_, 1);
  return service;
}

void EngineService::release() {
  rte_service_component_runstate_set(id_, 0);
  rte_service_runstate_set(id_, 0);
  for (uint32_t lcore = 0; lcore < RTE_MAX_LCORE; ++lcore) {
    if (rte_service_map_lcore_get(id_, lcore) == 1) rte_service_map_lcore_set(id_, lcore, 0);
  }
  const std::lock_guard idle(mutex_);
  device_ = nullptr;
}

// DPDK counts the cycles of a call as idle if it returns -EAGAIN.
int32_t EngineService::run(void* self) {
  auto& service = *static_cast<EngineService*>(self);
  const std::unique_lock busy(service.mutex_, std::try_to_lock);
  return busy && service.device_ != nullptr && service.device_->poll(service.engine_) != 0
             ? 0
             : -EAGAIN;
}

}  // namespace uroce::lib
