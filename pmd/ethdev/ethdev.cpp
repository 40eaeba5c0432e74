#include "pmd/ethdev/ethdev.h"

#include <thread>

#include "pmd/kernel/packet_socket.h"
#include "roce/wire/error.h"

namespace uroce::pmd {
namespace {

using std::chrono::milliseconds;

// Asking for the link state can cost a system call, or a word with the NIC's firmware.
constexpr Duration kCheckWhileUp = milliseconds(100);
constexpr Duration kCheckWhileDown = milliseconds(5);
constexpr Duration kResetRetry = milliseconds(1000);

// For the last frames, often acknowledgements, to reach the peer before the port stops.
constexpr Duration kLinger = milliseconds(10);

rte_eth_fc_mode mode_of(PauseFrames pause) {
  if (pause.obey) return pause.send ? RTE_ETH_FC_FULL : RTE_ETH_FC_RX_PAUSE;
  return pause.send ? RTE_ETH_FC_TX_PAUSE : RTE_ETH_FC_NONE;
}

}  // namespace

Ethdev::Ethdev(const EthdevOptions& options, Counters& counters)
    : options_(options),
      plan_(make_plan(options)),
      counters_(counters),
      pool_(plan_),
      groups_(plan_, options.all_multicast),
      link_(plan_, pool_.get(), counters) {
  start();
  phase_ = Phase::running;
  await_link();
  // It fails only for want of memory, and the port works without it.
  rte_eth_dev_callback_register(plan_.port_id, RTE_ETH_EVENT_INTR_RESET, on_reset_event, this);
}

Ethdev::~Ethdev() {
  while (rte_eth_dev_callback_unregister(plan_.port_id, RTE_ETH_EVENT_INTR_RESET, on_reset_event,
                                         this) == -EAGAIN) {
    std::this_thread::yield();
  }
  if (phase_ != Phase::stopped && plan_.driver == Driver::ring) {
    // These mbufs are the other end's, whose pool cannot go until it has them back.
    for (int bursts = 0; bursts < 4096 && !link_.receive(Time()).empty();) ++bursts;
  } else if (state().up) {
    std::this_thread::sleep_for(kLinger);
  }
  const bool stopped = phase_ == Phase::stopped || rte_eth_dev_stop(plan_.port_id) == 0;
  if (!stopped || (closes_ && rte_eth_dev_close(plan_.port_id) != 0)) {
    options_.log("the port did not close cleanly");
  }
}

void Ethdev::configure() {
  const uint16_t port = plan_.port_id;
  const int result = rte_eth_dev_configure(port, 1, 1, &plan_.conf);
  if (result == -EBUSY) refuse(EBUSY, plan_.label, " is running: stop it before opening it");
  plan_.require(result, text("be configured with MTU ", plan_.mtu));
  plan_.require(
      rte_eth_rx_queue_setup(port, 0, plan_.rx_descriptors, plan_.socket, nullptr, pool_.get()),
      text("set up a receive queue of ", plan_.rx_descriptors, " descriptors"));
  plan_.require(rte_eth_tx_queue_setup(port, 0, plan_.tx_descriptors, plan_.socket, nullptr),
                text("set up a transmit queue of ", plan_.tx_descriptors, " descriptors"));

  rte_ether_addr own{};
  plan_.require(rte_eth_macaddr_get(port, &own), "tell its MAC address");
  if (!plan_.unfiltered && std::bit_cast<MacAddress>(own) != plan_.mac) {
    own = to_dpdk(plan_.mac);
    plan_.require(rte_eth_dev_default_mac_addr_set(port, &own),
                  text("take MAC address ", plan_.mac));
  }
  configured_ = true;
}

void Ethdev::start() {
  if (phase_ != Phase::stopped) return;
  if (!configured_) configure();
  const auto start_port = [this] { return rte_eth_dev_start(plan_.port_id); };
  const int result =
      plan_.driver == Driver::af_packet ? sparing_interfaces(start_port) : start_port();
  if (result != 0 && plan_.is_memif_client) {
    refuse(ECONNREFUSED, plan_.label,
           " finds no memif server: start the end with role=server first, on the same socket");
  }
  plan_.require(result, "start");
  phase_ = Phase::starting;
  try {
    apply_settings();
  } catch (const Error&) {
    stop();
    throw;
  }
}

// Drivers differ in what they keep over a stop or a reset, so all is set after each start.
void Ethdev::apply_settings() {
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

void Ethdev::stop() {
  if (phase_ == Phase::stopped) return;
  plan_.require(rte_eth_dev_stop(plan_.port_id), "stop");
  phase_ = Phase::stopped;
  groups_.suspend();
  become({});
}

void Ethdev::reset() {
  // A function whose parent has been reset may fail to stop, which the reset then overrides.
  phase_ = Phase::stopped;
  groups_.suspend();
  become({});
  const int result = rte_eth_dev_reset(plan_.port_id);
  if (result == -ENOTSUP) {
    plan_.require(rte_eth_dev_stop(plan_.port_id), "stop");
  } else {
    configured_ = false;
    plan_.require(result, "reset");
  }
  start();
  ++counters_.port_resets;
}

// Programs expect an active port as soon as it is open. A NIC's driver waits for it when asked;
// a memif client needs a moment for its handshake.
void Ethdev::await_link() {
  rte_eth_link link{};
  for (int waits = plan_.is_memif_client ? 1000 : 0;; --waits) {
    if (rte_eth_link_get(plan_.port_id, &link) != 0 || link.link_status != 0 || waits == 0) break;
    std::this_thread::sleep_for(milliseconds(1));
  }
  check_link();
}

std::span<const wire::RxFrame> Ethdev::receive(Time now) {
  if (now >= next_check_ || !state().up) [[unlikely]] {
    return receive_with_care(now);
  }
  return link_.receive(now);
}

std::span<const wire::RxFrame> Ethdev::receive_with_care(Time now) {
  reset_if_asked(now);
  if (phase_ != Phase::running) {
    if (phase_ == Phase::starting) phase_ = Phase::running;
    next_check_ = now;
    return {};
  }
  const std::span<const wire::RxFrame> frames = link_.receive(now);
  // A frame on a link that was down is a sign that it is up, and may need an answer.
  if (now >= next_check_ || !frames.empty()) {
    check_link();
    next_check_ = now + (state().up ? kCheckWhileUp : kCheckWhileDown);
  }
  return frames;
}

// The event comes on DPDK's interrupt thread, which must not touch the port.
int Ethdev::on_reset_event(uint16_t /*port_id*/, rte_eth_event_type /*type*/, void* self,
                           void* /*unused*/) {
  static_cast<Ethdev*>(self)->reset_asked_ = true;
  return 0;
}

void Ethdev::reset_if_asked(Time now) {
  if (!reset_asked_ || now < next_reset_) return;
  reset_asked_ = false;
  try {
    reset();
  } catch (const Error& error) {
    options_.log(text(error.what(), "; trying again in a second"));
    reset_asked_ = true;
    next_reset_ = now + kResetRetry;
  }
}

void Ethdev::check_link() {
  rte_eth_link link{};
  const int result = rte_eth_link_get_nowait(plan_.port_id, &link);
  const bool up = result == -ENOTSUP || (result == 0 && link.link_status == RTE_ETH_LINK_UP);
  const bool has_speed = up && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  become({up, has_speed ? link.link_speed : 0});
}

void Ethdev::become(State state) {
  set_state(state);
  link_.set_up(state.up);
}

void Ethdev::append_counters(std::vector<NamedCount>& counts) const {
  rte_eth_stats stats{};
  if (rte_eth_stats_get(plan_.port_id, &stats) != 0) stats = {};
  counts.insert(counts.end(), {{"rx_port_missed", stats.imissed},
                               {"rx_port_no_mbuf", stats.rx_nombuf},
                               {"rx_port_errors", stats.ierrors},
                               {"tx_port_errors", stats.oerrors}});
}

}  // namespace uroce::pmd
