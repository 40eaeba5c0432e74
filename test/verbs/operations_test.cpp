// Each operation on each transport that has it.
#include <sys/wait.h>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr uint32_t kImmediate = 0x01020304;
constexpr std::array kLengths = {0U, 1U, 1024U, 1025U, 40'000U};

/// Three uneven pieces, with gaps between them.
std::vector<ibv_sge> scattered(const Buffer& buffer, uint32_t length) {
  const uint32_t third = length / 3;
  return {buffer.sge(100'000, third), buffer.sge(7, third), buffer.sge(50'001, length - 2 * third)};
}

std::vector<uint8_t> gathered(const Buffer& buffer, const std::vector<ibv_sge>& sges) {
  std::vector<uint8_t> bytes;
  for (const ibv_sge& sge : sges) {
    const uint8_t* start = &buffer.bytes[sge.addr - buffer.address()];
    bytes.insert(bytes.end(), start, start + sge.length);
  }
  return bytes;
}

void check_send(ibv_qp_type type, ibv_wr_opcode opcode, uint32_t length) {
  const Note note("type ", type, ", opcode ", opcode, ", length ", length);
  Connection c({.type = type});
  c.a.buffer.write(0, pattern(c.a.buffer.bytes.size()));
  const std::vector<ibv_sge> from = scattered(c.a.buffer, length);
  c.receive(1, {c.b.buffer.sge(60'000, c.grh), c.b.buffer.sge(0, 50'000)});
  c.send({.id = 2, .opcode = opcode, .sges = from, .immediate = kImmediate});

  const ibv_wc received = c.b.expect(1);
  const bool has_immediate = opcode == IBV_WR_SEND_WITH_IMM;
  CHECK_EQ(received.opcode, IBV_WC_RECV);
  CHECK_EQ(received.byte_len, c.grh + length);
  CHECK_EQ(received.qp_num, c.to->qp_num);
  CHECK_EQ(received.wc_flags,
           (has_immediate ? IBV_WC_WITH_IMM : 0) | (c.grh != 0 ? IBV_WC_GRH : 0));
  if (has_immediate) CHECK_EQ(received.imm_data, kImmediate);
  CHECK(c.b.buffer.holds(0, gathered(c.a.buffer, from)));
  CHECK_EQ(c.b.buffer.bytes[length], 0);
  const ibv_wc sent = c.a.expect(2);
  CHECK(sent.opcode == IBV_WC_SEND);
  CHECK(sent.qp_num == c.from->qp_num);
}

TEST(send_on_every_transport) {
  for (const ibv_qp_type type : kSendingTypes) {
    for (const uint32_t length : kLengths) {
      for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM}) {
        check_send(type, opcode, type == IBV_QPT_UD ? std::min(length, 4096U) : length);
      }
    }
  }
}

