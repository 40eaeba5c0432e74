// Completion queues and their channels.
#include "test/support/descriptors.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

/// A connection whose sends complete on `sends` and whose receives complete on `receives`.
struct Watched : TwoHosts {
  explicit Watched(uint32_t entries = 16, uint32_t flags = 0) {
    make_nonblocking(channel->fd);
    ibv_cq_init_attr_ex attr{.cqe = entries,
                             .cq_context = this,
                             .wc_flags = IBV_WC_STANDARD_FLAGS,
                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                             .flags = flags};
    sends = ibv_cq_ex_to_cq(must(ibv_create_cq_ex(a.context, &attr)));
    pair = connected_pair(a, {.send_cq = sends}, b, {.recv_cq = receives});
  }

  void write(uint64_t first_id, uint64_t count) {
    for (uint64_t i = 0; i < count; ++i) post(pair.a, {first_id + i, IBV_WR_RDMA_WRITE});
    world.run_for(100us);
  }

  /// Whether a message raises an event on the channel.
  bool fires(unsigned flags) {
    post_receive(pair.b, 0);
    post(pair.a, {.flags = flags});
    world.run_for(100us);
    return take_event();
  }

  bool take_event() {
    const bool readable = is_readable(channel->fd);
    ibv_cq* cq = nullptr;
    void* cq_context = nullptr;
    CHECK_EQ(uroce_get_cq_event(channel, &cq, &cq_context), readable ? 0 : -1);
    if (readable) {
      CHECK(cq == receives);
      CHECK(cq_context == this);
    } else {
      CHECK_EQ(errno, EAGAIN);
    }
    if (readable) uroce_ack_cq_events(cq, 1);
    return readable;
  }

  ibv_comp_channel* channel = must(uroce_create_comp_channel(b.context));
  ibv_cq* receives = must(uroce_create_cq(b.context, 16, this, channel, 0));
  ibv_cq* sends;
  QpPair pair{};
};

TEST(a_poll_takes_as_many_as_it_asks_for) {
  Watched w;
  w.write(0, 5);
  std::array<ibv_wc, 4> entries{};
  CHECK(ibv_poll_cq(w.sends, -1, entries.data()) < 0);
  CHECK_EQ(ibv_poll_cq(w.sends, 0, entries.data()), 0);
  CHECK(ibv_poll_cq(w.sends, 4, entries.data()) == 4);
  CHECK(entries[3].wr_id == 3);
  CHECK(ibv_poll_cq(w.sends, 4, entries.data()) == 1);
  CHECK(entries[0].wr_id == 4);
  CHECK_EQ(ibv_poll_cq(w.sends, 4, entries.data()), 0);
}

TEST(arming_gives_one_event_for_the_next_entry) {
  Watched w;
  CHECK(!w.fires(0));
  must(ibv_req_notify_cq(w.receives, 0));
  CHECK(!w.take_event());
  must(ibv_req_notify_cq(w.receives, 1));
  CHECK(w.fires(0));
  CHECK(!w.fires(IBV_SEND_SOLICITED));
}

TEST(arming_for_solicited_waits_for_that_or_an_error) {
  Watched w;
  must(ibv_req_notify_cq(w.receives, 1));
  CHECK(!w.fires(0));
  CHECK(w.fires(IBV_SEND_SOLICITED));
  must(ibv_req_notify_cq(w.receives, 1));
  post_receive(w.pair.b, 0);
  move_to(w.pair.b, IBV_QPS_ERR);
  CHECK(w.take_event());
}

TEST(events_queue_up_and_go_with_their_cq) {
  Watched w;
  move_to(w.pair.b, IBV_QPS_ERR);
  for (int i = 0; i < 3; ++i) {
    must(ibv_req_notify_cq(w.receives, 0));
    post_receive(w.pair.b, 0);
  }
  CHECK(w.take_event());
  CHECK(is_readable(w.channel->fd));
  must(uroce_destroy_qp(w.pair.b));
  must(uroce_destroy_cq(w.receives));
  CHECK(!w.take_event());
  must(uroce_destroy_comp_channel(w.channel));
}

