#include "test/support/load.h"

#include <algorithm>

namespace uroce::test {
namespace {

constexpr uint32_t kMessageSize = 64 * 1024;
constexpr uint32_t kDepth = 32;

struct Stream {
  Host& sender;
  QpPair qps;
  uint64_t messages = 0;
  bool failed = false;
};

class Bed {
 public:
  explicit Bed(const Load& load) : world(load.seed), receiver(add_host(load, true)), load_(load) {
    const QpConfig config{.mtu = load.mtu, .max_dest_rd_atomic = kDepth, .max_rd_atomic = kDepth};
    for (uint32_t i = 0; i < load.senders; ++i) {
      Host& sender = add_host(load, false);
      senders.push_back(&sender);
      for (uint32_t qp = 0; qp < load.qps; ++qp) {
        streams.push_back({sender, connected_pair(sender, receiver, config)});
      }
    }
    world.fabric().set_faults(load.faults);
    // Each step looks at every host.
    if (load.senders > 100) world.set_poll_interval(4us);
  }

  void fill_queues() {
    for (size_t stream = 0; stream < streams.size(); ++stream) {
      for (uint32_t i = 0; i < 4 * kDepth && load_.opcode == IBV_WR_SEND; ++i)
        offer_receive(stream);
      for (uint32_t i = 0; i < kDepth; ++i) send(stream);
    }
  }

  void run_for(Duration duration) {
    // Looking at every CQ at every step would take longer than the simulation.
    const Duration interval = load_.senders * 1us;
    for (const Time end = world.now() + duration; world.now() < end;) {
      world.run_for(interval);
      for (Host* sender : senders) {
        while (const auto wc = sender->poll()) take(*wc);
      }
      while (const auto wc = receiver.poll()) {
        if (wc->status == IBV_WC_SUCCESS) offer_receive(wc->wr_id);
      }
    }
  }

  [[nodiscard]] uint64_t data_packets_sent() const {
    if (load_.opcode == IBV_WR_RDMA_READ) return receiver.counter("tx_packets");
    uint64_t packets = 0;
    for (const Stream& stream : streams) packets += counter(stream.qps.a, "tx_packets");
    return packets;
  }

  World world;
  Host& receiver;
  std::vector<Host*> senders;
  std::vector<Stream> streams;

 private:
  Host& add_host(const Load& load, bool is_receiver) {
    HostConfig config{.station = {.latency = load.round_trip / 4},
                      .device = {.flags = (is_receiver ? load.receiver_flags : load.sender_flags) |
                                          UROCE_DEVICE_SINGLE_THREADED,
                                 .window = load.window},
                      .buffer_size = kMessageSize,
                      .cq_entries = 8192};
    if (is_receiver) {
      config.station.queue_bytes = load.queue_bytes;
      config.station.marking_bytes = load.marking_bytes;
      config.station.megabits_per_second = load.receiver_megabits;
    }
    return world.add_host(config);
  }

  void send(size_t stream) {
    post(streams[stream].qps.a, {stream,
                                 load_.opcode,
                                 {streams[stream].sender.buffer.sge(0, kMessageSize)},
                                 receiver.buffer.remote(0)});
  }
  void offer_receive(size_t stream) {
    post_receive(streams[stream].qps.b, stream, {receiver.buffer.sge(0, kMessageSize)});
  }
  void take(const ibv_wc& wc) {
    Stream& stream = streams[wc.wr_id];
    stream.failed = stream.failed || wc.status != IBV_WC_SUCCESS;
    if (stream.failed) return;
    ++stream.messages;
    send(wc.wr_id);
  }

  const Load& load_;
};

}  // namespace

LoadResult run(const Load& load) {
  Bed bed(load);
  bed.fill_queues();
  bed.run_for(load.warm_up);
  for (Stream& stream : bed.streams) stream.messages = 0;
  const uint64_t packets_before = bed.data_packets_sent();
  bed.run_for(load.duration);

  LoadResult result;
  double messages = 0;
  double squares = 0;
  for (const Stream& stream : bed.streams) {
    const auto own = static_cast<double>(stream.messages);
    messages += own;
    squares += own * own;
    result.failed_qps += stream.failed ? 1 : 0;
  }
  if (messages == 0) return result;
  const double bytes = messages * kMessageSize;
  result.gigabits_per_second = bytes * 8 / static_cast<double>(load.duration.count());
  result.packets_per_delivery =
      static_cast<double>(bed.data_packets_sent() - packets_before) * (128 << load.mtu) / bytes;
  result.fairness = messages * messages / (static_cast<double>(bed.streams.size()) * squares);
  return result;
}

std::vector<Duration> send_latencies(const Load& load, uint32_t count) {
  Bed bed(load);
  const Stream& stream = bed.streams.front();
  std::vector<Duration> latencies;
  for (uint32_t id = 0; id < count; ++id) {
    post_receive(stream.qps.b, id, {bed.receiver.buffer.sge(0, 64)});
    const Time start = bed.world.now();
    post(stream.qps.a, {.id = id, .sges = {stream.sender.buffer.sge(0, 64)}});
    bed.receiver.expect(id);
    latencies.push_back(bed.world.now() - start);
    stream.sender.expect(id);
  }
  std::ranges::sort(latencies);
  return latencies;
}

}  // namespace uroce::test
