// Shared receive queues, and XRC.
#include <fcntl.h>

#include <cstdio>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

/// Two connections whose ends at `b` share an SRQ.
struct Sharing : TwoHosts {
  explicit Sharing(ibv_qp_type type = IBV_QPT_RC)
      : pairs{connected_pair(a, {.type = type}, b, {.type = type, .srq = srq}),
              connected_pair(a, {.type = type}, b, {.type = type, .srq = srq})},
        ah(type == IBV_QPT_UD ? a.create_ah(b.station.address()) : nullptr) {}

  void deliver(size_t through, uint64_t id) const {
    post(pairs[through].a, {.flags = 0, .ah = ah, .qp_num = pairs[through].b->qp_num});
    CHECK_EQ(b.expect(id).qp_num, pairs[through].b->qp_num);
  }
  void fill(uint64_t first, uint64_t end) const {
    for (uint64_t id = first; id < end; ++id) post_receive(srq, id, {b.buffer.sge(0, 64)});
  }
  [[nodiscard]] int modify(ibv_srq_attr attr, int mask) const {
    return uroce_modify_srq(srq, &attr, mask);
  }
  [[nodiscard]] ibv_srq_attr attributes() const {
    ibv_srq_attr attr{};
    must(uroce_query_srq(srq, &attr));
    return attr;
  }

  ibv_srq* srq = b.create_srq(4, 2);
  std::array<QpPair, 2> pairs;
  ibv_ah* ah;
};

TEST(qps_take_an_srqs_receives_in_order) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    const Sharing s(type);
    s.fill(0, 4);
    for (uint64_t id = 0; id < 4; ++id) s.deliver(id % 2, id);
  }
}

TEST(an_empty_srq_makes_the_sender_wait) {
  const Sharing s;
  post(s.pairs[0].a, {.id = 1});
  s.a.expect_no_completion();
  s.fill(0, 1);
  s.a.expect(1);
  CHECK(s.b.counter("out_of_buffer") > 0);
}

TEST(an_srq_refuses_a_list_at_its_first_bad_request) {
  const Sharing s;
  s.fill(0, 3);
  ibv_recv_wr second{4, nullptr, nullptr, 3};
  ibv_recv_wr first{3, &second};
  ibv_recv_wr* bad = nullptr;
  refused(ibv_post_srq_recv(s.srq, &first, &bad), EINVAL, "num_sge");
  CHECK(bad == &second);
  CHECK(ibv_post_srq_recv(s.srq, &first, &bad) == ENOMEM);
  CHECK(bad == &first);
}

