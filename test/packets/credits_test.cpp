// End-to-end credits, as the responder gives them and the requester spends them.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

Packet small_send(int32_t psn) { return send(kOnly, psn, bytes(8)); }

/// One WRITE, whose ACK brings the first credit count.
void learn_credits(Script& s, uint8_t code) {
  s.post_write(0, 8);
  s.take_all();
  s.in(ack(0).credits(code).after(1));
  s.completes(0);
}

TEST(an_ack_advertises_the_free_receives_rounded_down) {
  constexpr std::array kCounts = {0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
  Script s;
  uint8_t code = 0;
  for (int32_t posted = 0; posted < 128; ++posted) {
    if (posted == kCounts.at(code + 1)) ++code;
    s.in(write_only(posted, {}, {}));
    s.out(ack(posted).credits(code));
    s.post_receive(posted);
  }
}

TEST(a_send_spends_a_credit_and_read_and_atomic_responses_carry_the_count) {
  Script s;
  for (const uint64_t id : {1, 2, 3}) s.post_receive(id);
  s.in(small_send(0));
  s.out(ack(0).credits(2).after(1));
  s.in({read(1, s.source.remote(), 8), fetch_add(2, s.landing.remote(64), 1)});
  s.out({response(kOnly, 1, bytes(8)).credits(2), atomic_ack(2, 0).credits(2)});
}

TEST(a_qp_on_an_srq_gives_no_credit_information) {
  Script s;
  s.config.srq = s.host.create_srq();
  s.recreate();
  s.post_receive(1);
  s.in(small_send(0));
  s.out(ack(0).credits(kNoCredits));
}

TEST(there_is_no_limit_before_the_first_count_or_after_code_31) {
  for (const bool told : {false, true}) {
    Script s;
    if (told) learn_credits(s, kNoCredits);
    for (uint64_t id = 1; id <= 50; ++id) s.post_send(id, 8);
    CHECK_EQ(s.take_all().size(), 50);
    CHECK_EQ(test::status_of(s.qp).credits, -1);
  }
}

TEST(sends_stop_at_the_limit_and_go_on_when_an_ack_raises_it) {
  Script s;
  learn_credits(s, 2);
  for (uint64_t id = 1; id <= 5; ++id) s.post_send(id, 8);
  s.out({small_send(1), small_send(2)});
  CHECK_EQ(std::string(test::status_of(s.qp).waiting_for), "credits");
  s.in(ack(1).credits(1).after(2));
  s.in(ack(2).credits(2).after(3));
  s.out({small_send(3), small_send(4)});
}

TEST(a_write_with_immediate_needs_a_credit_and_other_requests_do_not) {
  Script s;
  learn_credits(s, 1);
  s.post_write(1, 8);
  s.post_read(2, 8);
  s.post_fetch_add(3);
  s.post_send(4, 8);
  s.post_write(5, 8);
  s.post({6, IBV_WR_RDMA_WRITE_WITH_IMM});
  CHECK_EQ(s.take_all().size(), 5);
}

TEST(an_ack_that_repeats_the_last_psn_can_bring_credits) {
  Script s;
  learn_credits(s, 1);
  for (const uint64_t id : {1, 2, 3}) s.post_send(id, 8);
  s.out(small_send(1));
  s.in(ack(0).credits(3).after(1));
  s.out({small_send(2), small_send(3)});
}

TEST(code_31_lifts_a_limit) {
  Script s;
  learn_credits(s, 1);
  for (const uint64_t id : {1, 2, 3}) s.post_send(id, 8);
  s.out(small_send(1));
  s.in(ack(1).credits(kNoCredits).after(2));
  s.out({small_send(2), small_send(3)});
}

TEST(with_no_credits_one_probe_goes_out_so_a_lost_update_cannot_stall) {
  Script s;
  learn_credits(s, 0);
  for (const uint64_t id : {1, 2, 3, 4}) s.post_send(id, 8);
  s.out(small_send(1).ask());
  s.in(rnr_nak(1, kRnrCode).after(1));
  s.out_after(kRnrWait, small_send(1));
  s.in(ack(1).credits(0).after(2));
  s.out(small_send(2));
  s.in(ack(2).credits(2).after(3));
  s.out({small_send(3), small_send(4)});
}

TEST(a_resend_needs_no_new_credit) {
  Script s;
  learn_credits(s, 2);
  for (const uint64_t id : {1, 2, 3}) s.post_send(id, 8);
  s.out({small_send(1), small_send(2)});
  s.in(nak(1, kSequence).after(1));
  s.out({small_send(1), small_send(2)});
}

TEST(a_wrong_msn_cannot_stall_the_requester) {
  for (const uint32_t msn : {0, 0x7FFFFF, 0xFFFFF0}) {
    Script s;
    for (int32_t psn = 0; psn < 4; ++psn) {
      s.post_send(psn, 8);
      s.out(small_send(psn));
      s.in(ack(psn).credits(0).after(msn));
      s.completes(psn);
    }
  }
}

}  // namespace
}  // namespace uroce::packets
