#include "test/support/load.h"

#include <algorithm>

#include "roce/wire/headers.h"
#include "roce/wire/inet.h"
#include "test/support/cubic_flow.h"

namespace uroce::test {
namespace {

constexpr uint32_t kSmallSize = 64;
/// What a Middle packet takes of the wire beside its payload.
constexpr size_t kOverhead = sizeof(wire::Ethernet) + sizeof(wire::Ipv4) + sizeof(wire::Udp) +
                             sizeof(wire::Bth) + wire::kIcrcSize + wire::kFramingBytes;

/// One QP's share of the load.
struct Stream {
  Host& requester;
  Host& responder;
  QpPair qps;
  uint64_t messages = 0;
  bool failed = false;
};

/// A QP pair for small SENDs, which complete apart from the load.
struct SmallFlow {
  SmallFlow(Host& from, Host& to)
      : client(from),
        server(to),
        at_client(from.create_cq()),
        at_server(to.create_cq()),
        qps(connected_pair(from, {.send_cq = at_client, .recv_cq = at_client}, to,
                           {.send_cq = at_server, .recv_cq = at_server})) {}

  Host& client;
  Host& server;
  ibv_cq* at_client;
  ibv_cq* at_server;
  QpPair qps;
};

class Testbed {
 public:
  explicit Testbed(const Load& load)
      : world(load.seed), receiver(add_host(load, true)), load_(load) {
    const auto reads = static_cast<uint8_t>(std::min(load.depth, 128U));
    QpConfig config{.mtu = load.mtu, .max_dest_rd_atomic = reads, .max_rd_atomic = reads};
    config.cap.max_send_wr = load.depth;
    config.cap.max_recv_wr = 4 * load.depth;
    for (uint32_t i = 0; i < load.senders; ++i) {
      Host& sender = add_sender();
      Host& requester = load.opcode == IBV_WR_RDMA_READ ? receiver : sender;
      Host& responder = load.opcode == IBV_WR_RDMA_READ ? sender : receiver;
      for (uint32_t qp = 0; qp < load.qps; ++qp) {
        streams.push_back({requester, responder, connected_pair(requester, responder, config)});
      }
    }
    world.fabric().set_faults(load.faults);
    // Each step looks at every host.
    if (load.senders > 100) world.set_poll_interval(2us);
  }

  Host& add_sender() { return *senders.emplace_back(&add_host(load_, false)); }

  void start_load() {
    if (load_.tcp_lead >= 0ns) start_tcp();
    run_for(load_.tcp_lead);
    for (size_t stream = 0; stream < streams.size(); ++stream) {
      for (uint32_t i = 0; i < 4 * load_.depth && load_.opcode == IBV_WR_SEND; ++i) {
        offer_receive(stream);
      }
      for (uint32_t i = 0; i < load_.depth; ++i) send(stream);
      run_for(load_.stagger / std::ssize(streams));
    }
    run_for(-load_.tcp_lead);
    if (load_.tcp_lead < 0ns) start_tcp();
  }

  void run_for(Duration duration) {
    for (const Time end = world.now() + duration; world.now() < end;) step(end);
  }

  /// Keeps the load going until `host` has a completion on `cq`.
  void await(const Host& host, ibv_cq* cq) {
    const Time end = world.now() + World::kTimeout;
    std::optional<ibv_wc> wc;
    while (host.is_paused() || !(wc = host.poll(cq))) {
      CHECK(world.now() < end);
      step(end);
    }
    CHECK_EQ(wc->status, IBV_WC_SUCCESS);
  }

  /// The first copies of the senders' packets, and all of them.
  [[nodiscard]] std::pair<double, double> packets_sent() const {
    double all = 0;
    double resent = 0;
    for (const Host* sender : senders) {
      all += static_cast<double>(sender->counter("tx_packets"));
      resent += static_cast<double>(sender->counter("retransmitted_packets"));
    }
    return {all - resent, all};
  }

  World world;
  Host& receiver;
  std::vector<Host*> senders;
  std::vector<Stream> streams;
  std::optional<CubicFlow> tcp;

 private:
  Host& add_host(const Load& load, bool is_receiver) {
    const uint32_t qps = load.qps * (is_receiver ? load.senders : 1);
    HostConfig config{
        .station = {.megabits_per_second = load.sender_megabits, .latency = load.round_trip / 4},
        .device = {.flags = (is_receiver ? load.receiver_flags : load.sender_flags) |
                            UROCE_DEVICE_SINGLE_THREADED,
                   .window = load.window},
        .buffer_size = load.message_size,
        .cq_entries = static_cast<int>(4 * load.depth * qps)};
    if (is_receiver) {
      config.station.overstates_speed = load.is_bottleneck_inside;
      config.station.queue_bytes = load.queue_bytes;
      config.station.marking_bytes = load.marking_bytes;
      config.station.megabits_per_second = load.receiver_megabits;
    }
    return world.add_host(config);
  }

  void start_tcp() {
    if (load_.tcp_segment == 0) return;
    tcp.emplace(receiver.station, load_.tcp_segment, load_.round_trip, world.now());
  }

  void step(Time limit) {
    world.step(std::min({limit, next_visit_, tcp ? tcp->next_event() : kNever}));
    if (tcp) tcp->run(world.now());
    if (world.now() >= next_visit_) {
      // Looking at every CQ at every step would take longer than the simulation.
      next_visit_ = world.now() + std::max<Duration>(load_.senders * 1us, load_.round_trip / 64);
      for (const Host* sender : senders) take_completions(*sender);
      take_completions(receiver);
    }
    if (load_.pause != Duration{}) pause_if_due(streams.front().responder);
  }

