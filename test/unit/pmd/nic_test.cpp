// What only a NIC has: filters, flow control, resets, and each driver's own demands. A null port
// stands in for it, with the linker sending the ethdev calls in question here. Each behaviour is
// that of the named driver's source in DPDK 22.11 and 24.11.
#include <poll.h>
#include <rte_timer.h>
#include <sys/eventfd.h>

#include <atomic>
#include <set>
#include <thread>

#include "pmd/ethdev/dpdk.h"
#include "pmd/kernel/descriptor.h"
#include "test/unit/pmd/live_port.h"

namespace uroce::pmd {
namespace {

/// How the NIC and its driver behave.
struct Model {
  const char* driver = "net_unknown";
  /// Whether an SR-IOV function may pass all multicast.
  bool trusted = false;
  size_t filter_size = 8;
  /// A list that is too long is cut short, in place of being refused.
  bool truncates_groups = false;
  /// The kernel has an interface on the same device.
  uint32_t interface_index = 0;
  uint16_t max_mtu = 9000;
  uint32_t max_frame = 9018;
  /// What the start takes from the pool for each receive descriptor.
  uint32_t mbufs_per_descriptor = 0;
  /// It starts with what the pool has, in place of failing.
  bool tolerates_small_pool = false;
  int set_mtu_result = 0;
  int pfc_result = 0;
  bool has_pfc_by_queue = false;
  bool refuses_interrupts = false;
  bool has_watchdog = false;
};

/// What the NIC has been told.
struct MockNic {
  /// A reset clears these.
  struct Settings {
    std::set<MacAddress> groups;
    bool all_multicast = false;
    uint16_t vlan_id = 0;
    uint16_t mtu = RTE_ETHER_MTU;
    rte_eth_fc_mode pause = RTE_ETH_FC_FULL;
    std::optional<rte_eth_pfc_conf> pfc;
    std::vector<rte_eth_pfc_queue_conf> pfc_by_queue;
  };

  Model model;
  Settings settings;
  rte_eth_conf conf{};
  rte_mempool* pool = nullptr;
  uint16_t descriptors = 0;
  std::vector<rte_mbuf*> rx_rings;
  int starts = 0;
  bool is_privileged = true;
  bool receives = true;
  bool interrupt_is_on = false;
  Descriptor interrupt{eventfd(0, EFD_CLOEXEC)};
  std::function<void()> ask_for_reset;
};

MockNic mock;
// The port's control thread shares these.
std::atomic<int> resets_to_fail;
std::atomic<bool> link_is_up;
std::atomic<int> link_checks_while_polling;
std::atomic<bool> device_has_hung;
thread_local bool is_polling;
rte_timer watchdog;

struct Nic {
  explicit Nic(EthdevOptions options = {}, const Model& model = {}) {
    mock = {.model = model};
    link_is_up = true;
    options.port_id = device.id();
    live.emplace(options, "192.0.2.1/24");
  }

  static IpAddress group_number(int n) { return ip(text("239.0.", n / 256, ".", n % 256)); }
  void join(int n) { live->port->network().join(group_number(n), {}); }
  void leave(int n) { live->port->network().leave(group_number(n), {}); }

