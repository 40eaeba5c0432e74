// Faults that other stacks shipped, and that take two real devices to show.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

struct Pair {
  explicit Pair(const QpConfig& config = {}, const test::HostConfig& host = {})
      : a(world.add_host(host)), b(world.add_host(host)), qps(test::connected_pair(a, b, config)) {
    a.buffer.write(0, test::pattern(a.buffer.bytes.size()));
  }

  /// Of a's buffer, or to it; the same place in b's is the other end.
  void post(uint64_t id, ibv_wr_opcode opcode, uint32_t offset, uint32_t size) const {
    test::post(qps.a, {id, opcode, {a.buffer.sge(offset, size)}, b.buffer.remote(offset)});
  }
  [[nodiscard]] bool copied(uint32_t size) const {
    return b.buffer.holds(0, Bytes(a.buffer.bytes).first(size));
  }

  test::World world;
  test::Host& a;
  test::Host& b;
  test::QpPair qps;
};

TEST(pitfall_16_sends_with_one_receive_per_20_rnr_naks_all_arrive_once_in_order) {
  Pair pair;
  for (uint32_t id = 0; id < 16; ++id) pair.post(id, IBV_WR_SEND, id * 3000, 3000);
  for (uint32_t id = 0; id < 16; ++id) {
    CHECK(pair.world.run_until([&] { return pair.b.counter("nak_rnr_sent") >= 20 * (id + 1); }));
    test::post_receive(pair.qps.b, id, {pair.b.buffer.sge(id * 3000, 3000)});
  }
  for (uint32_t id = 0; id < 16; ++id) {
    pair.a.expect(id);
    pair.b.expect(id);
  }
  test::post_receive(pair.qps.b, 16);
  pair.b.expect_no_completion();
  CHECK(pair.copied(16 * 3000));
}

TEST(pitfall_a_long_run_with_no_loss_has_no_timer_resends) {
  // The run lasts for many timeouts, and the queue is never empty.
  Pair pair({.timeout = 5});
  constexpr uint32_t kDepth = 8;
  for (uint32_t id = 0; id < 3000; ++id) {
    pair.post(id, id % 3 == 0 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0, 16 * 1024);
    if (id >= kDepth) pair.a.expect(id - kDepth);
  }
  pair.world.run_for(1s);
  CHECK_EQ(pair.a.counter("local_ack_timeout_err"), 0);
  CHECK_EQ(pair.a.counter("retransmitted_packets"), 0);
}

TEST(pitfall_a_port_that_takes_part_of_each_burst_loses_nothing_of_many_qps) {
  constexpr uint32_t kQps = 40;
  constexpr uint32_t kSize = 5000;
  Pair pair;
  pair.world.fabric().set_faults({.back_pressure = 0.9});
  for (uint32_t at = 0; at < kQps * kSize; at += kSize) {
    const auto pieces = [at](const test::Buffer& buffer, uint32_t cut) {
      return std::vector{buffer.sge(at, cut), buffer.sge(at + cut, 1),
                         buffer.sge(at + cut + 1, kSize - cut - 1)};
    };
    const auto [from, to] = test::connected_pair(pair.a, pair.b);
    test::post_receive(to, 1, pieces(pair.b.buffer, 2047));
    test::post(from, {.id = 1, .sges = pieces(pair.a.buffer, 1 + at / 50)});
  }
  for (uint32_t i = 0; i < kQps; ++i) {
    pair.a.expect(1);
    pair.b.expect(1);
  }
  CHECK(pair.copied(kQps * kSize));
  CHECK_EQ(pair.a.counter("retransmitted_packets"), 0);
}

