// A device on a bond of two ports, active and backup.
#include "test/embedding/rig.h"

// The bonding driver moves its MAC to the active member, which a ring port cannot do by itself.
extern "C" int rte_eth_dev_default_mac_addr_set(uint16_t /*port_id*/, rte_ether_addr* /*mac*/) {
  return 0;
}

namespace uroce::test {
namespace {

/// A bond's two cables and a peer's, on a switch. Like one that is a hop away, the switch does not
/// notice a dead cable: it sends to the member that it last heard from.
class BondedNetwork {
 public:
  BondedNetwork() {
    for (const Cable& cable : cables_) start_port(cable.ids[1], 1, pool_.get());
    const char* member = RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0) ? ",member=" : ",slave=";
    const std::string arguments =
        text("mode=1", member, cables_[0].ids[0], member, cables_[1].ids[0]);
    CHECK_EQ(rte_eal_hotplug_add("vdev", "net_bonding0", arguments.c_str()), 0);
    CHECK_EQ(rte_eth_dev_get_port_by_name("net_bonding0", &bond_), 0);
  }
  BondedNetwork(const BondedNetwork&) = delete;
  BondedNetwork& operator=(const BondedNetwork&) = delete;
  ~BondedNetwork() { rte_eal_hotplug_remove("vdev", "net_bonding0"); }

  [[nodiscard]] uint16_t bond() const { return bond_; }
  [[nodiscard]] uint16_t peer() const { return cables_[kPeer].ids[0]; }

  void break_only(size_t cable) {
    broken_ = cable;
    CHECK_EQ(rte_eth_dev_set_link_up(cables_[1 - cable].ids[0]), 0);
    CHECK_EQ(rte_eth_dev_set_link_down(cables_[cable].ids[0]), 0);
  }

  void forward() {
    for (size_t from = 0; from < cables_.size(); ++from) {
      for (rte_mbuf* mbuf = nullptr; rte_eth_rx_burst(cables_[from].ids[1], 0, &mbuf, 1) == 1;) {
        const size_t to = from == kPeer ? last_heard_ : kPeer;
        if (from != kPeer && from != broken_) last_heard_ = from;
        if (from == broken_ || to == broken_ ||
            rte_eth_tx_burst(cables_[to].ids[1], 0, &mbuf, 1) == 0)
          rte_pktmbuf_free(mbuf);
      }
    }
  }

 private:
  static constexpr size_t kPeer = 2;

  MbufPool pool_ = make_pool(63);
  std::array<Cable, 3> cables_;
  uint16_t bond_ = 0;
  size_t last_heard_ = 0;
  std::optional<size_t> broken_;
};

}  // namespace

// The bonded end only answers, so it must announce itself for the switch to find it.
TEST(a_bond_keeps_its_qps_when_the_active_member_fails) {
  BondedNetwork network;
  Node bonded({.address = kAddressA, .port_id = network.bond()});
  Node peer({.address = kAddressB, .port_id = network.peer()});
  const QpPair pair = connected_pair(peer, with_long_timeout(), bonded, with_long_timeout());
  const auto step = [&] {
    network.forward();
    uroce_poll(bonded.context);
  };
  for (uint32_t round = 0; round < 4; ++round) {
    const Note note("round ", round);
    const std::vector<uint8_t> data = pattern(200'000, round);
    peer.buffer.write(0, data);
    post(pair.a, {0, IBV_WR_RDMA_WRITE, {peer.buffer.sge(0, data.size())}, bonded.buffer.remote()});
    if (round > 0) network.break_only((round + 1) % 2);
    await(peer.cq, step);
    CHECK(bonded.buffer.holds(0, data));
  }
  CHECK_EQ(bonded.counter("link_downed"), 0);
}

}  // namespace uroce::test
