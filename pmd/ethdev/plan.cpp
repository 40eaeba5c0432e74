#include "pmd/ethdev/plan.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "pmd/host/adapter.h"
#include "pmd/host/prefix.h"
#include "pmd/kernel/netlink.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

// The smallest path MTU, with the 96 bytes that RoCE allows for headers.
constexpr uint32_t kSmallestMtu = 256 + 96;
constexpr uint32_t kLargestMtu = 16000;
constexpr uint32_t kDefaultBuffer = 2048;
// What the kernel puts ahead of a frame in an AF_PACKET receive ring.
constexpr uint32_t kPacketRingOverhead = 66;
// For a burst that is being read, one that is being built, and a backlog.
constexpr uint32_t kEngineMbufs = 3 * wire::kBurstSize;

class DeviceArguments {
 public:
  explicit DeviceArguments(const rte_eth_dev_info& info) {
    const rte_devargs* given = info.device == nullptr ? nullptr : rte_dev_devargs(info.device);
    if (given != nullptr && given->args != nullptr)
      list_.reset(rte_kvargs_parse(given->args, nullptr));
  }

  [[nodiscard]] std::string_view word(const char* key) const {
    const char* value = list_ ? rte_kvargs_get(list_.get(), key) : nullptr;
    return value == nullptr ? "" : value;
  }

  [[nodiscard]] uint32_t number(const char* key, uint32_t otherwise) const {
    const std::string value(word(key));
    return value.empty() ? otherwise : std::strtoul(value.c_str(), nullptr, 10);
  }

 private:
  std::unique_ptr<rte_kvargs, void (*)(rte_kvargs*)> list_{nullptr, rte_kvargs_free};
};

std::string label_of(uint16_t port_id) {
  std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
  if (rte_eth_dev_is_valid_port(port_id) != 0 &&
      rte_eth_dev_get_name_by_port(port_id, name.data()) == 0) {
    return text("port ", port_id, " (", name.data(), ")");
  }
  refuse(ENODEV, "there is no DPDK port ", port_id, " (", rte_eth_dev_count_total(),
         " probed): give the EAL a --vdev, or -a and a PCI device that is bound to vfio-pci");
}

rte_eth_dev_info info_of(const Plan& plan, uint16_t port_id) {
  rte_eth_dev_info info{};
  plan.require(rte_eth_dev_info_get(port_id, &info), "describe itself");
  return info;
}

DriverTraits traits_of(const rte_eth_dev_info& info, const DeviceArguments& arguments) {
  DriverTraits driver = pmd::traits_of(info.driver_name);
  if (driver.kind == Driver::tap && !arguments.word("remote").empty()) driver.unfiltered = false;
  if (driver.kind == Driver::memif && arguments.word("zero-copy") == "yes") {
    const uint32_t log2_ring_size = std::min(arguments.number("rsize", 10), 14U);
    driver.rx_descriptors = driver.tx_descriptors = 1U << log2_ring_size;
  }
  return driver;
}

// A bond takes the members of its --vdev when it is first configured. Until then it knows neither
// its MAC nor its limits.
void plan_bond(Plan& plan, const EthdevOptions& options) {
  if (!options.is_applications() && members_of_bond(plan.port_id).empty()) {
    const rte_eth_conf defaults{};
    plan.require(rte_eth_dev_configure(plan.port_id, 1, 1, &defaults), "add its members");
  }
  const std::vector<uint16_t> members = members_of_bond(plan.port_id);
  if (members.empty()) refuse(EINVAL, plan.label, " has no members: name them in its --vdev");
  plan.members = members.size();
  for (const uint16_t member : members) {
    const DriverTraits driver = pmd::traits_of(info_of(plan, member).driver_name);
    plan.driver.uses_timers |= driver.uses_timers;
    if (driver.kind == Driver::memif) plan.memif_ports.push_back(member);
  }
}

MacAddress choose_mac(const Plan& plan) {
  rte_ether_addr address{};
  plan.require(rte_eth_macaddr_get(plan.port_id, &address), "report its MAC address");
  // A tap port reports the MAC of its far end, which is the kernel's.
  const bool is_far_ends = plan.driver.kind == Driver::tap && plan.driver.unfiltered;
  if (is_far_ends || !is_unicast(std::bit_cast<MacAddress>(address))) {
    rte_eth_random_addr(address.addr_bytes);
  }
  return std::bit_cast<MacAddress>(address);
}