TEST(a_resize_keeps_the_entries_in_order) {
  Watched w(4);
  w.write(0, 3);
  for (const uint64_t id : {0, 1}) w.a.expect(id, IBV_WC_SUCCESS, w.sends);
  w.write(3, 3);
  refused(uroce_resize_cq(w.sends, 3), EINVAL, "holds 4");
  refused(uroce_resize_cq(w.sends, 0), EINVAL, "cqe");
  must(uroce_resize_cq(w.sends, 100));
  CHECK(w.sends->cqe >= 100);
  w.write(6, 60);
  for (uint64_t id = 2; id < 64; ++id) w.a.expect(id, IBV_WC_SUCCESS, w.sends);
  must(uroce_resize_cq(w.sends, 2));
  for (const uint64_t id : {64, 65}) w.a.expect(id, IBV_WC_SUCCESS, w.sends);
}

TEST(a_resize_counts_the_datagrams_that_were_just_posted) {
  const Connection c({.type = IBV_QPT_UD});
  for (int i = 0; i < 6; ++i) c.send({});
  refused(uroce_resize_cq(c.a.cq, 1), EINVAL, "holds 6");
}

TEST(a_cq_holds_what_it_reports_and_one_more_overruns_it) {
  Watched w(5);
  CHECK_EQ(w.sends->cqe, 8);
  w.write(0, 8);
  w.a.expect_no_event();
  w.write(8, 1);
  CHECK(w.a.expect_event(IBV_EVENT_CQ_ERR).element.cq == w.sends);
  CHECK(w.a.expect_event(IBV_EVENT_QP_FATAL).element.qp == w.pair.a);
  CHECK_EQ(state_of(w.pair.a), IBV_QPS_ERR);
  CHECK_EQ(w.a.counter("cq_overruns"), 1);
  for (uint64_t id = 0; id < 8; ++id) w.a.expect(id, IBV_WC_SUCCESS, w.sends);
  w.write(9, 1);
  w.a.expect_no_completion(w.sends);
}

