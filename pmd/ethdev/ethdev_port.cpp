#include "pmd/ethdev/ethdev_port.h"

#include "pmd/ethdev/ethdev.h"
#include "pmd/ethdev/packet_device.h"
#include "pmd/ethdev/tsc_clock.h"
#include "pmd/host/host_link.h"
#include "pmd/kernel/kernel_network.h"
#include "pmd/kernel/kernel_tap.h"
#include "roce/wire/error.h"

namespace uroce::pmd {
namespace {

void require_eal() {
  if (rte_get_tsc_hz() == 0) refuse(EINVAL, "DPDK's EAL is not running: call rte_eal_init() first");
}

class AssembledPort final : public EthdevPort {
 public:
  template <class MakeNetwork>
  AssembledPort(std::unique_ptr<PacketDevice> device, const EthdevOptions& options,
                MakeNetwork make_network)
      : device_(std::move(device)),
        ethdev_(options, counters_),
        network_(make_network(ethdev_, counters_, clock_.now())),
        link_(ethdev_, *network_, counters_, clock_.now()) {}

  wire::Link& link() override { return link_; }
  wire::Network& network() override { return *network_; }
  [[nodiscard]] Time now() const override { return clock_.now(); }

  void append_counters(std::vector<NamedCount>& counts) const override {
    counters_.append_to(counts);
    ethdev_.append_counters(counts);
  }

  void close_in_the_end() override { ethdev_.close_in_the_end(); }

  OwnNetwork& own_network() override {
    if (auto* own = dynamic_cast<OwnNetwork*>(network_.get())) return *own;
    refuse(EOPNOTSUPP, "the device follows a kernel interface: make the change there, with ip(8)");
  }

  void impair(const Impairment& impairment) override { link_.impair(impairment); }
  std::vector<HookedLink*> hooked_links() override { return {&link_.hooked()}; }

  void stop() override {
    ethdev_.stop();
    link_.follow_adapter(now());
  }

  void start() override { ethdev_.start(); }

  void reset() override {
    ethdev_.reset();
    link_.follow_adapter(now());
  }

 private:
  TscClock clock_;
  Counters counters_;
  std::unique_ptr<PacketDevice> device_;
  Ethdev ethdev_;
  std::unique_ptr<HostNetwork> network_;
  HostLink link_;
};

}  // namespace

std::unique_ptr<EthdevPort> EthdevPort::open(EthdevOptions options, const HostSettings& settings,
                                             const std::string& tap) {
  require_eal();
  options.vlan_id = settings.vlan_id;
  // The kernel does not tell a tap which groups it wants.
  options.all_multicast = !tap.empty();
  const auto make_network = [&](Adapter& adapter, Counters& counters, Time now) {
    std::unique_ptr<Tap> kernel;
    if (!tap.empty()) kernel = std::make_unique<KernelTap>(tap, adapter, settings);
    return std::make_unique<OwnNetwork>(adapter, settings, std::move(kernel), counters, now);
  };
  return std::make_unique<AssembledPort>(nullptr, options, make_network);
}

std::unique_ptr<EthdevPort> EthdevPort::open_on_interface(EthdevOptions options,
                                                          const std::string& interface) {
  require_eal();
  const Interface found = find_ethernet_interface(interface);
  KernelSockets sockets(found);
  auto device = std::make_unique<PacketDevice>(found, std::exchange(options.rx_descriptors, 0));
  options.port_id = device->port_id();
  options.mtu = PacketDevice::kMtu;
  options.mtu_is_ceiling = true;
  const auto make_network = [&](Adapter& adapter, Counters& counters, Time now) {
    return std::make_unique<KernelNetwork>(adapter, found.index, std::move(sockets), counters, now);
  };
  auto port = std::make_unique<AssembledPort>(std::move(device), options, make_network);
  port->close_in_the_end();
  return port;
}

}  // namespace uroce::pmd
