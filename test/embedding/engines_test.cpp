// Four engines a device, each in a thread, on a cable that brings every frame to the wrong one.
#include <arpa/inet.h>

#include <future>
#include <set>

#include "test/embedding/rig.h"

namespace uroce::test {
namespace {

constexpr unsigned kEngines = 4;

struct Crossed {
  explicit Crossed(uint32_t flags)
      : a({.address = kAddressA, .port_id = cable.ids[0], .engines = kEngines}, flags),
        b({.address = kAddressB, .port_id = cable.ids[1], .engines = kEngines}, flags) {
    for (unsigned engine = 0; engine < kEngines; ++engine) {
      pollers.push_back(repeat([this, engine] {
        uroce_poll_engine(a.context, engine);
        uroce_poll_engine(b.context, engine);
      }));
    }
  }

  Cable cable{kEngines, 1};
  Node a;
  Node b;
  std::vector<std::jthread> pollers;
};

/// Each round is a WRITE, a READ of it, an atomic on a word that all share, and a SEND.
struct Stream {
  static constexpr uint32_t kRounds = 60;
  static constexpr uint32_t kBulk = 9001;
  static constexpr uint32_t kMessage = 2500;
  static constexpr size_t kRoom = 32768;

  /// Returns what the atomics found.
  [[nodiscard]] std::vector<uint64_t> run(Node& a, const Node& b) const {
    const size_t out = (index + 1) * kRoom;
    const size_t back = out + kRoom / 2;
    const size_t found = out + kRoom - 8;
    std::vector<uint64_t> seen;
    for (uint32_t round = 0; round < kRounds; ++round) {
      const std::vector<uint8_t> data = pattern(kBulk, index * kRounds + round);
      a.buffer.write(out, data);
      post(qps.a, {0, IBV_WR_RDMA_WRITE, {a.buffer.sge(out, kBulk)}, b.buffer.remote(out)});
      post(qps.a, {1, IBV_WR_RDMA_READ, {a.buffer.sge(back, kBulk)}, b.buffer.remote(out)});
      post(qps.a, {.id = 2,
                   .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                   .sges = {a.buffer.sge(found, 8)},
                   .remote = b.buffer.remote(),
                   .compare_add = 1});
      post(qps.a, {3, IBV_WR_SEND, {a.buffer.sge(out, kMessage)}});
      for (uint64_t id = 0; id < 4; ++id) CHECK_EQ(await(qps.a->send_cq).wr_id, id);
      CHECK(a.buffer.holds(back, data));
      seen.push_back(a.buffer.word(found));
    }
    return seen;
  }