  VirtualDevice device{"net_null0", "no-rx=1"};
  std::optional<LivePort> live;
};

// mlx5 deletes all its receive rules at each change of a filter, and needs privileges to add them.
int rebuild_rules() {
  mock.receives = mock.is_privileged;
  return mock.receives ? 0 : -EPERM;
}

void empty_rx_rings() {
  rte_pktmbuf_free_bulk(mock.rx_rings.data(), mock.rx_rings.size());
  mock.rx_rings.clear();
}

bool is_readable(int descriptor) {
  pollfd readable{descriptor, POLLIN};
  return poll(&readable, 1, 0) == 1;
}

}  // namespace

extern "C" {

decltype(rte_eth_dev_info_get) __real_rte_eth_dev_info_get;
decltype(rte_eth_dev_configure) __real_rte_eth_dev_configure;
decltype(rte_eth_rx_queue_setup) __real_rte_eth_rx_queue_setup;
decltype(rte_eth_dev_start) __real_rte_eth_dev_start;
decltype(rte_eth_dev_stop) __real_rte_eth_dev_stop;

int __wrap_rte_eth_dev_info_get(uint16_t port_id, rte_eth_dev_info* info) {
  const int result = __real_rte_eth_dev_info_get(port_id, info);
  info->driver_name = mock.model.driver;
  info->if_index = mock.model.interface_index;
  info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER | RTE_ETH_RX_OFFLOAD_SCATTER;
  info->max_mtu = mock.model.max_mtu;
  info->max_rx_pktlen = mock.model.max_frame;
  return result;
}

int __wrap_rte_eth_dev_configure(uint16_t port_id, uint16_t rx, uint16_t tx,
                                 const rte_eth_conf* conf) {
  if (conf->intr_conf.rxq != 0 && mock.model.refuses_interrupts) return -ENOTSUP;
  rte_eth_conf plain = mock.conf = *conf;
  plain.rxmode.offloads = 0;
  mock.pool = nullptr;
  return __real_rte_eth_dev_configure(port_id, rx, tx, &plain);
}

int __wrap_rte_eth_rx_queue_setup(uint16_t port_id, uint16_t queue, uint16_t descriptors,
                                  unsigned socket, const rte_eth_rxconf* conf, rte_mempool* pool) {
  mock.pool = pool;
  mock.descriptors = descriptors;
  return __real_rte_eth_rx_queue_setup(port_id, queue, descriptors, socket, conf, pool);
}

// netvsc needs the queues first, and gve a port that is stopped.
int __wrap_rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu) {
  if (mock.pool == nullptr || is_started(port_id)) return -EBUSY;
  if (mock.model.set_mtu_result == 0) mock.settings.mtu = mtu;
  return mock.model.set_mtu_result;
}

int __wrap_rte_eth_dev_start(uint16_t port_id) {
  ++mock.starts;
  while (mock.rx_rings.size() < size_t{mock.descriptors} * mock.model.mbufs_per_descriptor) {
    rte_mbuf* mbuf = rte_pktmbuf_alloc(mock.pool);
    if (mbuf == nullptr && mock.model.tolerates_small_pool) break;
    if (mbuf == nullptr) {
      empty_rx_rings();
      return -ENOMEM;
    }
    mock.rx_rings.push_back(mbuf);
  }
  if (mock.model.has_watchdog) {
    const auto check = [](rte_timer*, void*) {
      if (device_has_hung.exchange(false)) mock.ask_for_reset();
    };
    rte_timer_reset(&watchdog, rte_get_timer_hz() / 100, PERIODICAL, rte_lcore_id(), check,
                    nullptr);
  }
  mock.interrupt_is_on = mock.conf.intr_conf.rxq != 0;
  return __real_rte_eth_dev_start(port_id);
}

int __wrap_rte_eth_dev_stop(uint16_t port_id) {
  if (mock.model.has_watchdog) rte_timer_stop_sync(&watchdog);
  empty_rx_rings();
  return __real_rte_eth_dev_stop(port_id);
}

int __wrap_rte_eth_dev_reset(uint16_t port_id) {
  mock.settings = {};
  const int stopped = __wrap_rte_eth_dev_stop(port_id);
  return resets_to_fail.exchange(0) > 0 ? -EIO : stopped;
}

// On ice this waits for the firmware, and on mlx5 for the kernel.
int __wrap_rte_eth_link_get_nowait(uint16_t /*port_id*/, rte_eth_link* link) {
  if (is_polling) ++link_checks_while_polling;
  link->link_status = link_is_up ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN;
  return 0;
}

int __wrap_rte_eth_dev_set_mc_addr_list(uint16_t /*port_id*/, rte_ether_addr* list,
                                        uint32_t count) {
  if (count > mock.model.filter_size && !mock.model.truncates_groups) return -EINVAL;
  mock.settings.groups.clear();
  for (const rte_ether_addr& mac : std::span(list, std::min<size_t>(count, mock.model.filter_size)))
    mock.settings.groups.insert(std::bit_cast<MacAddress>(mac));
  return rebuild_rules();
}

int __wrap_rte_eth_allmulticast_enable(uint16_t /*port_id*/) {
  mock.settings.all_multicast = mock.model.trusted;
  return mock.model.trusted ? rebuild_rules() : -EPERM;
}

int __wrap_rte_eth_allmulticast_disable(uint16_t /*port_id*/) {
  mock.settings.all_multicast = false;
  return rebuild_rules();
}

int __wrap_rte_eth_promiscuous_enable(uint16_t /*port_id*/) { return -EPERM; }

int __wrap_rte_eth_dev_default_mac_addr_set(uint16_t /*port_id*/, rte_ether_addr* /*mac*/) {
  return -EPERM;
}

int __wrap_rte_eth_dev_vlan_filter(uint16_t /*port_id*/, uint16_t vlan_id, int /*on*/) {
  mock.settings.vlan_id = vlan_id;
  return 0;
}

int __wrap_rte_eth_dev_flow_ctrl_get(uint16_t /*port_id*/, rte_eth_fc_conf* conf) {
  *conf = {.high_water = 128, .low_water = 64, .mode = mock.settings.pause, .autoneg = 1};
  return 0;
}

int __wrap_rte_eth_dev_flow_ctrl_set(uint16_t /*port_id*/, rte_eth_fc_conf* conf) {
  mock.settings.pause = conf->mode;
  return 0;
}

// ixgbe's conditions, and then hns3's.
int __wrap_rte_eth_dev_priority_flow_ctrl_set(uint16_t /*port_id*/, rte_eth_pfc_conf* conf) {
  if (conf->fc.high_water <= conf->fc.low_water || conf->fc.pause_time == 0) return -EINVAL;
  if (conf->fc.autoneg != 0 || mock.settings.pause != RTE_ETH_FC_NONE) return -EINVAL;
  mock.settings.pfc = *conf;
  return mock.model.pfc_result;
}

int __wrap_rte_eth_dev_priority_flow_ctrl_queue_info_get(uint16_t /*port_id*/,
                                                         rte_eth_pfc_queue_info* /*info*/) {
  return mock.model.has_pfc_by_queue ? 0 : -ENOTSUP;
}

int __wrap_rte_eth_dev_priority_flow_ctrl_queue_configure(uint16_t /*port_id*/,
                                                          rte_eth_pfc_queue_conf* conf) {
  mock.settings.pfc_by_queue.push_back(*conf);
  return 0;
}

int __wrap_rte_eth_dev_rx_intr_ctl_q_get_fd(uint16_t /*port_id*/, uint16_t /*queue*/) {
  return mock.interrupt.get();
}

int __wrap_rte_eth_dev_rx_intr_enable(uint16_t /*port_id*/, uint16_t /*queue*/) {
  mock.interrupt_is_on = true;
  return 0;
}

int __wrap_rte_eth_dev_rx_intr_disable(uint16_t /*port_id*/, uint16_t /*queue*/) {
  mock.interrupt_is_on = false;
  return 0;
}

int __wrap_rte_eth_dev_callback_register(uint16_t port_id, rte_eth_event_type event,
                                         rte_eth_dev_cb_fn callback, void* argument) {
  if (event == RTE_ETH_EVENT_INTR_RESET)
    mock.ask_for_reset = [=] { callback(port_id, event, argument, nullptr); };
  return 0;
}
}

