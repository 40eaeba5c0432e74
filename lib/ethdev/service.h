// A DPDK service that polls one engine.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>

namespace uroce::lib {

class Device;
struct LockedEngine;

/// DPDK cannot unregister a service safely while a core may be entering it. So each stays
/// registered for ever, and serves the next engine of the same name.
class EngineService {
 public:
  /// Throws Error.
  static EngineService& acquire(Device& device, LockedEngine& engine);
  /// The engine is not polled any more when this returns.
  void release();

  [[nodiscard]] uint32_t id() const { return id_; }

  EngineService(const std::string& name, int socket);

 private:
  static int32_t run(void* self);

  std::mutex mutex_;
  Device* device_ = nullptr;
  LockedEngine* engine_ = nullptr;
  uint32_t id_ = 0;
};

}  // namespace uroce::lib
