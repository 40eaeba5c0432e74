// An AF_PACKET device of our own making, which brings only the RoCE frames of a kernel interface.
#pragma once

#include "pmd/kernel/netlink.h"

namespace uroce::pmd {

class PacketDevice {
 public:
  /// What its buffers hold, which is more than any RoCE packet.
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
