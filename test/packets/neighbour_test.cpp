// Datagrams to a neighbour that ARP or neighbour discovery has not found yet.
#include "roce/transport/neighbour_queue.h"
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

using roce::NeighbourQueue;
using State = wire::NextHop::State;

/// One sender and two receivers, of which `slow` is still being looked for.
struct DatagramHosts {
  DatagramHosts() { sender.station.set_neighbour(slow.station.address(), State::pending); }

  static ibv_qp* make_qp(test::Host& host) {
    const QpConfig config{.type = IBV_QPT_UD, .cap = {1024, 1024, 1, 1}};
    ibv_qp* qp = test::create_qp(host, config);
    test::connect(qp, config);
    return qp;
  }

  void send(test::Host& to, uint64_t id) {
    ibv_qp* qp = &to == &slow ? slow_qp : live_qp;
    test::post_receive(qp, id, {to.buffer.sge(id * 64, 64)});
    sender.buffer.write(id * 8, chunk(id, 8));
    test::post(from, {.id = id,
                      .sges = {sender.buffer.sge(id * 8, 8)},
                      .ah = sender.create_ah(to.station.address()),
                      .qp_num = qp->qp_num});
  }

  test::World world;
  test::Host& sender = world.add_host();
  test::Host& slow = world.add_host();
  test::Host& live = world.add_host();
  ibv_qp* from = make_qp(sender);
  ibv_qp* slow_qp = make_qp(slow);
  ibv_qp* live_qp = make_qp(live);
};

TEST(a_silent_neighbour_holds_up_no_datagram_to_a_live_one) {
  DatagramHosts h;
  const Time start = h.world.now();
  h.send(h.slow, 0);
  h.send(h.live, 1);
  h.live.expect(1);
  CHECK(h.world.now() - start < 20us);
  h.sender.expect(0);
  h.sender.expect(1);
  CHECK(h.world.now() - start < NeighbourQueue::kAnswerTime + 20us);

  const Time later = h.world.now();
  h.send(h.slow, 2);
  h.send(h.live, 3);
  h.sender.expect(2);
  h.sender.expect(3);
  CHECK(h.world.now() - later < 20us);

  h.sender.station.set_neighbour(h.slow.station.address(), State::unreachable);
  h.slow.expect_no_completion();
  CHECK_EQ(h.sender.counter("tx_unreachable"), 2);
}

TEST(a_neighbour_that_answers_in_time_gets_every_datagram_before_its_completion) {
  DatagramHosts h;
  constexpr uint64_t kCount = 2 * NeighbourQueue::kMaxPerNeighbour;
  for (uint64_t id = 0; id < kCount; ++id) h.send(h.slow, id);
  h.sender.expect_no_completion();
  h.sender.station.set_neighbour(h.slow.station.address(), State::resolved);
  for (uint64_t id = 0; id < kCount; ++id) {
    h.sender.expect(id);
    CHECK(h.sender.counter("tx_ud_send_only_packets") > id);
    h.slow.expect(id);
    CHECK(h.slow.buffer.holds(id * 64 + 40, chunk(id, 8)));
  }
  CHECK_EQ(test::counter(h.from, "tx_packets"), kCount);
}

TEST(a_late_neighbour_gets_the_queued_datagrams_of_a_destroyed_qp_and_the_rest_are_counted) {
  DatagramHosts h;
  constexpr uint64_t kKept = NeighbourQueue::kMaxPerNeighbour;
  for (uint64_t id = 0; id < kKept + 5; ++id) h.send(h.slow, id);
  for (uint64_t id = 0; id < kKept + 5; ++id) h.sender.expect(id);
  CHECK_EQ(h.sender.counter("tx_unreachable"), 5);
  h.sender.buffer.write(0, Data(8));
  CHECK_EQ(uroce_destroy_qp(h.from), 0);
  h.sender.station.set_neighbour(h.slow.station.address(), State::resolved);
  for (uint64_t id = 0; id < kKept; ++id) h.slow.expect(id);
  CHECK(h.slow.buffer.holds(40, chunk(0, 8)));
  h.slow.expect_no_completion();
}

}  // namespace
}  // namespace uroce::packets
