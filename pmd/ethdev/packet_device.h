// An AF_PACKET device that we create on a kernel interface. It receives only RoCE frames.
#pragma once

#include "pmd/kernel/netlink.h"

namespace uroce::pmd {

class PacketDevice {
 public:
  /// The largest IP packet that its buffers hold. No RoCE packet is as large.
  static constexpr uint32_t kMtu = 4500;

  /// `frames` sizes the kernel's rings; 0 takes the default. Throws Error.
  PacketDevice(const Interface& interface, uint32_t frames);
  PacketDevice(const PacketDevice&) = delete;
  PacketDevice& operator=(const PacketDevice&) = delete;
  ~PacketDevice();

  [[nodiscard]] uint16_t port_id() const { return port_id_; }

 private:
  std::string name_;
  uint16_t port_id_ = 0;
};

}  // namespace uroce::pmd
