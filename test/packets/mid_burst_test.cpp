// A bad packet behind good ones of its burst meets the straight path, which has its own checks.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

/// Behind a SEND that has PSN 0, the last packet of `rest` is refused.
void refuses_in_burst(Script& s, std::vector<Packet> rest, Nak code, Where where = {}) {
  const test::Note note(rest.back());
  rest.insert(rest.begin(), send(kOnly, 0));
  s.in(rest, where);
  s.out(nak(rest.back().psn, code), where);
  CHECK_EQ(test::state_of(s.qp), IBV_QPS_ERR);
}

TEST(mid_burst_a_write_needs_the_key_pd_range_and_right_of_its_own_region) {
  // With a good WRITE before it, the straight path has a region at hand.
  for (const int32_t psn : {1, 2}) {
    for (size_t row = 0; row < 6; ++row) {
      const test::Note note("row ", row);
      Script s;
      const test::Buffer& small = s.host.add_buffer(60);
      const test::Buffer& local =
          s.host.add_buffer(64, test::kFullAccess & ~IBV_ACCESS_REMOTE_WRITE);
      const test::Buffer& foreign =
          s.host.add_buffer(64, test::kFullAccess, test::must(uroce_alloc_pd(s.host.context)));
      const auto [address, key] = small.remote(8);
      const std::array targets{Remote{address, key ^ 1}, Remote{address, s.landing.mr->rkey},
                               Remote{address - 9, key}, small.remote(53),
                               local.remote(),           foreign.remote()};
      std::vector<Packet> rest{write_only(psn, bytes(8), targets.at(row))};
      if (psn == 2) rest.insert(rest.begin(), write_only(1, Data(8), small.remote()));
      s.post_receive(1);
      refuses_in_burst(s, rest, kRemoteAccess);
      CHECK(small.is_zero());
      CHECK(local.is_zero());
      CHECK(foreign.is_zero());
    }
  }
}

TEST(mid_burst_a_write_needs_the_right_of_its_qp) {
  Script s({.access = IBV_ACCESS_REMOTE_READ});
  s.post_receive(1);
  refuses_in_burst(s, {write_only(1, bytes(8), s.landing.remote())}, kInvalidRequest);
  CHECK(s.landing.is_zero());
}

TEST(mid_burst_a_window_that_was_invalidated_stays_shut) {
  Script s;
  ibv_mw* window = test::must(ibv_alloc_mw(s.host.pd, IBV_MW_TYPE_2));
  const uint32_t key = ibv_inc_rkey(window->rkey);
  s.post({.id = 1,
          .opcode = IBV_WR_BIND_MW,
          .key = key,
          .mw = window,
          .bind = {s.landing.mr, s.landing.address(), 64, IBV_ACCESS_REMOTE_WRITE}});
  s.post({.id = 2, .opcode = IBV_WR_LOCAL_INV, .key = key});
  s.completes(1);
  s.completes(2);
  s.post_receive(3);
  refuses_in_burst(s, {write_only(1, bytes(8), {s.landing.address(), key})}, kRemoteAccess);
  CHECK(s.landing.is_zero());
}

TEST(mid_burst_each_packet_must_have_its_size_and_its_place) {
  for (size_t row = 0; row < 9; ++row) {
    Script s;
    s.post_receive(1, 0);
    s.post_receive(2);
    const Remote at = s.landing.remote();
    const Packet first = write(kFirst, 1, Data(kMtu), at, kMtu + 8);
    const std::array<std::vector<Packet>, 9> rows{{
        {write(kOnly, 1, bytes(8), at, 7)},
        {write(kOnly, 1, bytes(8), at, 9)},
        {write(kFirst, 1, chunk(0), at, kMtu)},
        {write_only(1, bytes(kMtu + 4), at)},
        {send(kFirst, 1, bytes(kMtu - 4))},
        {send(kLast, 1, bytes(8))},
        {first, write(kLast, 2, bytes(7))},
        {first, send(kLast, 2, bytes(8))},
        {first, write_only(2, bytes(8), at)},
    }};
    refuses_in_burst(s, rows.at(row), kInvalidRequest);
    CHECK(s.landing.is_zero());
  }
}

