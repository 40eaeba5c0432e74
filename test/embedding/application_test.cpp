// A port that the application owns, with a device that owns its port at the cable's other end.
#include <unistd.h>

#include <map>

#include "pmd/ethdev/interrupt_thread.h"
#include "test/embedding/rig.h"
#include "test/unit/pmd/frames.h"

namespace uroce::test {
namespace {

using pmd::End;
using pmd::Frames;
using pmd::hex;
using pmd::Octets;

const End kUs{pmd::kOurMac, "192.0.2.1"};
const End kUs6{pmd::kOurMac, "2001:db8::1"};
const End kPeer{pmd::kPeerMac, "192.0.2.2"};
const End kPeer6{pmd::kPeerMac, "2001:db8::2"};
const MacAddress kBroadcast{{255, 255, 255, 255, 255, 255}};

Octets contents_of(const rte_mbuf* mbuf) {
  Octets all;
  for (; mbuf != nullptr; mbuf = mbuf->next) {
    all.insert(all.end(), pmd::data_of(mbuf), pmd::data_of(mbuf) + mbuf->data_len);
  }
  return all;
}

struct Application {
  explicit Application(uroce_port_attr attr = {}, uint32_t flags = 0) {
    start_port(cable.ids[0], 2, pool.get());
    const std::array pools = {pool.get(), pool.get()};
    attr.address = kAddressA;
    attr.port_id = cable.ids[0];
    attr.mac = "02:00:00:00:00:01";
    attr.pools = pools.data();
    node.emplace(attr, flags);
  }

  /// Its first segment has `head` bytes at most.
  [[nodiscard]] rte_mbuf* mbuf_of(const Octets& frame, size_t head = SIZE_MAX) const {
    head = std::min(head, frame.size());
    rte_mbuf* mbuf = rte_pktmbuf_alloc(pool.get());
    std::copy_n(frame.begin(), head, rte_pktmbuf_append(mbuf, head));
    if (head < frame.size()) rte_pktmbuf_chain(mbuf, mbuf_of({frame.begin() + head, frame.end()}));
    return mbuf;
  }

  /// Returns what comes back, having checked that the filter changed none of it.
  Frames filter(const Frames& frames, size_t head = SIZE_MAX, uint16_t stripped_vlan = 0) {
    std::vector<rte_mbuf*> burst;
    std::map<rte_mbuf*, rte_mbuf> before;
    for (const Octets& frame : frames) {
      rte_mbuf* mbuf = burst.emplace_back(mbuf_of(frame, head));
      mbuf->vlan_tci = stripped_vlan;
      if (stripped_vlan != 0) mbuf->ol_flags |= RTE_MBUF_F_RX_VLAN_STRIPPED;
      std::memcpy(&before[mbuf], mbuf, sizeof *mbuf);
    }
    burst.resize(uroce_filter_burst(node->context, 0, burst.data(), burst.size()));
    Frames left;
    for (rte_mbuf* mbuf : burst) {
      using Raw = std::array<uint8_t, sizeof(rte_mbuf)>;
      CHECK(std::bit_cast<Raw>(*mbuf) == std::bit_cast<Raw>(before.at(mbuf)));
      left.push_back(contents_of(mbuf));
      rte_pktmbuf_free(mbuf);
    }
    return left;
  }

  /// What the device has to send, each frame of which must be fit for fast-free.
  Frames collect() {
    uroce_poll(node->context);
    Frames frames;
    for (rte_mbuf* mbuf = nullptr; uroce_collect_burst(node->context, 0, &mbuf, 1) == 1;) {
      CHECK(mbuf->pool == pool.get());
      CHECK(RTE_MBUF_DIRECT(mbuf));
      CHECK_EQ(mbuf->nb_segs, 1);
      CHECK_EQ(rte_mbuf_refcnt_read(mbuf), 1);
      frames.push_back(contents_of(mbuf));
      rte_pktmbuf_free(mbuf);
    }
    return frames;
  }

  /// One turn of a packet loop, which has no use for the frames that come back.
  void receive(uint16_t queue = 0) {
    std::array<rte_mbuf*, 64> burst{};
    const uint16_t count = rte_eth_rx_burst(cable.ids[0], queue, burst.data(), burst.size());
    pmd::note_taken({burst.data(), count});
    const size_t left = uroce_filter_burst(node->context, queue, burst.data(), count);
    pmd::free_mbufs({burst.data(), left});
  }

