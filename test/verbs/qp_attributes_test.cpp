// Making a QP, and the moves and attributes of ibv_modify_qp.
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr std::array kAllTypes = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
                                  IBV_QPT_XRC_RECV};
constexpr int kLastMaskBit = 25;

struct Masks {
  int required = 0;
  int optional = 0;
};

/// The InfiniBand table of moves, by type. There is none for a move that does not exist.
std::optional<Masks> masks_of(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  const bool ud = type == IBV_QPT_UD;
  const bool reliable = !ud && type != IBV_QPT_UC;
  const auto when = [](bool condition, int mask) { return condition ? mask : 0; };
  const int identity = IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  const int path = ud ? IBV_QP_QKEY : IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS;
  const int live = path | when(!ud, IBV_QP_PATH_MIG_STATE) | when(reliable, IBV_QP_MIN_RNR_TIMER);
  const int responder = when(reliable, IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  const int requester =
      when(reliable, IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  const int running = live | IBV_QP_CUR_STATE | IBV_QP_RATE_LIMIT;
  const auto is = [&](ibv_qp_state a, ibv_qp_state b) { return from == a && to == b; };

  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return Masks{};
  if (is(IBV_QPS_RESET, IBV_QPS_INIT)) return Masks{identity};
  if (is(IBV_QPS_INIT, IBV_QPS_INIT)) return Masks{0, identity};
  if (is(IBV_QPS_INIT, IBV_QPS_RTR)) {
    return Masks{when(!ud, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                     when(type != IBV_QPT_XRC_SEND, responder),
                 IBV_QP_PKEY_INDEX | path | responder};
  }
  if (is(IBV_QPS_RTR, IBV_QPS_RTS)) {
    return Masks{
        IBV_QP_SQ_PSN | when(reliable, IBV_QP_TIMEOUT) | when(type != IBV_QPT_XRC_RECV, requester),
        running | requester};
  }
  if (is(IBV_QPS_RTS, IBV_QPS_RTS) || is(IBV_QPS_SQD, IBV_QPS_RTS)) return Masks{0, running};
  if (is(IBV_QPS_RTS, IBV_QPS_SQD)) return Masks{0, IBV_QP_EN_SQD_ASYNC_NOTIFY};
  if (is(IBV_QPS_SQD, IBV_QPS_SQD)) {
    return Masks{0, IBV_QP_PKEY_INDEX | live | when(!ud, IBV_QP_AV) | requester | responder |
                        when(reliable, IBV_QP_PORT | IBV_QP_TIMEOUT)};
  }
  if (is(IBV_QPS_SQE, IBV_QPS_RTS)) {
    return Masks{0, IBV_QP_CUR_STATE | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)};
  }
  return std::nullopt;
}

/// Every field is valid, and unlike what the fixture sets.
ibv_qp_attr unusual_attributes(const Host& peer) {
  ibv_qp_attr attr{.path_mtu = IBV_MTU_512,
                   .qkey = 0x1234,
                   .rq_psn = 0xABCDEF,
                   .sq_psn = 0x123456,
                   .dest_qp_num = 0x654321,
                   .qp_access_flags = IBV_ACCESS_REMOTE_READ,
                   .ah_attr = path_to(peer.station.address(kIpv6Gid), kIpv6Gid),
                   .alt_ah_attr = path_to(peer.station.address(kLinkLocalGid), kLinkLocalGid),
                   .pkey_index = 15,
                   .alt_pkey_index = 14,
                   .max_rd_atomic = 128,
                   .max_dest_rd_atomic = 127,
                   .min_rnr_timer = 31,
                   .port_num = 1,
                   .timeout = 30,
                   .retry_cnt = 3,
                   .rnr_retry = 2,
                   .alt_port_num = 1,
                   .alt_timeout = 29,
                   .rate_limit = 5000};
  attr.ah_attr.grh.flow_label = 0x12345;
  attr.ah_attr.grh.traffic_class = 0x68;
  attr.ah_attr.sl = 3;
  attr.ah_attr.static_rate = IBV_RATE_25_GBPS;
  return attr;
}

auto fields_of(const ibv_ah_attr& path) {
  return std::tuple(load<IpAddress>(path.grh.dgid.raw), path.grh.flow_label, path.grh.sgid_index,
                    path.grh.hop_limit, path.grh.traffic_class, path.sl, path.static_rate,
                    path.is_global, path.port_num);
}

auto fields_of(const ibv_qp_attr& a) {
  return std::tuple(std::to_array<uint32_t>(
                        {a.qp_state,      a.path_mtu,       a.path_mig_state, a.qkey,
                         a.rq_psn,        a.sq_psn,         a.dest_qp_num,    a.qp_access_flags,
                         a.pkey_index,    a.alt_pkey_index, a.max_rd_atomic,  a.max_dest_rd_atomic,
                         a.min_rnr_timer, a.port_num,       a.timeout,        a.retry_cnt,
                         a.rnr_retry,     a.alt_port_num,   a.alt_timeout,    a.rate_limit}),
                    fields_of(a.ah_attr), fields_of(a.alt_ah_attr));
}

void bring_to(const TwoHosts& net, ibv_qp* qp, ibv_qp_state state) {
  const QpConfig config{.type = qp->qp_type};
  move_to(qp, IBV_QPS_RESET);
  if (state >= IBV_QPS_INIT) must(to_init(config).apply(qp));
  if (state >= IBV_QPS_RTR) must(to_rtr(config, {net.b.station.address(), 5}).apply(qp));
  if (state >= IBV_QPS_RTS) must(to_rts(config).apply(qp));
  if (state == IBV_QPS_SQD || state == IBV_QPS_ERR) move_to(qp, state);
  if (state != IBV_QPS_SQE) return;
  const Owned<ibv_ah> ah(net.a.create_ah(net.b.station.address()));
  post(qp, {.sges = {{0, 1, 0}}, .ah = ah.get()});
  net.a.expect(0, IBV_WC_LOC_PROT_ERR);
}

void check_move(const TwoHosts& net, ibv_qp* qp, ibv_qp_state from, ibv_qp_state to) {
  const std::optional<Masks> masks = masks_of(qp->qp_type, from, to);
  Transition move{unusual_attributes(net.b)};
  move.attr.cur_qp_state = from;
  move.attr.qp_state = to;
  bring_to(net, qp, from);
  const auto before = fields_of(attributes_of(qp));
  // Bit 0 leaves the required ones as they are; each other takes one away, or adds one.
  for (int bit = 0; bit <= (masks ? kLastMaskBit : 0); ++bit) {
    const Note note("type ", qp->qp_type, ", from ", from, " to ", to, ", bit ", bit);
    move.mask = IBV_QP_STATE | (masks.value_or(Masks{}).required ^ 1 << bit);
    if (masks && (bit == 0 || (masks->optional & ~masks->required & 1 << bit) != 0)) {
      must(move.apply(qp));
      CHECK(qp->state == to);
      CHECK(state_of(qp) == to);
      bring_to(net, qp, from);
    } else {
      refused(move.apply(qp), EINVAL, masks ? "transition" : "cannot move");
      CHECK(fields_of(attributes_of(qp)) == before);
    }
  }
}

TEST(every_move_takes_exactly_its_attributes) {
  const TwoHosts net;
  for (const ibv_qp_type type : kAllTypes) {
    ibv_qp* qp = create_qp(net.a, {.type = type});
    for (int from = IBV_QPS_RESET; from <= IBV_QPS_ERR; ++from) {
      if (from == IBV_QPS_SQE && type != IBV_QPT_UC && type != IBV_QPT_UD) continue;
      for (int to = IBV_QPS_RESET; to <= IBV_QPS_UNKNOWN; ++to) {
        check_move(net, qp, static_cast<ibv_qp_state>(from), static_cast<ibv_qp_state>(to));
      }
    }
  }
}

TEST(a_query_returns_what_was_set) {
  const TwoHosts net;
  ibv_qp* qp = create_qp(net.a);
  ibv_qp_attr attr = unusual_attributes(net.b);
  attr.qkey = 0;
  for (const ibv_qp_state to : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    const Masks masks = masks_of(IBV_QPT_RC, qp->state, to).value();
    attr.cur_qp_state = qp->state;
    attr.qp_state = to;
    must(uroce_modify_qp(qp, &attr, IBV_QP_STATE | masks.required | masks.optional));
  }
  CHECK(fields_of(attributes_of(qp)) == fields_of(attr));
}

TEST(one_bad_value_leaves_every_attribute_as_it_was) {
  using A = ibv_qp_attr;
  struct Flaw {
    ibv_qp_state from;
    const char* words;
    void (*spoil)(A&);
  };
  const TwoHosts net;
  ibv_qp* qp = create_qp(net.a);
  for (const Flaw& flaw : std::to_array<Flaw>({
           {IBV_QPS_RESET, "port_num", [](A& a) { a.port_num = 2; }},
           {IBV_QPS_RESET, "pkey_index", [](A& a) { a.pkey_index = 16; }},
           {IBV_QPS_INIT, "path_mtu", [](A& a) { a.path_mtu = {}; }},
           {IBV_QPS_INIT, "dest_qp_num", [](A& a) { a.dest_qp_num = 1 << 24; }},
           {IBV_QPS_INIT, "max_dest_rd_atomic", [](A& a) { a.max_dest_rd_atomic = 129; }},
           {IBV_QPS_INIT, "min_rnr_timer", [](A& a) { a.min_rnr_timer = 32; }},
           {IBV_QPS_INIT, "is_global", [](A& a) { a.ah_attr.is_global = 0; }},
           {IBV_QPS_INIT, "multicast", [](A& a) { a.ah_attr.grh.dgid.raw[0] = 0xFF; }},
           {IBV_QPS_INIT, "alt_port_num", [](A& a) { a.alt_port_num = 0; }},
           {IBV_QPS_RTR, "cur_qp_state", [](A& a) { a.cur_qp_state = IBV_QPS_RTS; }},
           {IBV_QPS_RTR, "timeout", [](A& a) { a.timeout = 32; }},
           {IBV_QPS_RTR, "retry_cnt", [](A& a) { a.retry_cnt = 8; }},
           {IBV_QPS_RTR, "rnr_retry", [](A& a) { a.rnr_retry = 8; }},
           {IBV_QPS_RTR, "max_rd_atomic", [](A& a) { a.max_rd_atomic = 129; }},
           {IBV_QPS_RTR, "alt_timeout", [](A& a) { a.alt_timeout = 32; }},
       })) {
    bring_to(net, qp, flaw.from);
    const auto before = fields_of(attributes_of(qp));
    A attr = unusual_attributes(net.b);
    attr.cur_qp_state = flaw.from;
    attr.qp_state = static_cast<ibv_qp_state>(flaw.from + 1);
    const Masks masks = masks_of(IBV_QPT_RC, flaw.from, attr.qp_state).value();
    flaw.spoil(attr);
    refused(uroce_modify_qp(qp, &attr, IBV_QP_STATE | masks.required | masks.optional), EINVAL,
            flaw.words);
    CHECK(fields_of(attributes_of(qp)) == before);
  }
}

TEST(a_path_mtu_over_the_links_is_refused_with_the_reason) {
  World world;
  Host& host = world.add_host({.station = {.mtu = 1500}});
  ibv_port_attr port{};
  must(uroce_query_port(host.context, 1, &port));
  CHECK_EQ(port.active_mtu, IBV_MTU_1024);
  ibv_qp* qp = create_qp(host);
  must(to_init({}).apply(qp));
  refused(to_rtr({.mtu = IBV_MTU_4096}, {host.station.address(), 5}).apply(qp), EINVAL,
          "needs a link MTU of 4192");
}

ibv_qp_init_attr_ex plain_request(const Host& host) {
  return {.send_cq = host.cq,
          .recv_cq = host.cq,
          .cap = {5, 6, 2, 3, 50},
          .qp_type = IBV_QPT_RC,
          .comp_mask = IBV_QP_INIT_ATTR_PD,
          .pd = host.pd};
}

TEST(a_new_qp_reports_its_capabilities_and_owners) {
  TwoHosts net;
  ibv_cq* other = net.a.create_cq();
  ibv_qp_init_attr attr{&net, net.a.cq, other, nullptr, {5, 6, 2, 3, 50}, IBV_QPT_UC, 1};
  ibv_qp* qp = must(uroce_create_qp(net.a.pd, &attr));
  const ibv_qp_cap& cap = attr.cap;
  CHECK(cap.max_send_wr >= 5);
  CHECK(cap.max_recv_wr >= 6);
  CHECK(cap.max_inline_data >= 50);
  CHECK(cap.max_send_sge >= 2);
  CHECK(cap.max_recv_sge >= 3);
  CHECK(qp->context == net.a.context);
  CHECK(qp->pd == net.a.pd);
  CHECK(qp->qp_context == &net);
  CHECK(qp->state == IBV_QPS_RESET);
  CHECK(qp->qp_type == IBV_QPT_UC);
  CHECK(qp->srq == nullptr);

  ibv_qp_attr now{};
  ibv_qp_init_attr made{};
  must(uroce_query_qp(qp, &now, IBV_QP_CAP, &made));
  CHECK(std::memcmp(&now.cap, &cap, sizeof cap) == 0);
  CHECK(std::memcmp(&made.cap, &cap, sizeof cap) == 0);
  CHECK(made.send_cq == net.a.cq);
  CHECK(made.recv_cq == other);
  CHECK(made.sq_sig_all == 1);
}

TEST(a_qp_that_cannot_be_is_refused) {
  using A = ibv_qp_init_attr_ex;
  TwoHosts net;
  const auto attempt = [&](const std::function<void(A&)>& spoil) {
    A attr = plain_request(net.a);
    spoil(attr);
    return uroce_create_qp_ex(net.a.context, &attr);
  };
  refused(attempt([](A& a) { a.qp_type = IBV_QPT_RAW_PACKET; }), EOPNOTSUPP, "qp_type");
  refused(attempt([](A& a) { a.comp_mask |= IBV_QP_INIT_ATTR_RX_HASH; }), EOPNOTSUPP, "comp_mask");
  refused(attempt([](A& a) { a.comp_mask = 0; }), EINVAL, "pd");
  refused(attempt([](A& a) { a.send_cq = nullptr; }), EINVAL, "send_cq");
  refused(attempt([&](A& a) { a.recv_cq = net.b.cq; }), EINVAL, "another context");
  refused(attempt([](A& a) { a.qp_type = IBV_QPT_XRC_RECV; }), EINVAL, "xrcd");
  refused(attempt([](A& a) {
            a.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
            a.create_flags = IBV_QP_CREATE_SCATTER_FCS;
          }),
          EOPNOTSUPP, "create_flags");
  refused(attempt([](A& a) {
            a.qp_type = IBV_QPT_UC;
            a.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
            a.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ;
          }),
          EOPNOTSUPP, "send_ops_flags");
  CHECK_EQ(use_of(net.a.context).qp, 0);
  must(uroce_destroy_cq(net.a.cq));
}

TEST(a_qp_can_have_a_chosen_number) {
  const TwoHosts net;
  ibv_qp_init_attr_ex attr = plain_request(net.a);
  ibv_qp* qp = must(uroce_create_qp_numbered(net.a.context, &attr, 2));
  CHECK_EQ(qp->qp_num, 2);
  refused(uroce_create_qp_numbered(net.a.context, &attr, 2), EADDRINUSE, "qp_num");
  for (const uint32_t reserved : {0, 1, 0xFFFFFF, 0x1000005}) {
    refused(uroce_create_qp_numbered(net.a.context, &attr, reserved), EINVAL, "qp_num");
  }
  must(uroce_destroy_qp(qp));
  must(uroce_create_qp_numbered(net.a.context, &attr, 2));
}

}  // namespace
}  // namespace uroce::test
