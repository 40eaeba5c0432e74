// What only a NIC has: filters, pause frames and resets. A null port stands in for an SR-IOV
// function, with the linker sending the ethdev calls in question here.
#include <set>

#include "pmd/ethdev/dpdk.h"
#include "test/unit/pmd/live_port.h"

namespace uroce::pmd {
namespace {

struct Function {
  static constexpr size_t kFilterSize = 8;

  /// A reset clears these.
  struct Settings {
    std::set<MacAddress> groups;
    bool all_multicast = false;
    uint16_t vlan_id = 0;
    rte_eth_fc_mode pause = RTE_ETH_FC_NONE;
  } settings;

  bool trusted = false;
  rte_eth_conf conf{};
  int resets_to_fail = 0;
  std::function<void()> ask_for_reset;
};

Function function;

struct Nic {
  explicit Nic(EthdevOptions options = {}, bool trusted = false) {
    function = {.trusted = trusted};
    options.port_id = device.id();
    live.emplace(options, "192.0.2.1/24");
  }

  void join(int n) { live->port->network().join(ip(text("239.0.", n / 256, ".", n % 256)), {}); }

  VirtualDevice device{"net_null0", "no-rx=1"};
  std::optional<LivePort> live;
};

}  // namespace

extern "C" {

int __real_rte_eth_dev_info_get(uint16_t port_id, rte_eth_dev_info* info);
int __real_rte_eth_dev_configure(uint16_t port_id, uint16_t rx, uint16_t tx,
                                 const rte_eth_conf* conf);

int __wrap_rte_eth_dev_info_get(uint16_t port_id, rte_eth_dev_info* info) {
  const int result = __real_rte_eth_dev_info_get(port_id, info);
  info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
  info->max_mtu = 9000;
  return result;
}

int __wrap_rte_eth_dev_configure(uint16_t port_id, uint16_t rx, uint16_t tx,
                                 const rte_eth_conf* conf) {
  rte_eth_conf plain = function.conf = *conf;
  plain.rxmode.offloads = 0;
  return __real_rte_eth_dev_configure(port_id, rx, tx, &plain);
}

int __wrap_rte_eth_dev_set_mc_addr_list(uint16_t /*port_id*/, rte_ether_addr* list,
                                        uint32_t count) {
  if (count > Function::kFilterSize) return -EINVAL;
  function.settings.groups.clear();
  for (const rte_ether_addr& mac : std::span(list, count))
    function.settings.groups.insert(std::bit_cast<MacAddress>(mac));
  return 0;
}

int __wrap_rte_eth_allmulticast_enable(uint16_t /*port_id*/) {
  function.settings.all_multicast = function.trusted;
  return function.trusted ? 0 : -EPERM;
}

int __wrap_rte_eth_allmulticast_disable(uint16_t /*port_id*/) {
  function.settings.all_multicast = false;
  return 0;
}

int __wrap_rte_eth_promiscuous_enable(uint16_t /*port_id*/) { return -EPERM; }

int __wrap_rte_eth_dev_default_mac_addr_set(uint16_t /*port_id*/, rte_ether_addr* /*mac*/) {
  return -EPERM;
}

int __wrap_rte_eth_dev_vlan_filter(uint16_t /*port_id*/, uint16_t vlan_id, int /*on*/) {
  function.settings.vlan_id = vlan_id;
  return 0;
}

int __wrap_rte_eth_dev_flow_ctrl_get(uint16_t /*port_id*/, rte_eth_fc_conf* /*conf*/) { return 0; }

int __wrap_rte_eth_dev_flow_ctrl_set(uint16_t /*port_id*/, rte_eth_fc_conf* conf) {
  function.settings.pause = conf->mode;
  return 0;
}

int __wrap_rte_eth_dev_reset(uint16_t port_id) {
  function.settings = {};
  const int stopped = rte_eth_dev_stop(port_id);
  return function.resets_to_fail-- > 0 ? -EIO : stopped;
}

int __wrap_rte_eth_dev_callback_register(uint16_t port_id, rte_eth_event_type event,
                                         rte_eth_dev_cb_fn callback, void* argument) {
  if (event == RTE_ETH_EVENT_INTR_RESET)
    function.ask_for_reset = [=] { callback(port_id, event, argument, nullptr); };
  return 0;
}
}

TEST(a_function_gets_exact_filters_until_they_are_full) {
  Nic nic;
  // It starts in three groups: all hosts of each family, and that of its link-local address.
  for (int n = 10; n < 15; ++n) nic.join(n);
  CHECK_EQ(function.settings.groups.size(), Function::kFilterSize);
  CHECK(function.settings.groups.contains(group("239.0.0.14").mac));
  check_refused(EPERM, "more than 8 multicast groups", [&] { nic.join(15); });

  nic.live->port->network().leave(ip("239.0.0.14"), {});
  nic.join(15);
  CHECK(function.settings.groups.contains(group("239.0.0.15").mac));
  CHECK(!function.settings.all_multicast);
}

TEST(a_trusted_function_passes_all_groups_only_while_it_must) {
  Nic nic({}, true);
  for (int n = 0; n < 8192; ++n) nic.join(n);
  CHECK(function.settings.all_multicast);
  for (int n = 3; n < 8192; ++n)
    nic.live->port->network().leave(ip(text("239.0.", n / 256, ".", n % 256)), {});
  CHECK(!function.settings.all_multicast);
  CHECK(function.settings.groups.contains(group("239.0.0.2").mac));
}

TEST(a_refused_setting_is_named) {
  check_refused(EPERM, "refuses to be promiscuous", [] { return Nic({.promiscuous = true}); });
  check_refused(EPERM, "MAC address 02:00:00:00:00:01", [] { return Nic({.mac = kOurMac}); });
  check_refused(EINVAL, "its largest is 9000", [] { return Nic({.mtu = 9001}); });
}

TEST(a_reset_that_the_driver_asks_for_is_tried_until_all_is_restored) {
  Nic nic({.vlan_id = 100, .pause = PauseFrames{.obey = true}});
  LivePort& live = *nic.live;
  nic.join(10);
  function.resets_to_fail = 1;
  function.ask_for_reset();
  poll_until({&live}, [&] { return !live.status().link_up; });
  nic.join(11);
  CHECK(function.settings.groups.empty());

  live.skipped += 1s;
  poll_until({&live}, [&] { return live.status().link_up; });
  CHECK_EQ(function.settings.groups.size(), 5);
  CHECK_EQ(function.settings.vlan_id, 100);
  CHECK_EQ(function.settings.pause, RTE_ETH_FC_RX_PAUSE);
  CHECK_EQ(live.counter("port_resets"), 1);
}

TEST(several_engines_get_rss_on_addresses_and_udp_ports) {
  CHECK_EQ((Nic(), function.conf.rxmode.mq_mode), RTE_ETH_MQ_RX_NONE);
  const Nic nic({.engines = 3});
  constexpr uint64_t kRoce = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;
  CHECK_EQ(nic.live->port->links().size(), 3);
  CHECK_EQ(function.conf.rxmode.mq_mode, RTE_ETH_MQ_RX_RSS);
  CHECK_EQ(function.conf.rx_adv_conf.rss_conf.rss_hf & kRoce, kRoce);
}

TEST(a_reset_that_the_driver_asks_for_waits_until_no_engine_is_in_a_burst) {
  Nic nic({.engines = 2});
  LivePort& live = *nic.live;
  function.ask_for_reset();
  for (int i = 0; i < 10; ++i) live.poll();
  CHECK(!live.status().link_up);
  CHECK_EQ(live.counter("port_resets"), 0);

  live.port->links()[1]->receive(live.port->now());
  poll_until({&live}, [&] { return live.status().link_up; });
  CHECK_EQ(live.counter("port_resets"), 1);
}

}  // namespace uroce::pmd
