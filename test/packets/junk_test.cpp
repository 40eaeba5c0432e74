// Every opcode at every short length, with a good ICRC and nonsense inside.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

constexpr uint32_t kLongest = 64;
constexpr uint64_t kJunkFrames = 256 * (kLongest + 1) * 4;

void for_all_junk(Script& s, uint32_t qp, int32_t psn, auto after_each) {
  for (int opcode = 0; opcode < 256; ++opcode) {
    const test::Note note("opcode ", opcode);
    for (uint32_t length = 0; length <= kLongest; ++length) {
      for (uint8_t pad = 0; pad < 4; ++pad) {
        s.in(Packet{.opcode = static_cast<uint8_t>(opcode & 0x1F),
                    .psn = psn,
                    .transport = opcode & 0xE0,
                    .qp = qp,
                    .raw = chunk(opcode, length),
                    .raw_pad = pad});
        after_each();
      }
    }
  }
  s.no_completion();
  CHECK(s.landing.is_zero());
}

uint64_t drops(const Script& s) {
  uint64_t sum = 0;
  for (const char* name : {"rx_malformed", "rx_unknown_qp", "rx_no_group", "rx_wrong_transport",
                           "rx_wrong_destination", "rx_qkey_violations", "rp_cnp_ignored"}) {
    sum += s.counter(name);
  }
  return sum;
}

TEST(pitfall_all_opcodes_and_lengths_to_an_absent_qp) {
  Script s;
  s.post_receive(1);
  for_all_junk(s, s.qp->qp_num ^ 1, 0, [] {});
  CHECK_EQ(drops(s), kJunkFrames);
}

TEST(pitfall_all_opcodes_and_lengths_to_the_multicast_qp) {
  Script s({.type = IBV_QPT_UD});
  s.envelope.destination = IpAddress::from_v4({239, 1, 2, 3});
  const ibv_gid group = test::gid_of(s.envelope.destination);
  test::must(uroce_attach_mcast(s.qp, &group, 0));
  s.post_receive(1);
  for_all_junk(s, 0xFFFFFF, 0, [] {});
  CHECK_EQ(drops(s), kJunkFrames);
}

TEST(pitfall_all_opcodes_and_lengths_to_a_live_ud_qp) {
  Script s({.type = IBV_QPT_UD});
  s.post_receive(1);
  for_all_junk(s, s.qp->qp_num, 0, [] {});
  CHECK_EQ(drops(s), kJunkFrames);
}

// Some of the junk is a good SEND, so no receive is posted.
TEST(pitfall_all_opcodes_and_lengths_to_a_live_connected_qp) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_XRC_RECV}) {
    const test::Note note("QP type ", type);
    Script s({.type = type});
    for_all_junk(s, s.qp->qp_num, 0, [&s] {
      const std::vector<Packet> answers = s.take_all();
      if (answers.empty()) return;
      CHECK(answers.size() == 1);
      CHECK(answers[0].opcode == ack(0).opcode);
      CHECK(answers[0].syndrome > kNoCredits);
      while (s.host.poll_event()) continue;
      s.reconnect();
    });
    CHECK_EQ(test::state_of(s.qp), IBV_QPS_RTS);
  }
}

}  // namespace
}  // namespace uroce::packets