TEST(write_takes_a_receive_only_with_an_immediate) {
  for (const ibv_qp_type type : kConnectedTypes) {
    for (const uint32_t length : kLengths) {
      const Note note("type ", type, ", length ", length);
      Connection c({.type = type});
      c.a.buffer.write(0, pattern(c.a.buffer.bytes.size()));
      const std::vector<ibv_sge> from = scattered(c.a.buffer, length);
      c.receive(1);
      c.send({2, IBV_WR_RDMA_WRITE, from, c.b.buffer.remote(3)});
      c.send({3, IBV_WR_RDMA_WRITE_WITH_IMM, from, c.b.buffer.remote(60'000), IBV_SEND_SIGNALED,
              kImmediate});

      const ibv_wc wc = c.b.expect(1);
      CHECK_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
      CHECK(wc.byte_len == length);
      CHECK(wc.imm_data == kImmediate);
      CHECK(wc.wc_flags == IBV_WC_WITH_IMM);
      CHECK(c.b.buffer.holds(3, gathered(c.a.buffer, from)));
      CHECK(c.b.buffer.holds(60'000, gathered(c.a.buffer, from)));
      CHECK_EQ(c.a.expect(2).opcode, IBV_WC_RDMA_WRITE);
      CHECK_EQ(c.a.expect(3).opcode, IBV_WC_RDMA_WRITE);
    }
  }
}

TEST(read_scatters) {
  for (const ibv_qp_type type : kReliableTypes) {
    for (const uint32_t length : kLengths) {
      const Note note("type ", type, ", length ", length);
      Connection c({.type = type});
      c.b.buffer.write(5, pattern(length));
      const std::vector<ibv_sge> to = scattered(c.a.buffer, length);
      c.send({1, IBV_WR_RDMA_READ, to, c.b.buffer.remote(5)});
      const ibv_wc wc = c.a.expect(1);
      CHECK(wc.opcode == IBV_WC_RDMA_READ);
      CHECK(wc.byte_len == length);
      CHECK(gathered(c.a.buffer, to) == pattern(length));
    }
  }
}

TEST(atomics_return_the_old_value) {
  struct Step {
    ibv_wr_opcode opcode;
    uint64_t compare_add;
    uint64_t after;
  };
  for (const ibv_qp_type type : kReliableTypes) {
    Connection c({.type = type});
    c.b.buffer.set_word(8, 5);
    for (const Step& step : {Step{IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 7},
                             {IBV_WR_ATOMIC_CMP_AND_SWP, 6, 7},
                             {IBV_WR_ATOMIC_CMP_AND_SWP, 7, 99},
                             {IBV_WR_ATOMIC_FETCH_AND_ADD, UINT64_MAX, 98}}) {
      const uint64_t before = c.b.buffer.word(8);
      c.send({.opcode = step.opcode,
              .sges = {c.a.buffer.sge(3, 8)},
              .remote = c.b.buffer.remote(8),
              .compare_add = step.compare_add,
              .swap = 99});
      const ibv_wc wc = c.a.expect(0);
      CHECK_EQ(wc.opcode,
               step.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD);
      CHECK_EQ(wc.byte_len, 8);
      CHECK_EQ(c.a.buffer.word(3), before);
      CHECK_EQ(c.b.buffer.word(8), step.after);
    }
  }
}

TEST(an_atomic_must_be_eight_aligned_bytes) {
  Connection c;
  Request add{1, IBV_WR_ATOMIC_FETCH_AND_ADD, {c.a.buffer.sge(0, 4)}, c.b.buffer.remote(4)};
  add.compare_add = 1;
  refused(try_post(c.from, add), EINVAL, "length of 8");
  add.sges[0].length = 8;
  c.send(add);
  expect_error(c.a, 1, IBV_WC_REM_INV_REQ_ERR, Cause::nak_invalid_request);
  CHECK(c.b.expect_event(IBV_EVENT_QP_ACCESS_ERR).element.qp == c.to);
  CHECK(c.b.buffer.is_zero());
}

/// Adds 1 to the word again and again, through a device of its own, until both sides have had
/// `rounds` turns. Returns how often it did.
uint64_t add_through_a_device(uint64_t* word, std::atomic<int>& finished, uint64_t rounds) {
  constexpr uint64_t kMostRounds = 2'000'000;
  const Loopback device;
  const QpPair pair = device.connected_pair();
  const Request add{.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                    .sges = {{0, 8, must(ibv_alloc_null_mr(device.pd))->lkey}},
                    .remote = remote_of(device.reg(word, sizeof *word)),
                    .compare_add = 1};
  uint64_t done = 0;
  while (finished < 2 && done < kMostRounds) {
    for (int i = 0; i < 16; ++i) post(pair.a, add);
    for (int i = 0; i < 16; ++i) device.success();
    done += 16;
    if (done == rounds) ++finished;
  }
  return done;
}

TEST(atomics_hold_against_another_process_with_another_device) {
  constexpr uint64_t kRounds = 80'000;
  struct Shared {
    uint64_t word;
    std::atomic<int> finished;
    uint64_t by_child;
  };
  const Pages page(Pages::kSize, true);
  Shared& shared = *new (page.data()) Shared{};
  const pid_t child = fork();
  if (child == 0) {
    [&]() noexcept {
      shared.by_child = add_through_a_device(&shared.word, shared.finished, kRounds);
    }();
    _exit(0);
  }
  const uint64_t by_parent = add_through_a_device(&shared.word, shared.finished, kRounds);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK_EQ(shared.word, by_parent + shared.by_child);
}

TEST(qps_of_one_device_talk_over_every_gid) {
  World world;
  Host& host = world.add_host();
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC}) {
    for (const uint8_t gid : {kLinkLocalGid, kIpv4Gid, kIpv6Gid}) {
      const QpPair pair = connected_pair(host, host, {.type = type, .gid = gid});
      host.buffer.write(0, pattern(3000, gid));
      post_receive(pair.b, 1, {host.buffer.sge(4096, 3000)});
      post(pair.a, {.sges = {host.buffer.sge(0, 3000)}, .flags = 0});
      host.expect(1);
      CHECK(host.buffer.holds(4096, pattern(3000, gid)));
    }
  }
}

TEST(a_message_longer_than_its_receive_fails_both_ends) {
  Connection c;
  c.a.buffer.write(0, pattern(101));
  c.receive(1, {c.b.buffer.sge(0, 100)});
  c.send({.id = 2, .sges = {c.a.buffer.sge(0, 101)}});
  expect_error(c.b, 1, IBV_WC_LOC_LEN_ERR, Cause::receive_too_small);
  c.a.expect(2, IBV_WC_REM_INV_REQ_ERR);
  CHECK_EQ(c.b.buffer.bytes[100], 0);
}

TEST(a_message_over_2_gib_is_a_length_error) {
  Connection c;
  const uint32_t null_key = must(ibv_alloc_null_mr(c.a.pd))->lkey;
  c.send({.id = 1, .sges = {{0, 1U << 31, null_key}, {0, 1, null_key}}});
  expect_error(c.a, 1, IBV_WC_LOC_LEN_ERR, Cause::message_too_long);
  CHECK_EQ(c.a.counter("tx_packets"), 0);
}

TEST(a_read_needs_a_depth_at_both_ends) {
  Connection no_initiator({.max_rd_atomic = 0});
  no_initiator.send({1, IBV_WR_RDMA_READ});
  expect_error(no_initiator.a, 1, IBV_WC_LOC_QP_OP_ERR, Cause::no_read_depth);

  Connection no_responder({.max_dest_rd_atomic = 0});
  no_responder.send({1, IBV_WR_RDMA_READ});
  no_responder.a.expect(1, IBV_WC_REM_INV_REQ_ERR);
}

}  // namespace
}  // namespace uroce::test