TEST(the_srq_limit_fires_once_when_fewer_are_left) {
  const Sharing s;
  s.fill(0, 4);
  must(s.modify({.srq_limit = 3}, IBV_SRQ_LIMIT));
  s.deliver(0, 0);
  s.b.expect_no_event();
  CHECK_EQ(s.attributes().srq_limit, 3);
  s.deliver(1, 1);
  CHECK(s.b.expect_event(IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == s.srq);
  CHECK_EQ(s.attributes().srq_limit, 0);
  s.deliver(0, 2);
  s.b.expect_no_event();
}

TEST(an_srq_resizes_with_its_receives_or_not_at_all) {
  const Sharing s;
  s.fill(0, 3);
  s.deliver(0, 0);
  s.fill(3, 5);
  constexpr int kBoth = IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT;
  refused(s.modify({3, 0, 1}, kBoth), EINVAL, "holds 4");
  refused(s.modify({8, 0, 9}, kBoth), EINVAL, "srq_limit");
  refused(s.modify({8}, 4), EINVAL, "mask");
  CHECK(s.attributes().max_wr == 4);
  CHECK(s.attributes().srq_limit == 0);
  must(s.modify({20}, IBV_SRQ_MAX_WR));
  CHECK(s.attributes().max_wr == 20);
  CHECK(s.attributes().max_sge == 2);
  s.fill(5, 21);
  for (uint64_t id = 1; id < 21; ++id) s.deliver(0, id);
}

TEST(a_qp_in_err_raises_last_wqe_and_leaves_the_srq_to_the_other) {
  const Sharing s;
  post_receive(s.srq, 0, {s.b.buffer.sge(0, 200'000)});
  s.fill(1, 3);
  post(s.pairs[0].a, {.sges = {s.a.buffer.sge(0, 200'000)}});
  CHECK(s.b.world.run_until([&] { return counter(s.pairs[0].b, "rx_packets") > 0; }));
  move_to(s.pairs[0].b, IBV_QPS_ERR);
  move_to(s.pairs[0].b, IBV_QPS_ERR);
  CHECK(s.b.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == s.pairs[0].b);
  s.b.expect(0, IBV_WC_WR_FLUSH_ERR);
  s.b.expect_no_event();
  s.deliver(1, 1);
  s.deliver(1, 2);
}

TEST(a_qp_on_an_srq_ignores_its_own_receive_sizes) {
  const Sharing s;
  const ibv_qp* qp = create_qp(s.b, {.cap = {1, UINT32_MAX, 1, UINT32_MAX}, .srq = s.srq});
  CHECK(qp->srq == s.srq);
}

TEST(an_srqs_buffers_are_in_its_own_pd) {
  const Sharing s;
  const QpPair pair =
      connected_pair(s.a, {}, s.b, {.pd = uroce_alloc_pd(s.b.context), .srq = s.srq});
  s.fill(0, 1);
  post(pair.a, {.sges = {s.a.buffer.sge(0, 8)}});
  s.b.expect(0);
}

TEST(an_srq_that_cannot_be_is_refused) {
  const Sharing s;
  const auto attempt = [&](uint32_t depth, ibv_srq_type type) {
    ibv_srq_init_attr_ex attr{
        nullptr, {depth, 1}, IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD, type, s.a.pd};
    return uroce_create_srq_ex(s.a.context, &attr);
  };
  refused(attempt(0, IBV_SRQT_BASIC), EINVAL, "max_wr");
  refused(attempt(1, IBV_SRQT_XRC), EINVAL, "xrcd");
  refused(attempt(1, IBV_SRQT_TM), EOPNOTSUPP, "srq_type");
  uint32_t number = 0;
  refused(ibv_get_srq_num(s.srq, &number), EOPNOTSUPP, "XRC");
  ibv_qp_init_attr qp{nullptr, s.a.cq, s.a.cq, s.a.create_xrc_srq(), {}, IBV_QPT_RC};
  refused(uroce_create_qp(s.a.pd, &qp), EINVAL, "XRC SRQ");
}

ibv_xrcd* open_domain(const Host& host, int fd, int flags) {
  ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
  return ibv_open_xrcd(host.context, &attr);
}

ibv_srq* xrc_srq_in(const Host& host, ibv_xrcd* xrcd, ibv_pd* pd) {
  ibv_srq_init_attr_ex attr{.attr = {4, 1},
                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                         IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                            .srq_type = IBV_SRQT_XRC,
                            .pd = pd,
                            .xrcd = xrcd,
                            .cq = host.cq};
  return must(uroce_create_srq_ex(host.context, &attr));
}

ibv_qp* open_qp(const Host& host, ibv_xrcd* xrcd, uint32_t number) {
  ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                        number, xrcd, nullptr, IBV_QPT_XRC_RECV};
  return ibv_open_qp(host.context, &attr);
}

TEST(each_xrc_message_chooses_its_srq_and_so_its_cq) {
  const Connection c({.type = IBV_QPT_XRC_SEND});
  ibv_cq* cq = c.b.create_cq();
  ibv_srq* second = c.b.create_xrc_srq(4, 1, cq);
  c.receive(1);
  post_receive(second, 2);
  post(c.from, {.srq_num = number_of(second)});
  c.send({});
  c.b.expect(1);
  CHECK_EQ(c.b.expect(2, IBV_WC_SUCCESS, cq).qp_num, c.to->qp_num);
}

TEST(an_xrc_request_stays_in_its_domain_and_its_srqs_pd) {
  for (const bool other_domain : {true, false}) {
    const Connection c({.type = IBV_QPT_XRC_SEND});
    ibv_srq* srq = other_domain ? xrc_srq_in(c.b, must(open_domain(c.b, -1, O_CREAT)), c.b.pd)
                                : xrc_srq_in(c.b, c.b.xrcd(), must(uroce_alloc_pd(c.b.context)));
    c.a.buffer.set_word(0, 1);
    post(c.from, {.opcode = IBV_WR_RDMA_WRITE,
                  .sges = {c.a.buffer.sge(0, 8)},
                  .remote = c.b.buffer.remote(),
                  .srq_num = number_of(srq)});
    c.a.expect(0, other_domain ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_ACCESS_ERR);
    CHECK(c.b.buffer.is_zero());
  }
}

TEST(an_xrc_qp_lives_while_any_handle_does_and_each_gets_its_events) {
  const Connection c({.type = IBV_QPT_XRC_SEND});
  const uint32_t number = c.to->qp_num;
  refused(open_qp(c.b, must(open_domain(c.b, -1, O_CREAT)), number), EINVAL, "qp_num");
  refused(open_qp(c.b, c.b.xrcd(), create_qp(c.b)->qp_num), EINVAL, "qp_num");
  ibv_qp* first = must(open_qp(c.b, c.b.xrcd(), number));
  ibv_qp* second = must(open_qp(c.b, c.b.xrcd(), number));
  must(uroce_destroy_qp(c.to));
  c.receive(1);
  post(c.from, {.srq_num = number_of(c.srq)});
  c.b.expect(1);

  post(c.from, {.srq_num = number_of(c.srq) ^ 0x800000});
  const std::array told = {c.b.expect_event(IBV_EVENT_QP_REQ_ERR).element.qp,
                           c.b.expect_event(IBV_EVENT_QP_REQ_ERR).element.qp};
  CHECK(std::ranges::is_permutation(told, std::array{first, second}));
  must(uroce_destroy_qp(first));
  must(uroce_destroy_qp(second));
  refused(open_qp(c.b, c.b.xrcd(), number), EINVAL, "qp_num");
}

TEST(a_file_names_one_xrc_domain) {
  const TwoHosts net;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(tmpfile(), fclose);
  const int fd = fileno(file.get());
  refused(open_domain(net.a, -1, 0), EINVAL, "O_CREAT");
  refused(open_domain(net.a, 1 << 20, O_CREAT), EBADF, "fd");
  refused(open_domain(net.a, fd, 0), ENOENT, "O_CREAT");
  ibv_xrcd* first = must(open_domain(net.a, fd, O_CREAT | O_EXCL));
  refused(open_domain(net.a, fd, O_CREAT | O_EXCL), EEXIST, "O_EXCL");
  ibv_xrcd* second = must(open_domain(net.a, fd, 0));

  ibv_qp_init_attr_ex attr{
      .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = first};
  ibv_qp* qp = must(uroce_create_qp_ex(net.a.context, &attr));
  must(uroce_destroy_qp(must(open_qp(net.a, second, qp->qp_num))));
  must(uroce_destroy_qp(qp));
  must(ibv_close_xrcd(first));
  must(ibv_close_xrcd(second));
  refused(open_domain(net.a, fd, 0), ENOENT, "O_CREAT");
}

}  // namespace
}  // namespace uroce::test
