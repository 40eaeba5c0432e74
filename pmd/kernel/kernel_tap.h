// A tap interface that gives the kernel our MAC, MTU, addresses and gateways.
#pragma once

#include "pmd/host/settings.h"
#include "pmd/host/tap.h"
#include "pmd/kernel/descriptor.h"
#include "pmd/kernel/netlink.h"

namespace uroce::pmd {

/// The interface lives as long as this does.
class KernelTap final : public Tap {
 public:
  /// Throws Error.
  KernelTap(const std::string& name, const Adapter& adapter, const HostSettings& settings);

  [[nodiscard]] uint32_t interface_index() const override { return index_; }
  [[nodiscard]] int descriptor() const override { return device_.get(); }
  bool write(const Frame& frame) override;
  std::optional<Frame> read() override;
  void add_address(const Prefix& prefix) override { netlink_.add_address(index_, prefix); }
  void remove_address(const Prefix& prefix) override { netlink_.remove_address(index_, prefix); }

 private:
  Netlink netlink_;
  Descriptor device_;
  uint32_t index_ = 0;
  std::vector<uint8_t> buffer_;
};

}  // namespace uroce::pmd