TEST(a_function_gets_exact_filters_until_they_are_full) {
  Nic nic;
  // It starts in three groups: all hosts of each family, and that of its link-local address.
  for (int n = 10; n < 15; ++n) nic.join(n);
  CHECK_EQ(mock.settings.groups.size(), mock.model.filter_size);
  CHECK(mock.settings.groups.contains(group("239.0.0.14").mac));
  check_refused(EPERM, "more than 8 multicast groups", [&] { nic.join(15); });

  nic.leave(14);
  nic.join(15);
  CHECK(mock.settings.groups.contains(group("239.0.0.15").mac));
  CHECK(!mock.settings.all_multicast);
}

TEST(a_trusted_function_passes_all_groups_only_while_it_must) {
  Nic nic({}, {.trusted = true});
  for (int n = 0; n < 8192; ++n) nic.join(n);
  CHECK(mock.settings.all_multicast);
  for (int n = 3; n < 8192; ++n) nic.leave(n);
  CHECK(!mock.settings.all_multicast);
  CHECK(mock.settings.groups.contains(group("239.0.0.2").mac));
}

TEST(a_driver_that_would_drop_groups_without_an_error_is_asked_for_all) {
  for (const char* driver : {"net_ixgbe_vf", "net_e1000_igb_vf"}) {
    const test::Note note(driver);
    Nic nic({}, {.driver = driver, .trusted = true, .filter_size = 30, .truncates_groups = true});
    for (int n = 10; n < 37; ++n) nic.join(n);
    CHECK(!mock.settings.all_multicast);
    nic.join(37);
    CHECK(mock.settings.all_multicast);
  }
}