uint32_t choose_mtu(const Plan& plan, const EthdevOptions& options) {
  uint16_t own = RTE_ETHER_MTU;
  plan.require(rte_eth_dev_get_mtu(plan.port_id, &own), "report its MTU");
  const uint32_t mtu = options.mtu != 0 ? options.mtu : std::min<uint32_t>(own, kLargestMtu);
  if (mtu < kSmallestMtu || mtu > kLargestMtu) {
    refuse(EINVAL, "MTU ", mtu, " is out of range: give ", kSmallestMtu, " to ", kLargestMtu);
  }
  return mtu;
}

// The client's bsize sets the buffers of both ends. The driver can spread a frame over several, but
// then overruns a full ring, so each frame must fit one.
void plan_memif(Plan& plan, const DeviceArguments& arguments) {
  plan.is_memif_client = arguments.word("role") != "server";
  // A client connects only when its port starts.
  if (plan.is_memif_client) plan.driver.after_link_loss = LinkLoss::reset_until_up;
  const uint32_t size = arguments.number("bsize", kDefaultBuffer);
  if (plan.is_memif_client && arguments.word("zero-copy") != "yes" &&
      size < frame_size_for(plan.mtu)) {
    refuse(EINVAL, plan.label, " has buffers of ", size, " bytes, too few for MTU ", plan.mtu,
           ": add bsize=", RTE_ALIGN_CEIL(frame_size_for(plan.mtu), 256U), " to its --vdev");
  }
  // A frame that fills a buffer then arrives in one mbuf.
  plan.buffer_size = std::max(size, frame_size_for(plan.mtu));
}

void plan_af_packet(Plan& plan, const DeviceArguments& arguments, const EthdevOptions& options) {
  const uint32_t size = arguments.number("framesz", kDefaultBuffer);
  const uint32_t needed = frame_size_for(plan.mtu) + kPacketRingOverhead;
  if (size < needed) {
    refuse(EINVAL, plan.label, " has frames of ", size, " bytes, too few for MTU ", plan.mtu,
           ": add framesz=", std::bit_ceil(needed), ",blocksz=", std::bit_ceil(needed),
           " to its --vdev");
  }
  const std::optional<Interface> interface = Netlink().interface(plan.interface_index);
  if (!options.mtu_is_ceiling && interface && interface->mtu < plan.mtu) {
    refuse(EINVAL, plan.label, " is on ", interface->name, ", whose MTU is ", interface->mtu,
           ": raise that to ", plan.mtu, ", or ask for less");
  }
  plan.buffer_size = size;
  // The kernel has taken the tag out anyway.
  plan.conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
}