  void send(uint16_t queue = 0) {
    std::array<rte_mbuf*, 8> burst{};
    const int count = uroce_collect_burst(node->context, queue, burst.data(), burst.size());
    CHECK_EQ(rte_eth_tx_burst(cable.ids[0], queue, burst.data(), count), count);
  }

  [[nodiscard]] uroce_port_attr peer(uint64_t engines = 1) const {
    return {.address = kAddressB,
            .port_id = cable.ids[1],
            .mac = "02:00:00:00:00:02",
            .engines = engines};
  }

  /// A QP with a WRITE for the peer, which is not there.
  ibv_qp* start_writing(const End& to) {
    const QpConfig config =
        with_long_timeout({.gid = pmd::ip(to.address).is_v4() ? kIpv4Gid : kIpv6Gid});
    ibv_qp* qp = node->create_qp(config);
    connect(qp, config, {pmd::ip(to.address), 5});
    post(qp, {.opcode = IBV_WR_RDMA_WRITE});
    return qp;
  }

  MbufPool pool = make_pool();
  Cable cable{2};
  std::optional<Node> node;
};

Octets solicitation() {
  return pmd::message(kPeer6, pmd::group("ff02::1:ff00:1"), 58, 255,
                      hex("8700 0000 00000000") + pmd::octets_of(pmd::ip(kUs6.address)) +
                          hex("0101") + pmd::octets_of(kPeer.mac));
}

Frames questions() {
  return {pmd::arp(1, kPeer, {{}, kUs.address}, kBroadcast), solicitation(),
          pmd::message(kPeer, kUs, 1, 64, hex("0800 0000 0001 0001"))};
}

size_t count_to(const Frames& frames, const MacAddress& mac) {
  return std::ranges::count(frames, mac,
                            [](const Octets& frame) { return load<MacAddress>(frame.data()); });
}

void check_exchange(Node& a, Node& b, const QpPair& pair, const std::function<void()>& step) {
  const std::vector<uint8_t> data = pattern(100'000, pair.a->qp_num);
  a.buffer.write(0, data);
  post(pair.a, {0, IBV_WR_RDMA_WRITE, {a.buffer.sge(0, data.size())}, b.buffer.remote()});
  post(pair.a, {1, IBV_WR_RDMA_READ, {a.buffer.sge(data.size(), data.size())}, b.buffer.remote()});
  await(a.cq, step);
  await(a.cq, step);
  CHECK(a.buffer.holds(data.size(), data));
}

}  // namespace

TEST(the_filter_keeps_only_our_roce_frames_and_hands_back_the_rest_in_order) {
  Application app;
  const ibv_gid joined = gid_of(pmd::ip("239.0.0.1"));
  must(uroce_attach_mcast(app.node->create_qp({.type = IBV_QPT_UD}), &joined, 0));
  const Frames ours = {roce(kPeer, kUs), roce(kPeer6, kUs6), tagged(roce(kPeer, kUs), 0xA000),
                       roce(kPeer, pmd::group("239.0.0.1"))};
  Frames others = {udp(kPeer, kUs, 53),
                   udp(kPeer6, kUs6, 4790),
                   roce(kPeer, {kUs.mac, "192.0.2.9"}),
                   roce(kPeer6, {kUs.mac, "2001:db8::9"}),
                   roce(kPeer, {kUs.mac, "0.0.0.0"}),
                   roce(kPeer, {pmd::kOtherMac, kUs.address}),
                   roce(kPeer, pmd::group("239.0.0.2")),
                   tagged(roce(kPeer, kUs), 100),
                   pmd::message(kPeer, kUs, 6, 64, hex("0001 12b7") + Octets(16)),
                   pmd::ethernet(kPeer.mac, kUs.mac, 0x88CC) + Octets(46)};
  for (const Octets& question : questions()) others.push_back(question);
  for (size_t size = 1; size < 42; ++size)
    others.emplace_back(ours[0].begin(), ours[0].begin() + size);
  Frames mixed;
  for (const Octets& other : others)
    mixed.insert(mixed.end(), {other, ours[mixed.size() / 2 % ours.size()]});

  uint64_t kept = 0;
  for (const size_t head : {SIZE_MAX, size_t{10}, size_t{40}, size_t{50}}) {
    const Note note("first segment ", head);
    CHECK(app.filter(mixed, head) == others);
    for (int i = 0; i < 3; ++i) app.collect();
    // Their payload is no BTH, so the engine counts each as it drops it.
    kept += others.size();
    CHECK_EQ(app.node->counter("rx_icrc_errors") + app.node->counter("rx_malformed"), kept);
  }
  CHECK_EQ(app.node->counter("rx_other_address") + app.node->counter("rx_other_protocol"), 0);
  app.node.reset();
  CHECK_EQ(rte_mempool_in_use_count(app.pool.get()), 0);
}

TEST(the_filter_follows_the_vlan_and_the_addresses) {
  Application app({.vlan_id = 100});
  const Octets frame = roce(kPeer, {kUs.mac, "198.51.100.1"});
  CHECK_EQ(app.filter({tagged(frame, 100)}).size(), 1);
  must(uroce_add_address(app.node->context, "198.51.100.1/24"));
  CHECK(app.filter({frame, tagged(frame, 100), tagged(frame, 101)}) ==
        Frames{frame, tagged(frame, 101)});
  CHECK(app.filter({frame, tagged(frame, 100)}, SIZE_MAX, 100) == Frames{tagged(frame, 100)});
  must(uroce_remove_address(app.node->context, "198.51.100.1"));
  CHECK_EQ(app.filter({tagged(frame, 100)}).size(), 1);
}

TEST(frames_for_an_engine_that_is_not_polled_are_counted_and_freed) {
  Application app({.rx_descriptors = 40});
  CHECK(app.filter(Frames(100, roce(kPeer, kUs))).empty());
  CHECK_EQ(app.node->counter("rx_filter_overflow"), 60);
  app.node.reset();
  CHECK_EQ(rte_mempool_in_use_count(app.pool.get()), 0);
}

TEST(the_device_answers_for_its_addresses_unless_the_application_does) {
  for (const uint64_t flags : {0, int{UROCE_PORT_APPLICATION_ANSWERS}}) {
    const Note note("flags ", flags);
    Application app({.flags = flags});
    CHECK_EQ(app.collect().empty(), flags != 0);
    CHECK(app.filter(questions()) == questions());
    CHECK_EQ(count_to(app.collect(), kPeer.mac), flags == 0 ? 3 : 0);

    // Either way it has learnt the peer's MAC.
    for (const End& peer : {kPeer, kPeer6}) app.start_writing(peer);
    CHECK(count_to(app.collect(), kPeer.mac) >= 2);
    CHECK_EQ(app.node->counter("tx_packets"), 2);
  }
}

TEST(the_application_supplies_next_hops_when_it_has_them) {
  struct Table {
    int result = EINPROGRESS;
    MacAddress mac = pmd::kOtherMac;
    IpAddress asked;
  } table;
  const auto look_up = [](void* argument, const ibv_gid* destination, uint8_t* mac) {
    auto& own = *static_cast<Table*>(argument);
    own.asked = std::bit_cast<IpAddress>(*destination);
    store(mac, own.mac);
    return own.result;
  };
  Application app(
      {.flags = UROCE_PORT_APPLICATION_ANSWERS, .next_hop = look_up, .next_hop_argument = &table});
  ibv_qp* qp = app.start_writing({{}, "203.0.113.7"});
  CHECK(app.collect().empty());
  CHECK_EQ(table.asked, pmd::ip("203.0.113.7"));
  CHECK_EQ(std::string(status_of(qp).waiting_for), "neighbour");

  table.result = 0;
  must(uroce_forget_next_hops(app.node->context));
  CHECK_EQ(count_to(app.collect(), pmd::kOtherMac), 1);
  table.mac = kPeer.mac;
  must(uroce_forget_next_hops(app.node->context));
  post(qp, {.opcode = IBV_WR_RDMA_WRITE});
  CHECK(count_to(app.collect(), kPeer.mac) >= 1);

  table.result = EHOSTUNREACH;
  must(uroce_forget_next_hops(app.node->context));
  post(qp, {.opcode = IBV_WR_RDMA_WRITE});
  CHECK(app.collect().empty());
  CHECK(app.node->counter("tx_unreachable") >= 1);
  CHECK_EQ(app.node->counter("neighbour_requests"), 0);
}

TEST(the_device_sends_on_the_queue_that_it_is_given_and_leaves_the_port_running) {
  const uint16_t queue = 1;
  Application app({.tx_queues = &queue});
  const uint16_t port = app.cable.ids[0];
  {
    Node peer(app.peer(2));
    const QpPair pair = connected_pair(*app.node, with_long_timeout(), peer, with_long_timeout());
    const auto step = [&] {
      app.receive();
      uroce_poll(peer.context);
    };
    check_exchange(*app.node, peer, pair, step);
    // The peer's QP is on its first engine.
    CHECK_EQ(peer.counter("rx_handed_over"), peer.counter("rx_packets"));
    must(uroce_stop_port(app.node->context));
    check_error(uroce_reset_port(app.node->context), EOPNOTSUPP, "belongs to the application");
    must(uroce_start_port(app.node->context));
    for (int i = 0; i < 2; ++i) uroce_poll(app.node->context);
    check_exchange(*app.node, peer, pair, step);
    check_error(uroce_collect_burst(app.node->context, 0, nullptr, 0), -EINVAL, "with `tx_queues`");
    app.node.reset();
  }
  rte_eth_link link{};
  rte_eth_dev_info info{};
  rte_ether_addr mac{};
  CHECK_EQ(rte_eth_link_get_nowait(port, &link), 0);
  CHECK(link.link_status == RTE_ETH_LINK_UP);
  CHECK_EQ(rte_eth_dev_info_get(port, &info), 0);
  CHECK_EQ(info.nb_rx_queues, 2);
  CHECK_EQ(info.nb_tx_queues, 2);
  CHECK_EQ(rte_eth_macaddr_get(port, &mac), 0);
  CHECK(std::bit_cast<MacAddress>(mac) != kUs.mac);
  CHECK_EQ(rte_mempool_in_use_count(app.pool.get()), 0);
}

TEST(threads_of_the_application_move_the_bursts_of_engines_that_others_poll) {
  Application app({.engines = 2}, UROCE_DEVICE_DEDICATED_POLLING);
  Node peer(app.peer(2));
  std::vector<std::jthread> threads;
  for (uint16_t queue = 0; queue < 2; ++queue) {
    threads.push_back(repeat([&app, queue] {
      app.receive(queue);
      app.send(queue);
    }));
    threads.push_back(repeat([&app, &peer, queue] {
      uroce_poll_engine(app.node->context, queue);
      uroce_poll_engine(peer.context, queue);
    }));
  }
  // From here on each pair is on different engines.
  static_cast<void>(peer.create_qp());
  for (const uint8_t gid : {kIpv4Gid, kIpv6Gid, kIpv4Gid, kIpv6Gid}) {
    const QpConfig config = with_long_timeout({.gid = gid});
    must(uroce_add_address(app.node->context, "198.51.100.1/24"));
    check_exchange(*app.node, peer, connected_pair(*app.node, config, peer, config),
                   [&] { CHECK_EQ(app.node->counter("rx_filter_overflow"), 0); });
    must(uroce_remove_address(app.node->context, "198.51.100.1"));
  }
  CHECK_EQ(app.node->counter("rx_handed_over"), app.node->counter("rx_packets"));
}

TEST(an_applications_port_that_is_not_started_is_refused) {
  const MbufPool pool = make_pool();
  const Cable cable;
  rte_mempool* const pools = pool.get();
  const uroce_port_attr attr{.size = sizeof attr, .port_id = cable.ids[0], .pools = &pools};
  check_error(uroce_open_device(&attr, nullptr) == nullptr ? errno : 0, ENETDOWN, "not started");

  start_port(cable.ids[0], 1, pool.get());
  const Node node(attr);
  must(uroce_stop_port(node.context));
  CHECK_EQ(rte_eth_dev_stop(cable.ids[0]), 0);
  check_error(uroce_start_port(node.context), ENETDOWN, "rte_eth_dev_start()");
  CHECK_EQ(rte_eth_dev_start(cable.ids[0]), 0);
  must(uroce_start_port(node.context));
}

// The interrupt thread unmaps the rings while this one is, most of the time, inside a burst.
TEST(an_application_on_memif_outlives_its_peers_departures) {
  const MbufPool pool = make_pool(8191);
  std::array<uint16_t, 2> ids{};
  for (const size_t end : {0, 1}) {
    const std::string name = text("net_memif", end);
    const std::string arguments =
        text("socket=uroce-test-", getpid(), ",rsize=6,role=", end == 0 ? "server" : "client");
    CHECK_EQ(rte_eal_hotplug_add("vdev", name.c_str(), arguments.c_str()), 0);
    CHECK_EQ(rte_eth_dev_get_port_by_name(name.c_str(), &ids[end]), 0);
    start_port(ids[end], 1, pool.get());
  }
  rte_mempool* const pools = pool.get();
  const uint16_t queue = 0;
  {
    const Node node({.port_id = ids[0], .pools = &pools, .tx_queues = &queue});
    const std::jthread loop([&](const std::stop_token& stop) {
      for (std::array<rte_mbuf*, 32> burst{}; !stop.stop_requested();) {
        rte_pktmbuf_free_bulk(burst.data(),
                              rte_eth_rx_burst(ids[0], 0, burst.data(), burst.size()));
      }
    });
    const auto await_link = [&](bool up) {
      until([&] {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        rte_eth_link link{};
        return rte_eth_link_get_nowait(ids[0], &link) == 0 && (link.link_status != 0) == up;
      });
    };
    const auto stop_client = [&] { return rte_eth_dev_stop(ids[1]); };
    for (int departures = 0; departures < 100; ++departures) {
      if (departures > 0) CHECK_EQ(rte_eth_dev_start(ids[1]), 0);
      await_link(true);
      CHECK_EQ(pmd::run_on_interrupt_thread(stop_client), 0);
      await_link(false);
    }
  }
  CHECK_EQ(pmd::run_on_interrupt_thread([&] { return rte_eth_dev_stop(ids[0]); }), 0);
  for (const char* name : {"net_memif1", "net_memif0"}) rte_eal_hotplug_remove("vdev", name);
}

TEST(what_does_not_go_with_an_applications_port_is_refused) {
  const MbufPool pool = make_pool();
  const MbufPool small = make_pool(63, 1024);
  const Cable cable(2);
  start_port(cable.ids[0], 2, pool.get());
  const std::array<rte_mempool*, 4> pools = {pool.get(), pool.get(), nullptr, small.get()};
  const std::array<uint16_t, 3> queues = {1, 1, 2};
  const auto open = [&](uroce_port_attr attr) {
    attr.size = sizeof attr;
    attr.port_id = cable.ids[0];
    return uroce_open_device(&attr, nullptr) == nullptr ? errno : 0;
  };
  check_error(open({}), EBUSY, "leave it to the application");
  check_error(open({.tx_queues = queues.data()}), EINVAL, "tx_queues without pools");
  check_error(open({.flags = UROCE_PORT_APPLICATION_ANSWERS}), EINVAL, "without pools");
  check_error(open({.flags = UROCE_PORT_PROMISCUOUS, .pools = pools.data()}), EINVAL,
              "promiscuous");
  check_error(open({.engines = 3, .pools = pools.data()}), EINVAL, "engine 2 has no mbuf pool");
  check_error(open({.pools = &pools[3]}), EINVAL, "MTU 1500 needs 1646");
  check_error(open({.pools = pools.data(), .tx_queues = &queues[2]}), EINVAL,
              "no transmit queue 2");
  check_error(open({.engines = 2, .pools = pools.data(), .tx_queues = queues.data()}), EINVAL,
              "cannot share");

  const Node owner({.port_id = cable.ids[1]});
  check_error(uroce_filter_burst(owner.context, 0, nullptr, 0), -EINVAL, "without `pools`");
  const Node guest({.port_id = cable.ids[0], .pools = pools.data()});
  check_error(uroce_filter_burst(guest.context, 1, nullptr, 0), -EINVAL, "no such engine");
}

}  // namespace uroce::test