TEST(a_filter_that_the_kernel_holds_is_left_alone_once_privileges_are_gone) {
  Nic nic({}, {.driver = "mlx5_pci", .trusted = true, .interface_index = 7});
  nic.join(10);
  nic.live->port->freeze_filters();
  mock.is_privileged = false;
  nic.join(11);
  nic.leave(10);
  CHECK(mock.receives);
  CHECK(mock.settings.all_multicast);
}

TEST(a_frozen_filter_that_cannot_pass_all_groups_refuses_a_join) {
  Nic nic({}, {.driver = "mlx5_pci", .interface_index = 7});
  nic.live->port->freeze_filters();
  mock.is_privileged = false;
  check_refused(EPERM, "multicast groups", [&] { nic.join(10); });
  CHECK(mock.receives);
}

TEST(a_filter_that_needs_no_privileges_stays_exact) {
  Nic nic({}, {.trusted = true});
  nic.live->port->freeze_filters();
  nic.join(10);
  CHECK(mock.settings.groups.contains(group("239.0.0.10").mac));
  CHECK(!mock.settings.all_multicast);
}

TEST(a_refused_setting_is_named) {
  check_refused(EPERM, "refuses to be promiscuous", [] { return Nic({.promiscuous = true}); });
  check_refused(EPERM, "MAC address 02:00:00:00:00:01", [] { return Nic({.mac = kOurMac}); });
  check_refused(EINVAL, "its largest is 9000", [] { return Nic({.mtu = 9001}); });
}

TEST(the_default_pool_fills_the_rings_of_a_known_driver_at_the_first_start) {
  for (const Model& model :
       {Model{.driver = "net_bnxt", .mbufs_per_descriptor = 5, .tolerates_small_pool = true},
        Model{.driver = "net_idpf", .mbufs_per_descriptor = 2},
        Model{.driver = "net_vmxnet3", .mbufs_per_descriptor = 2, .tolerates_small_pool = true}}) {
    const test::Note note(model.driver);
    const Nic nic({.mtu = 4200}, model);
    CHECK_EQ(mock.starts, 1);
    CHECK_EQ(mock.rx_rings.size(), 1024 * model.mbufs_per_descriptor);
    CHECK(rte_mempool_avail_count(mock.pool) > 512);
  }
}

TEST(the_default_pool_grows_for_an_unknown_driver_that_takes_more) {
  for (const bool tolerates : {false, true}) {
    const Nic nic({}, {.mbufs_per_descriptor = 3, .tolerates_small_pool = tolerates});
    CHECK_EQ(mock.rx_rings.size(), 3 * 1024);
    CHECK(rte_mempool_avail_count(mock.pool) > 512);
  }
}

TEST(a_given_pool_that_the_driver_would_empty_is_refused) {
  check_refused(EINVAL, "give 2688 or more",
                [] { return Nic({.pool_size = 2176}, {.driver = "net_vmxnet3"}); });
  check_refused(ENOMEM, "2176 mbufs is too small", [] {
    return Nic({.pool_size = 2176}, {.mbufs_per_descriptor = 2, .tolerates_small_pool = true});
  });
}

TEST(the_device_is_told_its_mtu_again_after_a_reset) {
  const Nic nic({.mtu = 8896}, {.driver = "net_gve", .max_mtu = 8896, .max_frame = 8896 + 14});
  CHECK_EQ(mock.settings.mtu, 8896);
  nic.live->port->reset();
  CHECK_EQ(mock.settings.mtu, 8896);
}

TEST(an_mtu_that_the_device_would_not_have_is_refused) {
  const Model old_netvsc{.driver = "net_netvsc", .set_mtu_result = -ENOTSUP};
  CHECK_EQ(Nic({}, old_netvsc).live->status().mtu, 1500);
  check_refused(ENOTSUP, "take MTU 4200", [&] { return Nic({.mtu = 4200}, old_netvsc); });
  // ixgbe's function, if its parent has a smaller MTU.
  check_refused(EINVAL, "take MTU 4200",
                [] { return Nic({.mtu = 4200}, {.set_mtu_result = -EINVAL}); });
  CHECK_EQ(Nic({.mtu = 4200}, {.set_mtu_result = -ENOTSUP}).live->status().mtu, 4200);
}

TEST(a_poll_follows_the_link_and_never_asks_the_driver_for_it) {
  Nic nic;
  is_polling = true;
  for (const bool up : {false, true}) {
    link_is_up = up;
    poll_until({&*nic.live}, [&] { return nic.live->status().link_up == up; });
  }
  is_polling = false;
  CHECK_EQ(link_checks_while_polling.load(), 0);
}