TEST(pitfall_a_write_with_a_bad_key_fails_promptly_and_the_rest_flushes) {
  Pair pair;
  const Time start = pair.world.now();
  pair.post(1, IBV_WR_RDMA_WRITE, 0, 8);
  test::post(pair.qps.a, {2, IBV_WR_RDMA_WRITE, {pair.a.buffer.sge(0, 100'000)}, far()});
  pair.post(3, IBV_WR_RDMA_WRITE, 8, 8);
  pair.a.expect(1);
  pair.a.expect(2, IBV_WC_REM_ACCESS_ERR);
  pair.a.expect(3, IBV_WC_WR_FLUSH_ERR);
  CHECK(pair.world.now() - start < 1ms);
  CHECK_EQ(pair.b.buffer.word(8), 0);
}

TEST(pitfall_deregistering_the_target_of_a_long_read_fails_it_promptly) {
  Pair pair({}, {.station = {.tx_ring = 4}});
  const Time start = pair.world.now();
  pair.post(1, IBV_WR_RDMA_READ, 0, 200'000);
  pair.post(2, IBV_WR_RDMA_READ, 0, 8);
  CHECK(pair.world.run_until([&] { return pair.a.buffer.word(0) == 0; }));
  test::must(uroce_dereg_mr(pair.b.buffer.mr));
  pair.a.expect(1, IBV_WC_REM_ACCESS_ERR);
  pair.a.expect(2, IBV_WC_WR_FLUSH_ERR);
  CHECK(pair.world.now() - start < 1ms);
}

TEST(pitfall_moving_to_err_in_traffic_completes_each_request_once_in_order) {
  constexpr uint64_t kCount = 20;
  test::World world;
  test::Host& a = world.add_host();
  test::Host& b = world.add_host();
  ibv_cq* receives = a.create_cq();
  const auto [ours, theirs] = test::connected_pair(a, {.recv_cq = receives}, b, {});
  const auto post_both = [](ibv_qp* qp, const test::Host& host, uint64_t id) {
    test::post_receive(qp, id, {host.buffer.sge(0, 50'000)});
    test::post(qp, {.id = id, .sges = {host.buffer.sge(100'000, 50'000)}});
  };
  for (uint64_t id = 0; id < kCount; ++id) {
    post_both(ours, a, id);
    post_both(theirs, b, id);
  }
  a.expect(0);
  test::move_to(ours, IBV_QPS_ERR);
  post_both(ours, a, kCount);

  for (ibv_cq* cq : {a.cq, receives}) {
    ibv_wc_status status = IBV_WC_SUCCESS;
    for (uint64_t id = cq == a.cq ? 1 : 0; id <= kCount; ++id) {
      const ibv_wc wc = a.completion(cq);
      if (wc.status != status || id == kCount / 2) status = IBV_WC_WR_FLUSH_ERR;
      CHECK(wc.wr_id == id);
      CHECK(wc.status == status);
    }
    world.run_for(1s);
    a.expect_no_completion(cq);
  }
}

TEST(pitfall_path_mtu_4096_is_refused_on_a_1500_byte_link_with_the_reason) {
  Pair pair({}, {.station = {.mtu = 1500}});
  ibv_port_attr port{};
  test::must(uroce_query_port(pair.a.context, 1, &port));
  CHECK_EQ(port.active_mtu, IBV_MTU_1024);
  const QpConfig config{.mtu = IBV_MTU_4096};
  ibv_qp* qp = test::create_qp(pair.a, config);
  test::must(test::to_init(config).apply(qp));
  CHECK_EQ(test::to_rtr(config, {pair.b.station.address(), 2}).apply(qp), EINVAL);
  const std::string reason = uroce_last_error();
  CHECK(reason.find("4096") != std::string::npos);
  CHECK(reason.find("1500") != std::string::npos);
}

TEST(pitfall_a_path_mtu_mismatch_gives_a_prompt_error_and_has_its_own_counter) {
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const auto& [ours, theirs] :
         {std::pair{IBV_MTU_4096, IBV_MTU_1024}, std::pair{IBV_MTU_1024, IBV_MTU_4096}}) {
      for (const uint32_t size : {2000, 10'000}) {
        const test::Note note("opcode ", opcode, ", MTU code ", ours, ", ", size, " bytes");
        Pair pair;
        const Time start = pair.world.now();
        pair.qps = test::connected_pair(pair.a, {.mtu = ours}, pair.b, {.mtu = theirs});
        test::post_receive(pair.qps.b, 1, {pair.b.buffer.sge(0, size)});
        pair.post(1, opcode, 0, size);
        CHECK(pair.a.completion().status != IBV_WC_SUCCESS);
        CHECK(pair.world.now() - start < 1ms);
        CHECK_EQ(pair.a.counter("path_mtu_mismatch") + pair.b.counter("path_mtu_mismatch"), 1);
      }
    }
  }
}

}  // namespace
}  // namespace uroce::packets
