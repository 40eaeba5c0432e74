#include "pmd/ethdev/setup.h"

#include <rte_memzone.h>
#include <rte_pdump.h>

#include "pmd/ethdev/interrupt_thread.h"
#include "pmd/kernel/packet_socket.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

rte_eth_fc_mode mode_of(PauseFrames pause) {
  if (pause.obey) return pause.send ? RTE_ETH_FC_FULL : RTE_ETH_FC_RX_PAUSE;
  return pause.send ? RTE_ETH_FC_TX_PAUSE : RTE_ETH_FC_NONE;
}

// dpdk-dumpcap is a secondary process, which needs huge pages. The zone shows that the application,
// or an earlier port, has been here.
void allow_capture(const EthdevOptions& options) {
  if (rte_eal_has_hugepages() == 0 || rte_memzone_lookup("rte_pdump_stats") != nullptr) return;
  if (rte_pdump_init() != 0) options.log("there is no memory to let dpdk-dumpcap capture");
}

// When a memif peer leaves, the interrupt thread frees the rings with no lock against our doing so.
int end_with(int (*call)(uint16_t), const Plan& plan) {
  const auto on_port = [&] { return call(plan.port_id); };
  return plan.driver == Driver::memif ? run_on_interrupt_thread(on_port) : on_port();
}

}  // namespace

Setup::Setup(const EthdevOptions& options, const Plan& plan)
    : options_(options), plan_(plan), groups_(plan, options.all_multicast) {
  for (size_t queue = 0; queue < plan.sockets.size(); ++queue) pools_.emplace_back(plan, queue);
  allow_capture(options);
}

void Setup::configure() {
  const uint16_t port = plan_.port_id;
  const int result = rte_eth_dev_configure(port, pools_.size(), pools_.size(), &plan_.conf);
  if (result == -EBUSY) {
    refuse(EBUSY, plan_.label,
           " is running: stop it before opening it, or leave it to the application");
  }
  plan_.require(result, text("be configured with MTU ", plan_.mtu));
  for (size_t queue = 0; queue < pools_.size(); ++queue) {
    const int socket = plan_.sockets[queue];
    plan_.require(
        rte_eth_rx_queue_setup(port, queue, plan_.rx_descriptors, socket, nullptr, pool(queue)),
        text("set up a receive queue of ", plan_.rx_descriptors, " descriptors"));
    plan_.require(rte_eth_tx_queue_setup(port, queue, plan_.tx_descriptors, socket, nullptr),
                  text("set up a transmit queue of ", plan_.tx_descriptors, " descriptors"));
  }

  rte_ether_addr own{};
  plan_.require(rte_eth_macaddr_get(port, &own), "tell its MAC address");
  if (!plan_.unfiltered && std::bit_cast<MacAddress>(own) != plan_.mac) {
    own = to_dpdk(plan_.mac);
    plan_.require(rte_eth_dev_default_mac_addr_set(port, &own),
                  text("take MAC address ", plan_.mac));
  }
  configured_ = true;
}

void Setup::start() {
  if (!configured_) configure();
  const auto start_port = [this] { return rte_eth_dev_start(plan_.port_id); };
  const int result =
      plan_.driver == Driver::af_packet ? sparing_interfaces(start_port) : start_port();
  if (result != 0 && plan_.is_memif_client) {
    refuse(ECONNREFUSED, plan_.label,
           " finds no memif server: start the end with role=server first, on the same socket");
  }
  plan_.require(result, "start");
  try {
    apply_settings();
  } catch (...) {
    stop();
    throw;
  }
}

// Drivers differ in what they keep over a stop or a reset, so all is set after each start.
void Setup::apply_settings() {
  const uint16_t port = plan_.port_id;
  if (options_.promiscuous && !plan_.unfiltered) {
    plan_.require(rte_eth_promiscuous_enable(port), "be promiscuous");
  }
  if ((plan_.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) != 0) {
    plan_.require(rte_eth_dev_vlan_filter(port, options_.vlan_id, 1),
                  text("pass VLAN ", options_.vlan_id));
  }
  if (options_.pause) {
    rte_eth_fc_conf pause{};
    plan_.require(rte_eth_dev_flow_ctrl_get(port, &pause), "set pause frames");
    pause.mode = mode_of(*options_.pause);
    plan_.require(rte_eth_dev_flow_ctrl_set(port, &pause), "set pause frames");
  }
  groups_.resume();
}

void Setup::stop() {
  plan_.require(end_with(rte_eth_dev_stop, plan_), "stop");
  groups_.suspend();
}

// A function whose parent has been reset may fail to stop, which the reset then overrides.
void Setup::reset() {
  groups_.suspend();
  const int result = rte_eth_dev_reset(plan_.port_id);
  if (result == -ENOTSUP) return stop();
  configured_ = false;
  plan_.require(result, "reset");
}

void Setup::finish(bool running, bool close) const {
  if ((running && end_with(rte_eth_dev_stop, plan_) != 0) ||
      (close && end_with(rte_eth_dev_close, plan_) != 0)) {
    options_.log("the port did not close cleanly");
  }
}

}  // namespace uroce::pmd