TEST(a_frame_that_comes_while_the_link_is_marked_down_waits_for_the_next_check) {
  static Octets arriving;
  for (const bool comes_up : {false, true}) {
    Nic nic;
    LivePort& port = *nic.live;
    rte_eth_fp_ops[nic.device.id()].rx_pkt_burst = [](void*, rte_mbuf** mbufs,
                                                      uint16_t) -> uint16_t {
      if (arriving.empty()) return 0;
      mbufs[0] = rte_pktmbuf_alloc(mock.pool);
      std::ranges::copy(arriving, rte_pktmbuf_append(mbufs[0], arriving.size()));
      arriving.clear();
      return 1;
    };
    link_is_up = false;
    poll_until({&port}, [&] { return !port.status().link_up; });
    arriving = roce({kPeerMac, "192.0.2.2"}, port.end());
    link_is_up = comes_up;
    is_polling = true;
    poll_until({&port}, [&] { return !port.delivered.empty(); });
    is_polling = false;
    CHECK_EQ(port.status().link_up, comes_up);
  }
  CHECK_EQ(link_checks_while_polling.load(), 0);
}

TEST(a_reset_that_the_driver_asks_for_is_tried_until_all_is_restored) {
  Nic nic({.vlan_id = 100, .pause = PauseFrames{.obey = true}});
  LivePort& live = *nic.live;
  nic.join(10);
  resets_to_fail = 1;
  mock.ask_for_reset();
  poll_until({&live}, [&] { return resets_to_fail == 0; });
  CHECK(!live.status().link_up);
  nic.join(11);

  poll_until({&live}, [&] { return live.status().link_up; });
  CHECK_EQ(mock.settings.groups.size(), 5);
  CHECK_EQ(mock.settings.vlan_id, 100);
  CHECK_EQ(mock.settings.pause, RTE_ETH_FC_RX_PAUSE);
  CHECK_EQ(live.counter("port_resets"), 1);
}

TEST(an_igb_function_is_reset_twice_when_its_parent_is_back) {
  Nic nic({}, {.driver = "net_e1000_igb_vf"});
  link_is_up = false;
  poll_until({&*nic.live}, [&] { return !nic.live->status().link_up; });
  CHECK_EQ(nic.live->counter("port_resets"), 0);
  link_is_up = true;
  poll_until({&*nic.live}, [&] { return nic.live->counter("port_resets") == 2; });
  poll_until({&*nic.live}, [&] { return nic.live->status().link_up; });
}

TEST(an_ixgbe_function_is_reset_while_its_link_is_down) {
  Nic nic({}, {.driver = "net_ixgbe_vf"});
  link_is_up = false;
  poll_until({&*nic.live}, [&] { return nic.live->counter("port_resets") > 0; });
  link_is_up = true;
  poll_until({&*nic.live}, [&] { return nic.live->status().link_up; });
}

TEST(a_reset_that_the_driver_asks_for_does_not_start_a_port_that_the_user_stopped) {
  Nic nic;
  nic.live->port->stop();
  mock.ask_for_reset();
  std::this_thread::sleep_for(150ms);
  CHECK(!is_started(nic.device.id()));
  nic.live->port->start();
  CHECK_EQ(nic.live->counter("port_resets"), 1);
}

TEST(a_reset_that_the_driver_asks_for_waits_until_no_engine_is_in_a_burst) {
  Nic nic({.engines = 2});
  LivePort& live = *nic.live;
  mock.ask_for_reset();
  poll_until({&live}, [&] { return !live.status().link_up; });
  std::this_thread::sleep_for(50ms);
  CHECK_EQ(live.counter("port_resets"), 0);

  live.port->links()[1]->receive(live.port->now());
  poll_until({&live}, [&] { return live.status().link_up; });
  CHECK_EQ(live.counter("port_resets"), 1);
}

TEST(the_watchdog_of_ena_runs_and_the_applications_timers_are_left_alone) {
  start_eal();
  rte_timer_subsystem_init();
  rte_timer applications{};
  rte_timer_reset(&applications, 1, SINGLE, rte_lcore_id(), [](rte_timer*, void*) {}, nullptr);
  {
    Nic nic({}, {.driver = "net_ena", .has_watchdog = true});
    for (const uint64_t resets : {1, 2}) {
      device_has_hung = true;
      poll_until({&*nic.live}, [&] { return nic.live->counter("port_resets") == resets; });
    }
  }
  CHECK(rte_timer_pending(&applications));
  rte_timer_stop_sync(&applications);
}