TEST(a_cq_can_ignore_overruns) {
  Watched w(2, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
  w.write(0, 5);
  w.a.expect_no_event();
  while (w.a.poll(w.sends)) {
  }
  w.write(5, 1);
  w.a.expect(5, IBV_WC_SUCCESS, w.sends);
}

TEST(destroying_a_qp_takes_only_its_entries_out_of_both_cqs) {
  Watched w;
  const QpPair other = connected_pair(w.a, {.send_cq = w.sends}, w.b, {});
  for (uint64_t id = 0; id < 6; id += 2) {
    post(other.a, {id, IBV_WR_RDMA_WRITE});
    w.write(id + 1, 1);
  }
  post_receive(w.pair.a, 9);
  move_to(w.pair.a, IBV_QPS_ERR);
  must(uroce_destroy_qp(w.pair.a));
  for (const uint64_t id : {0, 2, 4}) w.a.expect(id, IBV_WC_SUCCESS, w.sends);
  w.a.expect_no_completion(w.sends);
  w.a.expect_no_completion();
}

uint64_t raw_clock(ibv_context* context) {
  ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  must(ibv_query_rt_values_ex(context, &values));
  return values.raw_clock.tv_sec * 1'000'000'000 + values.raw_clock.tv_nsec;
}

TEST(an_extended_cq_gives_source_vlan_and_time) {
  for (const bool stripped : {false, true}) {
    World world;
    Host& a = world.add_host({.station = {.vlan_id = 100}});
    Host& b = world.add_host({.station = {.vlan_id = 100, .strips_vlan = stripped}});
    ibv_cq_init_attr_ex attr{.cqe = 4,
                             .wc_flags = uint64_t{IBV_WC_STANDARD_FLAGS} | IBV_WC_EX_WITH_CVLAN |
                                         IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                         IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
    ibv_cq_ex* cq = must(ibv_create_cq_ex(b.context, &attr));
    const QpPair pair = connected_pair(a, {.type = IBV_QPT_UD}, b,
                                       {.type = IBV_QPT_UD, .recv_cq = ibv_cq_ex_to_cq(cq)});
    ibv_poll_cq_attr poll{};
    CHECK_EQ(ibv_start_poll(cq, &poll), ENOENT);

    ibv_ah_attr path = path_to(b.station.address());
    path.sl = 5;
    const uint64_t posted = raw_clock(b.context);
    post_receive(pair.b, 1, {b.buffer.sge(0, 100)});
    post(pair.a, {.opcode = IBV_WR_SEND_WITH_IMM,
                  .sges = {a.buffer.sge(0, 5)},
                  .immediate = 7,
                  .ah = must(uroce_create_ah(a.pd, &path)),
                  .qp_num = pair.b->qp_num});
    world.run_for(1h);
    post_receive(pair.b, 2);
    move_to(pair.b, IBV_QPS_ERR);

    must(ibv_start_poll(cq, &poll));
    CHECK(cq->wr_id == 1);
    CHECK(cq->status == IBV_WC_SUCCESS);
    CHECK(ibv_wc_read_opcode(cq) == IBV_WC_RECV);
    CHECK(ibv_wc_read_byte_len(cq) == kGrh + 5);
    CHECK(ibv_wc_read_imm_data(cq) == 7);
    CHECK(ibv_wc_read_qp_num(cq) == pair.b->qp_num);
    CHECK(ibv_wc_read_src_qp(cq) == pair.a->qp_num);
    CHECK_EQ(ibv_wc_read_wc_flags(cq), IBV_WC_GRH | IBV_WC_WITH_IMM);
    CHECK(ibv_wc_read_slid(cq) == 0);
    CHECK(ibv_wc_read_dlid_path_bits(cq) == 0);
    CHECK_EQ(ibv_wc_read_sl(cq), path.sl);
    CHECK_EQ(ibv_wc_read_cvlan(cq), path.sl << 13 | 100);
    const Duration flight(ibv_wc_read_completion_ts(cq) - posted);
    CHECK(flight >= 2us);
    CHECK(flight < 3us);
    const Duration wallclock(ibv_wc_read_completion_wallclock_ns(cq));
    CHECK(abs(std::chrono::system_clock::now().time_since_epoch() - wallclock - 1h) < 1min);
    must(ibv_next_poll(cq));
    CHECK(cq->wr_id == 2);
    CHECK(cq->status == IBV_WC_WR_FLUSH_ERR);
    CHECK_EQ(ibv_wc_read_vendor_err(cq), static_cast<uint32_t>(Cause::flushed));
    CHECK_EQ(ibv_next_poll(cq), ENOENT);
    ibv_end_poll(cq);
    CHECK_EQ(ibv_start_poll(cq, &poll), ENOENT);
  }
}

TEST(a_cq_that_cannot_be_is_refused) {
  const Watched w;
  ibv_context* context = w.a.context;
  const auto extended = [&](ibv_cq_init_attr_ex attr) { return ibv_create_cq_ex(context, &attr); };
  must(uroce_create_cq(context, 1, nullptr, nullptr, context->num_comp_vectors - 1));
  for (const int vector : {-1, context->num_comp_vectors}) {
    refused(uroce_create_cq(context, 1, nullptr, nullptr, vector), EINVAL, "comp_vector");
  }
  for (const int size : {-1, 0}) {
    refused(uroce_create_cq(context, size, nullptr, nullptr, 0), EINVAL, "cqe");
  }
  refused(uroce_create_cq(context, 1, nullptr, w.channel, 0), EINVAL, "another context");
  refused(extended({.cqe = 1, .wc_flags = IBV_WC_EX_WITH_FLOW_TAG}), EOPNOTSUPP, "wc_flags");
  refused(extended({.cqe = 1, .comp_mask = 1 << 9}), EOPNOTSUPP, "comp_mask");
  refused(extended({.cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = w.a.pd}),
          EINVAL, "parent_domain");
}

}  // namespace
}  // namespace uroce::test
