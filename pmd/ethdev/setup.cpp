#include "pmd/ethdev/setup.h"

#include <rte_memzone.h>
#include <rte_pdump.h>

#include "pmd/ethdev/flow_control.h"
#include "pmd/ethdev/interrupt_thread.h"
#include "pmd/kernel/packet_socket.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

// dpdk-dumpcap is a secondary process, which needs huge pages. If the memzone exists, the
// application or an earlier port has called rte_pdump_init() already.
void allow_capture(const EthdevOptions& options) {
  if (rte_eal_has_hugepages() == 0 || rte_memzone_lookup("rte_pdump_stats") != nullptr) return;
  if (rte_pdump_init() != 0) options.log("there is no memory to let dpdk-dumpcap capture");
}

// When a memif peer leaves, the interrupt thread frees the rings, and so does a stop. The driver
// has no lock between the two, so the stop runs on that thread.
int stop_or_close(int (*call)(uint16_t), const Plan& plan) {
  const auto on_port = [&] { return call(plan.port_id); };
  return plan.driver.kind == Driver::memif ? run_on_interrupt_thread(on_port) : on_port();
}

}  // namespace

Setup::Setup(const EthdevOptions& options, Plan& plan)
    : options_(options), plan_(plan), groups_(plan, options.all_multicast) {
  make_pools();
  allow_capture(options);
}

Setup::~Setup() {
  if ((running_ && stop_or_close(rte_eth_dev_stop, plan_) != 0) ||
      (closes_ && stop_or_close(rte_eth_dev_close, plan_) != 0)) {
    options_.log("the port did not close cleanly");
  }
}

void Setup::make_pools() {
  pools_.clear();
  for (size_t queue = 0; queue < plan_.sockets.size(); ++queue) pools_.emplace_back(plan_, queue);
}

uint32_t Setup::most_mbufs_taken() const {
  uint32_t most = 0;
  for (const Pool& pool : pools_) most = std::max(most, rte_mempool_in_use_count(pool.get()));
  return most;
}

// Ethdev reports neither how many mbufs a driver takes for a receive queue, nor whether it has
// receive interrupts. Starting the port shows both.
void Setup::bring_up() {
  constexpr int kMostDoublings = 3;
  const bool is_nic_driver = plan_.driver.kind == Driver::other;
  for (int doublings = 0;; configured_ = false) {
    const bool may_grow = is_nic_driver && options_.pool_size == 0 && doublings < kMostDoublings;
    try {
      start();
      // A driver that finds the pool too small either fails, or starts with its rings part full.
      if (!is_nic_driver || most_mbufs_taken() <= plan_.rx_mbufs) break;
      stop();
      refuse(ENOMEM, "a pool of ", plan_.pool_size, " mbufs is too small for ", plan_.label,
             ", whose driver takes more than one for each receive descriptor: give a larger one");
    } catch (const Error& error) {
      if (error.code() == ENOMEM && may_grow) {
        ++doublings;
        double_rx_mbufs(plan_);
        make_pools();
      } else if (plan_.conf.intr_conf.rxq != 0) {
        plan_.conf.intr_conf.rxq = 0;
      } else {
        throw;
      }
    }
  }
  is_mac_final_ = true;
}

// ixgbe and vmxnet3 take only a power of two of queues, and say so only in DPDK's log.
void Setup::require_for_queues(int result, std::string_view what) const {
  if (result >= 0 || std::has_single_bit(pools_.size())) return plan_.require(result, what);
  plan_.require(result, text(what, " and ", pools_.size(),
                             " queues (some drivers take only a power of two)"));
}

void Setup::configure() {
  const uint16_t port = plan_.port_id;
  const int result = rte_eth_dev_configure(port, pools_.size(), pools_.size(), &plan_.conf);
  if (result == -EBUSY) {
    refuse(EBUSY, plan_.label,
           " is running: stop it before opening it, or leave it to the application");
  }
  require_for_queues(result, text("be configured with MTU ", plan_.mtu));
  for (size_t queue = 0; queue < pools_.size(); ++queue) {
    const int socket = plan_.sockets[queue];
    plan_.require(
        rte_eth_rx_queue_setup(port, queue, plan_.rx_descriptors, socket, nullptr, pool(queue)),
        text("set up a receive queue of ", plan_.rx_descriptors, " descriptors"));
    plan_.require(rte_eth_tx_queue_setup(port, queue, plan_.tx_descriptors, socket, nullptr),
                  text("set up a transmit queue of ", plan_.tx_descriptors, " descriptors"));
  }
  set_mtu();
  set_mac();
  configured_ = true;
}

