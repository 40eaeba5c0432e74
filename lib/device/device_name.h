// A device's struct ibv_device, which holds the lowest free name from uroce0 on.
#pragma once

#include <infiniband/verbs.h>

#include <array>

namespace uroce::lib {

class DeviceName {
 public:
  DeviceName();
  DeviceName(const DeviceName&) = delete;
  DeviceName& operator=(const DeviceName&) = delete;
  ~DeviceName();

  ibv_device& verbs() { return verbs_; }

 private:
  ibv_device verbs_{};
  /// libmlx5 and libefa look behind the ibv_device for their own provider's data.
  [[maybe_unused]] std::array<void*, 8> no_provider_{};
  unsigned index_ = 0;
};

}  // namespace uroce::lib