  size_t index;
  QpPair qps;
  uint32_t received = 0;
};

// Control verbs stop every engine in turn, and change what they share.
void meddle(const Node& node) {
  must(uroce_add_address(node.context, "198.51.100.1/24"));
  must(uroce_set_neighbour(node.context, "192.0.2.1", nullptr));
  must(uroce_destroy_qp(node.create_qp()));
  must(uroce_remove_address(node.context, "198.51.100.1"));
  CHECK_EQ(node.counter("rx_handover_overflow"), 0);
}

void receive_all(std::vector<Stream>& streams, const Node& b, ibv_srq* srq) {
  constexpr size_t kSlots = 16;
  const auto slot = [](uint64_t id) { return 16 * Stream::kRoom + id * Stream::kMessage; };
  const auto offer = [&](uint64_t id) {
    post_receive(srq, id, {b.buffer.sge(slot(id), Stream::kMessage)});
  };
  for (uint64_t id = 0; id < kSlots; ++id) offer(id);
  for (size_t count = 0; count < streams.size() * Stream::kRounds; ++count) {
    const ibv_wc wc = await(b.cq);
    Stream& stream =
        *std::ranges::find(streams, wc.qp_num, [](const Stream& s) { return s.qps.b->qp_num; });
    const std::vector<uint8_t> sent =
        pattern(Stream::kBulk, stream.index * Stream::kRounds + stream.received++);
    CHECK(b.buffer.holds(slot(wc.wr_id), Bytes(sent).first(Stream::kMessage)));
    offer(wc.wr_id);
    if (count % 64 == 0) meddle(b);
  }
}

void check_all_was_handed_over(Crossed& net) {
  net.pollers.clear();
  until([&] { return uroce_poll(net.a.context) + uroce_poll(net.b.context) == 0; });
  for (const Node* node : {&net.a, &net.b}) {
    CHECK(node->counter("rx_packets") > 0);
    CHECK_EQ(node->counter("rx_handed_over"), node->counter("rx_packets"));
  }
}

void run_streams(uint32_t flags) {
  Crossed net(flags);
  ibv_srq_init_attr shape{.attr = {.max_wr = 16, .max_sge = 1}};
  ibv_srq* srq = must(uroce_create_srq(net.b.pd, &shape));
  std::vector<Stream> streams;
  for (size_t i = 0; i < 2 * kEngines; ++i) {
    const uint8_t gid = i < kEngines ? kIpv4Gid : kIpv6Gid;
    streams.push_back(
        {i, connected_pair(net.a, with_long_timeout({.send_cq = net.a.create_cq(), .gid = gid}),
                           net.b, with_long_timeout({.srq = srq, .gid = gid}))});
    CHECK_EQ(status_of(streams[i].qps.a).engine, i % kEngines);
    CHECK_EQ(status_of(streams[i].qps.b).engine, i % kEngines);
  }
  std::vector<std::future<std::vector<uint64_t>>> senders;
  senders.reserve(streams.size());
  for (const Stream& stream : streams) {
    senders.push_back(
        std::async(std::launch::async, [&net, stream] { return stream.run(net.a, net.b); }));
  }
  receive_all(streams, net.b, srq);

  std::set<uint64_t> found;
  for (auto& sender : senders) std::ranges::copy(sender.get(), std::inserter(found, found.end()));
  check_all_was_handed_over(net);
  CHECK_EQ(found.size(), streams.size() * Stream::kRounds);
  CHECK_EQ(net.b.buffer.word(0), found.size());
}

rdma_cm_id* await_event(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  must(uroce_cm_get_event(channel, &event));
  rdma_cm_id* id = event->id;
  CHECK_EQ(event->event, type);
  must(uroce_cm_ack_event(event));
  return id;
}

void create_qp_on(rdma_cm_id* id, const Node& node, unsigned engine) {
  ibv_qp_init_attr attr{
      .send_cq = node.cq, .recv_cq = node.cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC};
  must(uroce_cm_create_qp(id, node.pd, &attr));
  must(uroce_set_qp_engine(id->qp, engine));
}

}  // namespace

TEST(threads_that_post_and_poll_carry_traffic_that_all_lands_on_the_wrong_queue) { run_streams(0); }

TEST(threads_that_only_poll_carry_traffic_that_all_lands_on_the_wrong_queue) {
  run_streams(UROCE_DEVICE_DEDICATED_POLLING);
}

// The progress thread stands by for as long as the program polls.
TEST(threads_of_the_library_leave_no_engine_unpolled_while_the_program_spins_on_a_cq) {
  Cable cable(kEngines, 1);
  const Node a({.address = kAddressA, .port_id = cable.ids[0], .engines = kEngines},
               UROCE_DEVICE_PROGRESS_THREAD);
  const Node b({.address = kAddressB, .port_id = cable.ids[1], .engines = kEngines});
  const QpPair pair = connected_pair(a, with_long_timeout(), b, with_long_timeout());
  ibv_wc wc{};
  // A pause of the program lets that thread in, so one request would prove little.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  for (int count = 0; count < 10'000; ++count) {
    post(pair.a, {.opcode = IBV_WR_RDMA_WRITE});
    while (ibv_poll_cq(a.cq, 1, &wc) == 0) {
      CHECK(std::chrono::steady_clock::now() < deadline);
      uroce_poll(b.context);
    }
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
  }
}

