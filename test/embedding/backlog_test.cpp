// Completions while the port's transmit queue is full.
#include "test/embedding/rig.h"

namespace uroce::test {
namespace {

/// The receiver streams to the sender, and so can fill its own transmit queue.
struct StreamingReceiver {
  StreamingReceiver() {
    post_receive(messages.b, 0, {});
    post(messages.a, {});
    await(sender.cq, [&] { uroce_poll(receiver.context); });
    await(receiver.cq);
    post_receive(messages.b, 1, {});
    for (int i = 0; i < 100; ++i) {
      post(stream.b, {.opcode = IBV_WR_RDMA_WRITE,
                      .sges = {receiver.buffer.sge(0, 1 << 20)},
                      .remote = sender.buffer.remote(),
                      .flags = 0});
    }
  }

  [[nodiscard]] bool sees_message() const {
    ibv_wc wc{};
    return ibv_poll_cq(receiver.cq, 1, &wc) == 1;
  }

  Cable cable;
  Node sender{{.address = kAddressA, .port_id = cable.ids[0]}};
  Node receiver{{.address = kAddressB, .port_id = cable.ids[1]}};
  QpPair messages = connected_pair(sender, with_long_timeout(), receiver, with_long_timeout());
  QpPair stream = connected_pair(sender, {.type = IBV_QPT_UC}, receiver, {.type = IBV_QPT_UC});
};

TEST(a_message_is_not_seen_while_its_ack_is_in_the_links_backlog) {
  const StreamingReceiver ends;
  // The ring holds 1,023 frames. The receiver's next burst, which starts with the ACK, finds it
  // full.
  const uint64_t sent_before = ends.receiver.counter("tx_packets");
  rte_ring* const ring = ends.cable.arrivals(0);
  const MbufPool pool = make_pool();
  while (rte_ring_full(ring) == 0) rte_ring_enqueue(ring, rte_pktmbuf_alloc(pool.get()));
  post(ends.messages.a, {.id = 2});
  CHECK(!ends.sees_message());
  CHECK(ends.receiver.counter("tx_packets") > sent_before);

  // The port takes one frame at a time, and the stream must not keep the message hidden.
  int taken = 0;
  for (void* mbuf = nullptr; !ends.sees_message(); ++taken) {
    CHECK(taken < 100);
    CHECK_EQ(rte_ring_dequeue(ring, &mbuf), 0);
    rte_pktmbuf_free(static_cast<rte_mbuf*>(mbuf));
  }
  CHECK_EQ(await(ends.sender.cq).wr_id, 2);
}

}  // namespace
}  // namespace uroce::test
