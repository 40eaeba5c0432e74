#include <fcntl.h>

#include "test/verbs/walker.h"

namespace uroce::test {
namespace {

constexpr size_t kRegionSize = 8192;
constexpr uint32_t kGroups = 3;
constexpr uint64_t kBatchOperations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

ibv_gid group_at(uint32_t index) {
  return gid_of(IpAddress::from_v4({239, 0, 0, static_cast<uint8_t>(index + 1)}));
}

/// Its timers are short, so that retries run out within a walk.
QpConfig with_short_timeout(ibv_qp_type type) {
  return {.type = type,
          .cap = {16, 16, 3, 3, 64},
          .send_ops = kBatchOperations,
          .min_rnr_timer = 4,
          .timeout = 5,
          .retry_cnt = 2,
          .rnr_retry = 4};
}

}  // namespace

Commons::Commons(uint64_t seed)
    : Loopback({.seed = seed}), channel(must(uroce_create_comp_channel(context))) {
  ibv_srq_init_attr srq_attr{.attr = {64, 3}};
  srq = must(uroce_create_srq(pd, &srq_attr));
  ibv_xrcd_init_attr xrcd_attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  xrcd = must(ibv_open_xrcd(context, &xrcd_attr));
  pair = connected_pair(with_short_timeout(IBV_QPT_RC));
  make_nonblocking(channel->fd);
  make_nonblocking(context->async_fd);
}

// After a failure: the device must not keep what points into this walker's memory.
Walker::~Walker() {
  for (ibv_mw* window : windows_) ibv_dealloc_mw(window);
  for (const Region& region : regions_) uroce_dereg_mr(region.mr);
}

void Walker::walk(int steps, Tally& tally) {
  struct Move {
    void (Walker::*make)();
    size_t weight;
  };
  std::vector<void (Walker::*)()> moves;
  for (const auto [make, weight] : {
           Move{&Walker::make_domain, 1},
           {&Walker::make_region, 2},
           {&Walker::change_region, 1},
           {&Walker::make_window, 1},
           {&Walker::make_queue, 1},
           {&Walker::change_queue, 2},
           {&Walker::make_pair, 4},
           {&Walker::change_qp, 4},
           {&Walker::address, 2},
           {&Walker::query, 1},
           {&Walker::destroy, 4},
           {&Walker::send, 16},
           {&Walker::send_batch, 3},
           {&Walker::bind, 1},
           {&Walker::receive, 16},
           {&Walker::poll, 24},
           {&Walker::take_events, 2},
       }) {
    moves.insert(moves.end(), weight, make);
  }
  tally_ = &tally;
  for (int step = 0; step < steps; ++step) (this->*moves[random_.below(moves.size())])();
  destroy_all();
}

uint32_t Walker::spoil(uint32_t usual) {
  if (!rarely()) return usual;
  return coin() ? 0 : UINT32_MAX >> random_.below(8);
}

ibv_qp* Walker::any_qp() {
  if (!qps_.empty() && random_.below(6) != 0) return any(qps_);
  return coin() ? commons_.pair.a : commons_.pair.b;
}

Walker::Region* Walker::any_region() {
  return regions_.empty() ? nullptr : &regions_[random_.below(regions_.size())];
}

ibv_gid Walker::any_group() { return group_at(random_.below(kGroups)); }

bool Walker::note(int error) {
  if (error == 0) return true;
  const Note why(uroce_last_error());
  CHECK(error == EINVAL || error == EBUSY || error == ENOMEM || error == EOPNOTSUPP ||
        error == EFAULT || error == EPERM);
  ++tally_->refusals;
  return false;
}

void Walker::make_domain() {
  ibv_parent_domain_init_attr parent{.pd = commons_.pd, .comp_mask = spoil(0)};
  keep(pds_, coin() ? uroce_alloc_pd(commons_.context)
                    : ibv_alloc_parent_domain(commons_.context, &parent));
  ibv_alloc_dm_attr memory{.length = spoil(kRegionSize)};
  if (dms_.size() < 2) keep(dms_, ibv_alloc_dm(commons_.context, &memory));
}

void Walker::make_region() {
  const int access =
      rarely() ? static_cast<int>(random_.below(64)) & ~IBV_ACCESS_ZERO_BASED : kFullAccess;
  Region region{};
  if (rarely()) {
    region.mr = ibv_alloc_null_mr(any_pd());
  } else if (ibv_dm* memory = any(dms_); memory != nullptr && rarely()) {
    region.mr =
        ibv_reg_dm_mr(any_pd(), memory, spoil(0), kRegionSize, access | IBV_ACCESS_ZERO_BASED);
  } else {
    region.bytes.resize(kRegionSize);
    region.iova = uint64_t{random_.below(4)} << 32;
    region.mr = uroce_reg_mr_iova(any_pd(), region.bytes.data(), rarely() ? 0 : kRegionSize,
                                  region.iova, access);
  }
  if (!note(region.mr == nullptr ? errno : 0)) return;
  Commons::Rumour& news = rumour();
  news.address.store(region.iova, std::memory_order_relaxed);
  news.key.store(region.mr->rkey, std::memory_order_relaxed);
  regions_.push_back(std::move(region));
  if (regions_.size() > 8) destroy();
}

void Walker::change_region() {
  Region* region = any_region();
  if (region == nullptr) return;
  const int flags = rarely() ? 0 : IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS;
  const int access = rarely() ? static_cast<int>(random_.below(32)) : kFullAccess;
  note(uroce_rereg_mr(region->mr, flags, any_pd(), nullptr, 0, access) == 0 ? 0 : errno);
  ibv_sge sge = any_sge(64);
  note(ibv_advise_mr(any_pd(), IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge, 1));
  std::array<uint8_t, 16> bytes{};
  if (ibv_dm* memory = any(dms_)) note(ibv_memcpy_to_dm(memory, spoil(8), bytes.data(), 16));
}

void Walker::make_window() {
  keep(windows_, ibv_alloc_mw(any_pd(), static_cast<ibv_mw_type>(random_.below(3))));
}

void Walker::make_queue() {
  ibv_cq_init_attr_ex cq{.cqe = spoil(rarely() ? 2 : 256),
                         .channel = coin() ? commons_.channel : nullptr,
                         .comp_vector = spoil(0)};
  keep(cqs_, ibv_cq_ex_to_cq(ibv_create_cq_ex(commons_.context, &cq)));
  ibv_srq_init_attr_ex srq{.attr = {spoil(16), spoil(3)},
                           .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                        IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                           .srq_type = coin() ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
                           .pd = any_pd(),
                           .xrcd = commons_.xrcd,
                           .cq = any(cqs_, commons_.cq)};
  const bool made = keep(srqs_, uroce_create_srq_ex(commons_.context, &srq)) != nullptr;
  if (made && srq.srq_type == IBV_SRQT_XRC) {
    rumour().srq_num.store(number_of(srqs_.back()), std::memory_order_relaxed);
  }
}

void Walker::change_queue() {
  ibv_cq* cq = any(cqs_, commons_.cq);
  note(uroce_resize_cq(cq, static_cast<int>(spoil(1024 + random_.below(4096)))));
  note(ibv_req_notify_cq(cq, static_cast<int>(random_.below(2))));
  ibv_srq_attr attr{spoil(1 + random_.below(64)), 0, random_.below(8)};
  note(uroce_modify_srq(any(srqs_, commons_.srq), &attr, static_cast<int>(random_.below(5))));
}

ibv_qp* Walker::make_qp(const QpConfig& config) {
  ibv_qp_init_attr_ex attr{
      .send_cq = any(cqs_, commons_.cq),
      .recv_cq = rarely() ? nullptr : any(cqs_, commons_.cq),
      .srq = random_.below(4) == 0 ? any(srqs_, commons_.srq) : nullptr,
      .cap = {spoil(16), spoil(16), 3, 3, spoil(64)},
      .qp_type = rarely() ? static_cast<ibv_qp_type>(random_.below(12)) : config.type,
      .sq_sig_all = static_cast<int>(random_.below(2)),
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = any_pd(),
      .xrcd = commons_.xrcd,
      .send_ops_flags = config.send_ops};
  return keep(qps_, uroce_create_qp_ex(commons_.context, &attr));
}

void Walker::reconnect(ibv_qp* qp, const QpConfig& config, uint32_t peer) {
  note(Transition{.attr = {.qp_state = IBV_QPS_RESET}}.apply(qp));
  note(to_init(config).apply(qp));
  note(to_rtr(config, {loopback_address(), peer}).apply(qp));
  if (!rarely()) note(to_rts(config).apply(qp));
}

void Walker::make_pair() {
  while (qps_.size() > 6 && !rarely()) drop(qps_, uroce_destroy_qp, 0);
  const QpConfig at_a = with_short_timeout(coin() ? IBV_QPT_RC : kSendingTypes[random_.below(4)]);
  const QpConfig at_b =
      with_short_timeout(at_a.type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : at_a.type);
  ibv_qp* a = make_qp(at_a);
  ibv_qp* b = make_qp(at_b);
  if (a == nullptr || b == nullptr) return;
  reconnect(a, at_a, b->qp_num);
  reconnect(b, at_b, a->qp_num);
  if (at_b.type == IBV_QPT_UD || at_b.type == IBV_QPT_XRC_RECV) {
    rumour().qp_num.store(b->qp_num, std::memory_order_relaxed);
  }
}

void Walker::change_qp() {
  ibv_qp* qp = any_qp();
  if (random_.below(4) == 0) {
    reconnect(commons_.pair.a, with_short_timeout(IBV_QPT_RC), commons_.pair.b->qp_num);
    return reconnect(commons_.pair.b, with_short_timeout(IBV_QPT_RC), commons_.pair.a->qp_num);
  }
  ibv_qp_rate_limit_attr rate{.rate_limit = spoil(1'000'000), .max_burst_sz = spoil(0)};
  if (rarely()) note(ibv_modify_qp_rate_limit(qp, &rate));

  Transition move =
      to_rtr(with_short_timeout(qp->qp_type), {loopback_address(), spoil(qp->qp_num)});
  move.attr.qp_state = coin() ? IBV_QPS_RTS : static_cast<ibv_qp_state>(random_.below(8));
  move.attr.alt_ah_attr = move.attr.ah_attr;
  move.attr.alt_port_num = move.attr.port_num = static_cast<uint8_t>(spoil(1));
  move.attr.path_mig_state = static_cast<ibv_mig_state>(random_.below(4));
  move.attr.qp_access_flags = kRemoteAccess;
  move.attr.max_dest_rd_atomic = static_cast<uint8_t>(random_.next());
  move.attr.en_sqd_async_notify = 1;
  move.mask = IBV_QP_STATE;
  if (coin()) move.mask |= 1 << random_.below(26);
  if (rarely()) move.mask |= IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
  note(move.apply(qp));
}

void Walker::address() {
  const ibv_gid group = any_group();
  ibv_ah_attr path = path_to(loopback_address(), static_cast<uint8_t>(spoil(kIpv4Gid)));
  if (coin()) path.grh.dgid = group;
  if (ahs_.size() < 8) keep(ahs_, uroce_create_ah(any_pd(), &path));
  ibv_qp* qp = any_qp();
  note(rarely() ? uroce_attach_mcast(qp, &group, 0) : uroce_detach_mcast(qp, &group, 0));

  ibv_qp_open_attr open{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                        rumour().qp_num.load(std::memory_order_relaxed), commons_.xrcd, nullptr,
                        IBV_QPT_XRC_RECV};
  keep(qps_, ibv_open_qp(commons_.context, &open));
}

void Walker::query() {
  ibv_port_attr port{};
  note(uroce_query_port(commons_.context, static_cast<uint8_t>(spoil(1)), &port));
  ibv_srq_attr srq{};
  must(uroce_query_srq(any(srqs_, commons_.srq), &srq));
  CHECK(srq.srq_limit <= srq.max_wr);
  CHECK(state_of(any_qp()) <= IBV_QPS_ERR);
  CHECK(status_of(any_qp()).waiting_for != nullptr);
  CHECK(uroce_query_qp_counters(any_qp(), nullptr, 0) > 0);
  if (rarely()) CHECK(uroce_query_counters(commons_.context, nullptr, 0) > 0);
  note(uroce_set_pkey(commons_.context, 1 + random_.below(16), 0x8001));
}

void Walker::destroy() {
  drop(windows_, ibv_dealloc_mw, 3);
  drop(ahs_, uroce_destroy_ah, 4);
  drop(srqs_, uroce_destroy_srq, 2);
  drop(cqs_, uroce_destroy_cq, 2);
  drop(pds_, uroce_dealloc_pd, 1);
  drop(dms_, ibv_free_dm, 1);
  if (regions_.size() <= 4) return;
  const auto region = regions_.begin() + random_.below(regions_.size());
  if (note(uroce_dereg_mr(region->mr))) regions_.erase(region);
}

void Walker::destroy_all() {
  for (ibv_qp* qp : qps_) {
    for (uint32_t index = 0; index < kGroups; ++index) {
      const ibv_gid group = group_at(index);
      note(uroce_detach_mcast(qp, &group, 0));
    }
    must(uroce_destroy_qp(qp));
  }
  for (; !windows_.empty(); windows_.pop_back()) must(ibv_dealloc_mw(windows_.back()));
  for (; !regions_.empty(); regions_.pop_back()) must(uroce_dereg_mr(regions_.back().mr));
  for (ibv_ah* ah : ahs_) must(uroce_destroy_ah(ah));
  for (ibv_srq* srq : srqs_) must(uroce_destroy_srq(srq));
  for (ibv_cq* cq : cqs_) must(uroce_destroy_cq(cq));
  for (ibv_dm* memory : dms_) must(ibv_free_dm(memory));
  for (ibv_pd* pd : pds_) must(uroce_dealloc_pd(pd));
}

}  // namespace uroce::test