// Ethdev's own rule. A driver that gives both limits has allowed for its headers in the MTU.
uint32_t largest_mtu(const rte_eth_dev_info& info) {
  if (info.max_mtu != UINT16_MAX && info.max_rx_pktlen > info.max_mtu) return info.max_mtu;
  return std::min<uint32_t>(info.max_mtu,
                            info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
}

void plan_usual(Plan& plan, const rte_eth_dev_info& info) {
  if (plan.mtu > largest_mtu(info)) {
    refuse(EINVAL, plan.label, " cannot carry MTU ", plan.mtu, ": its largest is ",
           largest_mtu(info));
  }
  plan.conf.rxmode.mtu = plan.mtu;
  // NICs count buffers in whole KiB, and leave room for a second tag and the FCS.
  const uint32_t frame = frame_size_for(plan.mtu) + sizeof(wire::VlanTag) + RTE_ETHER_CRC_LEN;
  plan.buffer_size = std::max({RTE_ALIGN_CEIL(frame, 1024U), kDefaultBuffer, info.min_rx_bufsize});
  // Some NICs round the buffer size down to a power of two, and must then chain mbufs.
  if (plan.driver.kind == Driver::other && plan.buffer_size > kDefaultBuffer) {
    plan.conf.rxmode.offloads |= info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
  }
}

// The driver takes the pool for one array, and no mbuf may straddle two pages.
void plan_af_xdp(Plan& plan) {
  plan.pool_flags = RTE_MEMPOOL_F_NO_SPREAD;
  plan.buffer_size =
      getpagesize() -
      rte_mempool_calc_obj_size(sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM, plan.pool_flags, nullptr);
}

uint16_t choose_descriptors(const Plan& plan, std::string_view direction, uint32_t asked,
                            uint16_t usual, const rte_eth_desc_lim& limits) {
  if (asked == 0) return usual;
  if (asked < limits.nb_min || asked > limits.nb_max) {
    refuse(EINVAL, plan.label, " cannot have ", asked, " ", direction, " descriptors: give ",
           limits.nb_min, " to ", limits.nb_max);
  }
  return asked;
}

// Besides its rings, a driver may hold a burst to refill them with.
uint32_t mbufs_for_receiving(const Plan& plan) {
  const bool scatters = (plan.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER) != 0;
  const uint32_t each =
      scatters ? plan.driver.mbufs_per_scatter_descriptor : plan.driver.mbufs_per_descriptor;
  const uint32_t descriptors = std::max<uint32_t>(
      plan.rx_descriptors, plan.driver.kind == Driver::af_xdp ? kXdpFillRing : 0);
  return descriptors * each * plan.members + wire::kBurstSize;
}

void plan_pool(Plan& plan, uint32_t asked) {
  constexpr uint32_t kBestCache = 128;
  // Most drivers free a sent mbuf only when they need its descriptor again.
  const uint32_t sending = plan.tx_descriptors * plan.members + kEngineMbufs;
  const uint32_t needed = mbufs_for_receiving(plan) + sending;
  if (asked != 0 && asked < needed) {
    refuse(EINVAL, "a pool of ", asked, " mbufs is too small for the descriptors of ", plan.label,
           ": give ", needed, " or more");
  }
  // Any lcore may poll, and its mempool cache then holds up to twice the cache size.
  const uint32_t lcores = rte_lcore_count() + 1;
  plan.pool_size = asked != 0 ? asked : needed + 2 * kBestCache * std::min(lcores, 16U);
  plan.rx_mbufs = (asked != 0 ? asked : needed) - sending;
  plan.cache_size = std::min(kBestCache, (plan.pool_size - needed) / (2 * lcores));
}

std::vector<int> choose_sockets(const EthdevOptions& options) {
  std::vector<int> sockets(std::max<size_t>(options.engines, 1),
                           rte_eth_dev_socket_id(options.port_id));
  for (size_t i = 0; i < options.lcores.size(); ++i) {
    const unsigned lcore = options.lcores[i];
    if (lcore >= RTE_MAX_LCORE || rte_eal_lcore_role(lcore) == ROLE_OFF) {
      refuse(EINVAL, "engine ", i, " is for lcore ", lcore, ", which the EAL was not given (-l)");
    }
    sockets[i] = static_cast<int>(rte_lcore_to_socket_id(lcore));
  }
  return sockets;
}

// A virtual port has no RSS: there the peer chooses the queue.
void plan_queues(Plan& plan, const rte_eth_dev_info& info) {
  const size_t most = std::min(info.max_rx_queues, info.max_tx_queues);
  if (plan.sockets.size() > most) {
    refuse(EINVAL, plan.label, " has queues for ", most, " engines, not ", plan.sockets.size());
  }
  const uint64_t hashes = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
  if (plan.sockets.size() == 1 || hashes == 0) return;
  plan.conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
  plan.conf.rx_adv_conf.rss_conf.rss_hf = hashes;
}

void check_applications_pool(const Plan& plan, size_t engine, rte_mempool* pool) {
  if (pool == nullptr || pool->private_data_size < sizeof(rte_pktmbuf_pool_private)) {
    refuse(EINVAL, "engine ", engine, " has no mbuf pool: make one with rte_pktmbuf_pool_create()");
  }
  const uint32_t needed = RTE_PKTMBUF_HEADROOM + frame_size_for(plan.mtu);
  if (rte_pktmbuf_data_room_size(pool) < needed) {
    refuse(EINVAL, "the mbufs of engine ", engine, " have ", rte_pktmbuf_data_room_size(pool),
           " bytes of data room, and MTU ", plan.mtu, " needs ", needed);
  }
}

void plan_for_application(Plan& plan, const rte_eth_dev_info& info, const EthdevOptions& options) {
  for (size_t i = 0; i < options.pools.size(); ++i)
    check_applications_pool(plan, i, options.pools[i]);
  plan.require_started();
  for (const uint16_t queue : options.tx_queues) {
    if (queue >= info.nb_tx_queues) {
      refuse(EINVAL, plan.label, " has no transmit queue ", queue, ": it is configured with ",
             info.nb_tx_queues);
    }
    if (std::ranges::count(options.tx_queues, queue) > 1) {
      refuse(EINVAL, "two engines cannot share transmit queue ", queue);
    }
  }
  constexpr rte_eth_desc_lim kRingSizes{.nb_max = 32768, .nb_min = wire::kBurstSize};
  plan.rx_descriptors =
      choose_descriptors(plan, "receive", options.rx_descriptors, 1024, kRingSizes);
  plan.tx_descriptors =
      choose_descriptors(plan, "transmit", options.tx_descriptors, 128, kRingSizes);
}

}  // namespace

