// Once a QP has taken a request, header prediction spares the next one most checks. A request that
// those checks would have stopped must still be stopped.
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

void take_first_request(Script& s) {
  s.in(small_write(s, 0));
  s.out(ack(0));
}

TEST(a_later_request_still_needs_the_right_source) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    Script s({.gid = gid});
    take_first_request(s);
    s.envelope.source.bytes.back() ^= 0x40;
    s.in(small_write(s, 1));
    CHECK_EQ(s.counter("rx_wrong_source"), 1);
  }
}

TEST(a_later_request_still_needs_the_right_pkey) {
  Script s;
  take_first_request(s);
  s.in(small_write(s, 1).with(&Packet::pkey, 0x8001));
  CHECK_EQ(s.counter("rx_pkey_violations"), 1);
}

TEST(a_change_to_the_pkey_table_applies_to_a_busy_qp_in_both_directions) {
  Script s;
  take_first_request(s);
  test::must(uroce_set_pkey(s.host.context, 0, 0x8001));
  s.in(small_write(s, 1));
  CHECK_EQ(s.counter("rx_pkey_violations"), 1);
  s.in(small_write(s, 1).with(&Packet::pkey, 0x8001));
  s.out(ack(1).with(&Packet::pkey, 0x8001));
}

TEST(every_later_ecn_mark_is_counted) {
  Script s;
  take_first_request(s);
  s.envelope.traffic_class = wire::kEcnCongested;
  s.in({small_write(s, 1), small_write(s, 2)});
  s.out(ack(2));
  CHECK_EQ(s.counter("np_ecn_marked_roce_packets"), 2);
}

TEST(a_qp_that_has_left_rts_takes_no_later_request) {
  for (const ibv_qp_state state : {IBV_QPS_ERR, IBV_QPS_RESET}) {
    Script s;
    take_first_request(s);
    test::move_to(s.qp, state);
    s.in(small_write(s, 1));
    CHECK_EQ(s.counter("rx_wrong_state"), 1);
  }
}

TEST(a_good_request_does_not_run_behind_a_refused_one_of_the_same_burst) {
  Script s;
  s.in(write_only(0, {}, {}));
  s.out(ack(0));
  s.in({write_only(1, bytes(8), far()), small_write(s, 1)});
  CHECK_EQ(s.take_all().size(), 1);
  CHECK_EQ(s.counter("rx_wrong_state"), 1);
  s.dies(IBV_EVENT_QP_ACCESS_ERR);
}

}  // namespace
}  // namespace uroce::packets