TEST(mid_burst_a_send_must_fit_its_receive) {
  Script s;
  s.post_receive(1, 0);
  s.post_receive(2, 7);
  refuses_in_burst(s, {send(kOnly, 1, bytes(8))}, kInvalidRequest);
  s.completes(1);
  s.completes(2, IBV_WC_LOC_LEN_ERR);
  CHECK(s.landing.is_zero());
}

TEST(mid_burst_a_receive_needs_local_write) {
  Script s;
  const test::Buffer& read_only = s.host.add_buffer(64, 0);
  s.post_receive(1, 0);
  test::post_receive(s.qp, 2, {read_only.sge(0, 64)});
  refuses_in_burst(s, {send(kOnly, 1, bytes(8))}, kRemoteOperation);
  CHECK(read_only.is_zero());
}

TEST(mid_burst_nothing_runs_behind_a_refused_request) {
  Script s;
  s.in({write_only(0, bytes(8), far()), write_only(0, bytes(8), s.landing.remote())});
  s.out(nak(0, kRemoteAccess));
  CHECK(s.landing.is_zero());
}

TEST(mid_burst_sends_and_writes_count_as_messages) {
  Script s;
  s.post_receive(1);
  s.post_receive(2);
  s.in({send(kOnly, 0), send(kOnly, 1, bytes(8)), write_only(2, bytes(8), s.landing.remote())});
  s.out(ack(2).after(3));
}

TEST(mid_burst_a_frame_that_is_too_short_for_its_lengths_is_malformed) {
  for (const bool lacks_reth : {false, true}) {
    Script s;
    const Packet packet = write_only(1, bytes(8), s.landing.remote());
    Frame frame = s.frame_of(lacks_reth ? packet.with(&Packet::raw, Data(12)) : packet);
    // The bytes that are cut off stay in the buffer, as they might in an mbuf.
    if (!lacks_reth) frame.resize(frame.size() - 4);
    s.host.station.inject(s.frame_of(write_only(0, {}, {})));
    s.in_frame(std::move(frame));
    s.out(ack(0));
    CHECK_EQ(s.counter("rx_malformed"), 1);
  }
}

TEST(mid_burst_each_send_has_the_priority_of_its_own_stripped_tag) {
  Script s({}, {.station = {.vlan_id = 100, .strips_vlan = true}});
  for (const int32_t psn : {0, 1, 2}) {
    s.post_receive(psn);
    s.envelope.vlan = psn == 2 ? 5 << 13 | 100 : 100;
    s.host.station.inject(s.frame_of(send(kOnly, psn, bytes(8))));
  }
  s.out(ack(2));
  for (const int32_t psn : {0, 1, 2}) CHECK_EQ(s.completes(psn).sl, psn == 2 ? 5 : 0);
}

TEST(mid_burst_a_read_response_must_have_its_size) {
  // The second has the right size for a Middle, but stands where the short Last should.
  for (const auto& [length, size] : {std::pair{3 * kMtu, kMtu - 4}, {kMtu + 8, kMtu}}) {
    Script s;
    s.post_read(1, length);
    s.out(read(0, far(), length));
    s.in({response(kFirst, 0, Data(kMtu)), response(kMiddle, 1, bytes(size))});
    s.completes(1, IBV_WC_BAD_RESP_ERR);
    CHECK(s.landing.is_zero());
  }
}

TEST(mid_burst_a_read_response_behind_a_gap_does_not_fill_it) {
  Script s;
  s.post_read(1, 4 * kMtu);
  s.out(read(0, far(), 4 * kMtu));
  s.in({response(kFirst, 0, Data(kMtu)), response(kMiddle, 2, chunk(2))});
  s.out(read(1, far(kMtu), 3 * kMtu));
  CHECK(s.landing.is_zero());
}

TEST(mid_burst_a_read_response_needs_local_write) {
  Script s;
  const test::Buffer& read_only = s.host.add_buffer(2 * kMtu, 0);
  s.post_write(1, 8);
  s.post({2, IBV_WR_RDMA_READ, {read_only.sge(0, 2 * kMtu)}, far()});
  s.out({far_write(0), read(1, far(), 2 * kMtu)});
  s.in({ack(0), response(kMiddle, 1, chunk(0))});
  s.completes(1);
  s.completes(2, IBV_WC_LOC_PROT_ERR);
  CHECK(read_only.is_zero());
}

}  // namespace
}  // namespace uroce::packets