  void pause_if_due(Host& host) {
    if (host.is_paused()) return;
    if (load_.pause_period == Duration{}) {
      if (host.next_work() <= world.now()) return;
    } else {
      if (world.now() < next_pause_) return;
      next_pause_ = world.now() + load_.pause_period;
    }
    host.pause(load_.pause);
  }

  void take_completions(const Host& host) {
    if (host.is_paused()) return;
    while (const auto wc = host.poll()) {
      Stream& stream = streams[wc->wr_id];
      stream.failed = stream.failed || wc->status != IBV_WC_SUCCESS;
      if (stream.failed) continue;
      if (wc->opcode == IBV_WC_RECV) {
        offer_receive(wc->wr_id);
      } else {
        ++stream.messages;
        send(wc->wr_id);
      }
    }
  }

  void send(size_t index) {
    const Stream& stream = streams[index];
    post(stream.qps.a, {index,
                        load_.opcode,
                        {stream.requester.buffer.sge(0, load_.message_size)},
                        stream.responder.buffer.remote(0)});
  }
  void offer_receive(size_t index) {
    post_receive(streams[index].qps.b, index, {receiver.buffer.sge(0, load_.message_size)});
  }

  const Load& load_;
  Time next_visit_ = world.now();
  Time next_pause_{};
};

}  // namespace

LoadResult run(const Load& load) {
  Testbed bed(load);
  bed.start_load();
  bed.run_for(load.warm_up);
  for (Stream& stream : bed.streams) stream.messages = 0;
  const auto [first_before, all_before] = bed.packets_sent();
  const Duration tcp_before = bed.tcp ? bed.tcp->link_time() : 0ns;
  bed.run_for(load.duration);
  const auto [first, all] = bed.packets_sent();

  LoadResult result{.shares_sent = bed.receiver.counter("fair_shares_sent")};
  if (bed.tcp) result.tcp_share = (bed.tcp->link_time() - tcp_before) / (1.0 * load.duration);
  double messages = 0;
  double squares = 0;
  for (const Stream& stream : bed.streams) {
    const auto own = static_cast<double>(stream.messages);
    messages += own;
    squares += own * own;
    result.failed_qps += stream.failed ? 1 : 0;
  }
  if (messages == 0) return result;
  const double mtu = 128 << load.mtu;
  result.gigabits_per_second =
      messages * load.message_size * 8 / static_cast<double>(load.duration.count());
  result.share =
      result.gigabits_per_second * 1000 / load.receiver_megabits * (mtu + kOverhead) / mtu;
  result.packets_per_delivery = (all - all_before) / std::max(first - first_before, 1.0);
  result.fairness = messages * messages / (static_cast<double>(bed.streams.size()) * squares);
  return result;
}

std::vector<Duration> send_latencies(const Load& load, uint32_t count, Bulk bulk) {
  Testbed bed(load);
  const SmallFlow flow(bulk == Bulk::other_host ? bed.add_sender() : *bed.senders.front(),
                       bed.receiver);
  if (bulk != Bulk::none) {
    bed.start_load();
    bed.run_for(load.warm_up);
  }
  std::vector<Duration> latencies;
  for (uint32_t id = 0; id < count; ++id) {
    post_receive(flow.qps.b, id, {flow.server.buffer.sge(0, kSmallSize)});
    const Time start = bed.world.now();
    post(flow.qps.a, {.id = id, .sges = {flow.client.buffer.sge(0, kSmallSize)}});
    bed.await(flow.server, flow.at_server);
    latencies.push_back(bed.world.now() - start);
    bed.await(flow.client, flow.at_client);
  }
  std::ranges::sort(latencies);
  return latencies;
}

double speed_after_pauses(const Load& load) {
  constexpr int kTimed = 100;
  Load steady = load;
  steady.pause = {};
  Testbed bed(steady);
  const SmallFlow flow(*bed.senders.front(), bed.receiver);
  // Each end gets two completions: that of its SEND, and that of its receive.
  const auto exchange = [&](int count, Host* pausing = nullptr) {
    const Time start = bed.world.now();
    for (int i = 0; i < count; ++i) {
      post_receive(flow.qps.a, 0, {flow.client.buffer.sge(0, kSmallSize)});
      post_receive(flow.qps.b, 0, {flow.server.buffer.sge(0, kSmallSize)});
      post(flow.qps.a, {.sges = {flow.client.buffer.sge(0, kSmallSize)}});
      if (pausing != nullptr) pausing->pause(load.pause);
      bed.await(flow.server, flow.at_server);
      post(flow.qps.b, {.sges = {flow.server.buffer.sge(0, kSmallSize)}});
      bed.await(flow.client, flow.at_client);
      bed.await(flow.client, flow.at_client);
      bed.await(flow.server, flow.at_server);
    }
    return static_cast<double>((bed.world.now() - start).count());
  };
  const double before = exchange(kTimed);
  double after = 0;
  for (Host* pausing : {&flow.server, &flow.client}) {
    exchange(20, pausing);
    exchange(10);
    after = std::max(after, exchange(kTimed));
  }
  return before / after;
}

}  // namespace uroce::test