void Plan::require(int result, std::string_view what) const {
  if (result < 0) refuse(-result, label, " refuses to ", what, ": ", rte_strerror(-result));
}

void Plan::require_started() const {
  if (is_started(port_id)) return;
  refuse(ENETDOWN, label, " is not started: with `pools` the port is the application's, which ",
         "calls rte_eth_dev_start() first");
}

void double_rx_mbufs(Plan& plan) {
  plan.pool_size += plan.rx_mbufs;
  plan.rx_mbufs *= 2;
}

Plan make_plan(const EthdevOptions& options) {
  Plan plan{.label = label_of(options.port_id), .port_id = options.port_id};
  rte_eth_dev_info info = info_of(plan, plan.port_id);
  const DeviceArguments arguments(info);
  plan.driver = traits_of(info, arguments);
  if (plan.driver.kind == Driver::memif) plan.memif_ports = {plan.port_id};
  plan.interface_index = info.if_index;
  plan.is_bond = std::string_view(info.driver_name) == "net_bonding";
  if (plan.is_bond) {
    plan_bond(plan, options);
    info = info_of(plan, plan.port_id);
  }
  plan.sockets = choose_sockets(options);
  plan.mac = options.mac ? *options.mac : choose_mac(plan);
  plan.mtu = choose_mtu(plan, options);
  if (options.is_applications()) {
    plan_for_application(plan, info, options);
    return plan;
  }
  plan_queues(plan, info);

  // These two refuse any MTU above 1500, yet carry whatever fits their buffers.
  if (plan.driver.kind == Driver::memif) {
    plan_memif(plan, arguments);
  } else if (plan.driver.kind == Driver::af_packet) {
    plan_af_packet(plan, arguments, options);
  } else {
    plan_usual(plan, info);
  }
  if (plan.driver.kind == Driver::af_xdp) {
    plan_af_xdp(plan);
  } else if (plan.driver.kind != Driver::other) {
    // Without DMA an mbuf may cross a page. Mbufs that each start a page would share a cache set.
    plan.pool_flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  }
  if (options.vlan_id != 0) {
    plan.conf.rxmode.offloads |= info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
  }
  constexpr std::array kMaySignal = {Driver::other, Driver::tap, Driver::vhost};
  plan.conf.intr_conf.rxq = options.interrupts && !plan.is_bond && !plan.driver.loses_interrupts &&
                            std::ranges::count(kMaySignal, plan.driver.kind) > 0;
  plan.conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;

  plan.rx_descriptors = choose_descriptors(plan, "receive", options.rx_descriptors,
                                           plan.driver.rx_descriptors, info.rx_desc_lim);
  plan.tx_descriptors = choose_descriptors(plan, "transmit", options.tx_descriptors,
                                           plan.driver.tx_descriptors, info.tx_desc_lim);
  plan.require(
      rte_eth_dev_adjust_nb_rx_tx_desc(plan.port_id, &plan.rx_descriptors, &plan.tx_descriptors),
      "size its queues");
  // A ring port passes mbufs to its peer, and an unknown driver may have threads of its own.
  plan.pool_is_private = plan.driver.kind != Driver::ring && plan.driver.kind != Driver::other;
  plan_pool(plan, options.pool_size);
  return plan;
}

}  // namespace uroce::pmd