void Setup::set_mac() {
  const uint16_t port = plan_.port_id;
  rte_ether_addr own{};
  plan_.require(rte_eth_macaddr_get(port, &own), "report its MAC address");
  // A virtio port that has no MAC of its own draws a new one when it is configured for interrupts.
  if (!is_mac_final_ && !options_.mac && !plan_.driver.unfiltered &&
      rte_is_valid_assigned_ether_addr(&own) != 0) {
    plan_.mac = std::bit_cast<MacAddress>(own);
  }
  if (!plan_.driver.unfiltered && std::bit_cast<MacAddress>(own) != plan_.mac) {
    own = to_dpdk(plan_.mac);
    plan_.require(rte_eth_dev_default_mac_addr_set(port, &own),
                  text("take MAC address ", plan_.mac));
  }
}

// ENA, gve and netvsc tell the device its MTU only in this call. It must follow the queues' setup
// for netvsc and virtio, and precede the start for gve and Intel's drivers. On a virtual port it
// would change a kernel interface.
void Setup::set_mtu() const {
  if (plan_.driver.kind != Driver::other) return;
  const int result = rte_eth_dev_set_mtu(plan_.port_id, plan_.mtu);
  const bool is_needed = plan_.driver.ignores_configured_mtu && plan_.mtu > RTE_ETHER_MTU;
  if (result != -ENOTSUP || is_needed) plan_.require(result, text("take MTU ", plan_.mtu));
}

void Setup::start() {
  if (!configured_) configure();
  const auto start_port = [this] { return rte_eth_dev_start(plan_.port_id); };
  const int result = plan_.driver.kind == Driver::af_packet
                         ? without_changing_interfaces(start_port)
                         : start_port();
  if (result != 0 && plan_.is_memif_client) {
    refuse(ECONNREFUSED, plan_.label,
           " finds no memif server: start the end with role=server first, on the same socket");
  }
  if (result != 0) require_for_queues(result, text("start with ", plan_.pool_size, " mbufs"));
  running_ = true;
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
  if (options_.promiscuous && !plan_.driver.unfiltered) {
    plan_.require(rte_eth_promiscuous_enable(port), "be promiscuous");
  }
  if ((plan_.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) != 0) {
    plan_.require(rte_eth_dev_vlan_filter(port, options_.vlan_id, 1),
                  text("pass VLAN ", options_.vlan_id));
  }
  set_flow_control(plan_, options_);
  groups_.resume();
  // Some drivers start with receive interrupts on. A queue turns its own on when it goes to sleep.
  for (uint16_t queue = 0; plan_.conf.intr_conf.rxq != 0 && queue < pools_.size(); ++queue) {
    rte_eth_dev_rx_intr_disable(port, queue);
  }
}

std::vector<int> Setup::rx_descriptors(uint16_t queue) const {
  if (plan_.driver.kind == Driver::af_packet) {
    // The driver has no interrupts, but its socket becomes readable when a frame arrives.
    const std::set<int> sockets = packet_sockets_on(plan_.interface_index);
    return {sockets.begin(), sockets.end()};
  }
  if (plan_.conf.intr_conf.rxq == 0) return {};
  const int interrupt = rte_eth_dev_rx_intr_ctl_q_get_fd(plan_.port_id, queue);
  // A vector that the driver has not set up reads as 0.
  return interrupt > 0 ? std::vector{interrupt} : std::vector<int>();
}

void Setup::stop() {
  plan_.require(stop_or_close(rte_eth_dev_stop, plan_), "stop");
  running_ = false;
  groups_.suspend();
}

// An SR-IOV function whose parent has been reset may fail to stop. The reset goes ahead anyway.
void Setup::reset() {
  groups_.suspend();
  const int result = rte_eth_dev_reset(plan_.port_id);
  if (result == -ENOTSUP) return stop();
  running_ = configured_ = false;
  plan_.require(result, "reset");
}

}  // namespace uroce::pmd