TEST(threads_make_a_connection_between_the_engines_that_the_program_chose) {
  const Crossed net(UROCE_DEVICE_DEDICATED_POLLING);
  const std::array channels = {must(uroce_cm_create_event_channel(net.a.context)),
                               must(uroce_cm_create_event_channel(net.b.context))};
  const sockaddr_in server{AF_INET, htons(7000), {inet_addr("192.0.2.2")}};
  rdma_cm_id* active = nullptr;
  rdma_cm_id* listener = nullptr;
  must(uroce_cm_create_id(channels[0], &active, nullptr, RDMA_PS_TCP));
  must(uroce_cm_create_id(channels[1], &listener, nullptr, RDMA_PS_TCP));
  must(uroce_cm_bind_addr(listener, reinterpret_cast<const sockaddr*>(&server)));
  must(uroce_cm_listen(listener, 1));
  must(uroce_cm_resolve_addr(active, nullptr, reinterpret_cast<const sockaddr*>(&server), 20'000));
  await_event(channels[0], RDMA_CM_EVENT_ADDR_RESOLVED);
  must(uroce_cm_resolve_route(active, 20'000));
  await_event(channels[0], RDMA_CM_EVENT_ROUTE_RESOLVED);
  create_qp_on(active, net.a, 3);
  must(uroce_cm_connect(active, nullptr));
  rdma_cm_id* passive = await_event(channels[1], RDMA_CM_EVENT_CONNECT_REQUEST);
  create_qp_on(passive, net.b, 2);
  post_receive(passive->qp, 7);
  must(uroce_cm_accept(passive, nullptr));
  await_event(channels[0], RDMA_CM_EVENT_ESTABLISHED);
  post(active->qp, {});
  await_event(channels[1], RDMA_CM_EVENT_ESTABLISHED);

  CHECK_EQ(await(net.b.cq).wr_id, 7);
  await(net.a.cq);
  CHECK_EQ(status_of(active->qp).engine, 3);
  CHECK_EQ(status_of(passive->qp).engine, 2);
  check_error(uroce_set_qp_engine(active->qp, 0), EBUSY, "RESET or INIT");
  for (rdma_cm_id* id : {active, passive}) must(uroce_cm_destroy_qp(id));
  for (rdma_cm_id* id : {active, passive, listener}) must(uroce_cm_destroy_id(id));
  for (rdma_event_channel* channel : channels) must(uroce_cm_destroy_event_channel(channel));
}

TEST(threads_give_a_groups_datagram_to_each_member_once_and_wake_a_sleeper) {
  Crossed net(UROCE_DEVICE_DEDICATED_POLLING);
  const IpAddress group = IpAddress::from_v4({239, 1, 2, 3});
  const ibv_gid gid = gid_of(group);
  ibv_comp_channel* channel = must(uroce_create_comp_channel(net.b.context));
  ibv_cq* cq = must(uroce_create_cq(net.b.context, 64, nullptr, channel, 0));
  const QpConfig config{.type = IBV_QPT_UD};
  std::multiset<uint32_t> members;
  for (size_t i = 0; i < 2 * kEngines; ++i) {
    ibv_qp* qp = net.b.create_qp({.type = IBV_QPT_UD, .recv_cq = cq});
    connect(qp, config);
    must(uroce_attach_mcast(qp, &gid, 0));
    for (size_t slot = 2 * i; slot < 2 * i + 2; ++slot)
      post_receive(qp, 0, {net.b.buffer.sge(slot * 256, 256)});
    members.insert(qp->qp_num);
  }
  ibv_qp* sender = net.a.create_qp(config);
  connect(sender, config);
  ibv_ah_attr path = path_to(group);
  must(ibv_req_notify_cq(cq, 0));
  post(sender, {.ah = must(uroce_create_ah(net.a.pd, &path)), .qp_num = 0xFFFFFF});

  void* unused = nullptr;
  must(uroce_get_cq_event(channel, &cq, &unused));
  uroce_ack_cq_events(cq, 1);
  std::multiset<uint32_t> served;
  while (served.size() < members.size()) served.insert(await(cq).qp_num);
  CHECK(served == members);
  net.pollers.clear();
  until([&] { return uroce_poll(net.b.context) == 0; });
  ibv_wc extra{};
  CHECK_EQ(ibv_poll_cq(cq, 1, &extra), 0);
  CHECK_EQ(net.b.counter("rx_packets"), 1);
}

TEST(threads_carry_on_across_a_stop_and_a_reset) {
  const Crossed net(0);
  for (unsigned engine = 0; engine < kEngines; ++engine) {
    const QpPair pair = connected_pair(net.a, {.timeout = 15}, net.b, {});
    must(engine % 2 == 0 ? uroce_stop_port(net.a.context) : uroce_reset_port(net.a.context));
    post(pair.a, {.opcode = IBV_WR_RDMA_WRITE});
    must(uroce_start_port(net.a.context));
    await(net.a.cq);
  }
  CHECK_EQ(net.a.counter("link_downed"), kEngines);
}

TEST(engines_that_cannot_be_are_refused) {
  const Cable cable(2);
  const auto open = [&](uint64_t engines, const unsigned* lcores) {
    const uroce_port_attr attr{
        .size = sizeof attr, .port_id = cable.ids[0], .engines = engines, .lcores = lcores};
    return uroce_open_device(&attr, nullptr) == nullptr ? errno : 0;
  };
  check_error(open(3, nullptr), EINVAL, "has queues for 2 engines, not 3");
  check_error(open(65538, nullptr), EINVAL, "32 at most");
  for (const unsigned absent : {9U, ~0U}) {
    check_error(open(2, std::array{0U, absent}.data()), EINVAL, "engine 1 is for lcore");
  }
  const Node node({.port_id = cable.ids[0], .engines = 2});
  CHECK_EQ(uroce_engine_count(node.context), 2);
  check_error(uroce_poll_engine(node.context, 2), -EINVAL, "no such engine");
  check_error(uroce_set_qp_engine(node.create_qp(), 2), EINVAL, "no engine 2");
}

}  // namespace uroce::test