TEST(several_engines_get_rss_on_addresses_and_udp_ports) {
  CHECK_EQ((Nic(), mock.conf.rxmode.mq_mode), RTE_ETH_MQ_RX_NONE);
  const Nic nic({.engines = 3});
  constexpr uint64_t kRoce = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;
  CHECK_EQ(nic.live->port->links().size(), 3);
  CHECK_EQ(mock.conf.rxmode.mq_mode, RTE_ETH_MQ_RX_RSS);
  CHECK_EQ(mock.conf.rx_adv_conf.rss_conf.rss_hf & kRoce, kRoce);
}

TEST(pfc_takes_the_place_of_pause_frames_and_outlives_a_reset) {
  const Nic nic({.pfc_priority = 3});
  nic.live->port->reset();
  CHECK_EQ(mock.settings.pause, RTE_ETH_FC_NONE);
  const rte_eth_pfc_conf pfc = mock.settings.pfc.value_or(rte_eth_pfc_conf{});
  CHECK_EQ(pfc.priority, 3);
  CHECK_EQ(pfc.fc.mode, RTE_ETH_FC_FULL);
}

TEST(pfc_is_set_on_each_queue_where_the_driver_works_so) {
  const Nic nic({.pfc_priority = 3, .engines = 2}, {.has_pfc_by_queue = true});
  CHECK_EQ(mock.settings.pfc_by_queue.size(), 2);
  const rte_eth_pfc_queue_conf last = mock.settings.pfc_by_queue.back();
  CHECK_EQ(last.rx_pause.tx_qid, 1);
  CHECK_EQ(last.rx_pause.tc, 3);
  CHECK_EQ(last.tx_pause.rx_qid, 1);
  CHECK_EQ(last.tx_pause.tc, 3);
}

TEST(a_driver_without_pfc_says_so) {
  for (const int result : {-ENOTSUP, -ENOSYS}) {
    check_refused(EOPNOTSUPP, "prio-pfc 3:on",
                  [&] { return Nic({.pfc_priority = 3}, {.pfc_result = result}); });
  }
}

TEST(a_port_polls_once_more_after_it_has_turned_its_interrupt_on) {
  Nic nic({.interrupts = true});
  LivePort& live = *nic.live;
  CHECK(!mock.interrupt_is_on);
  live.poll();
  // The second round follows an interrupt, which has masked itself.
  for (int round = 0; round < 2; ++round) {
    const Time now = live.port->now();
    CHECK(live.port->rest(now).until <= now);
    CHECK(mock.interrupt_is_on);
    const Rest rest = live.rest();
    CHECK(!is_readable(rest.fd));
    eventfd_write(mock.interrupt.get(), 1);
    mock.interrupt_is_on = false;
    CHECK(is_readable(rest.fd));
  }
}

TEST(a_port_stops_relying_on_an_interrupt_that_frames_do_not_raise) {
  for (const bool raises : {true, false}) {
    Nic nic({.interrupts = true});
    static bool has_frame;
    rte_eth_fp_ops[nic.device.id()].rx_pkt_burst = [](void*, rte_mbuf** mbufs, uint16_t) {
      if (!std::exchange(has_frame, false)) return uint16_t{0};
      *mbufs = rte_pktmbuf_alloc(mock.pool);
      return uint16_t{1};
    };
    for (int frames = 0; frames < 3; ++frames) {
      CHECK(nic.live->rest().fd >= 0);
      has_frame = true;
      if (raises) eventfd_write(mock.interrupt.get(), 1);
      nic.live->skipped += 100ms;
      nic.live->poll();
    }
    CHECK_EQ(nic.live->rest().fd >= 0, raises);
  }
}

TEST(a_link_change_ends_a_rest) {
  Nic nic({.interrupts = true});
  const Rest rest = nic.live->rest();
  link_is_up = false;
  poll_until({}, [&] { return is_readable(rest.fd); });
  nic.live->poll();
  CHECK(!nic.live->status().link_up);
}

TEST(a_driver_that_refuses_interrupts_opens_without_them) {
  Nic nic({.interrupts = true}, {.refuses_interrupts = true});
  CHECK(nic.live->status().link_up);
  CHECK_EQ(nic.live->rest().fd, -1);
}

}  // namespace uroce::pmd
