#include "test/fuzz/end.h"

namespace uroce::fuzz {
namespace {

constexpr uint32_t kDepth = 32;

}  // namespace

End::End(test::Host& its_host, const test::QpConfig& settings, bool shares_receives)
    : host(its_host), memory(host.pd), config(settings), receive_cq_(host.create_cq(2 * kDepth)) {
  config.cap.max_send_wr = config.cap.max_recv_wr = kDepth;
  config.recv_cq = receive_cq_;
  if (config.type == IBV_QPT_XRC_RECV) {
    srq_ = host.create_xrc_srq(kDepth, 4, receive_cq_);
  } else if (shares_receives && config.type != IBV_QPT_XRC_SEND) {
    config.srq = srq_ = host.create_srq(kDepth);
  }
  qp = test::create_qp(host, config);
  if (config.type == IBV_QPT_UD) {
    const ibv_gid group = test::gid_of(kGroup);
    test::must(uroce_attach_mcast(qp, &group, 0));
  }
}

void End::connect(const End& peer, ibv_qp_state state) {
  if (qp->state != IBV_QPS_RESET) flush();
  test::move_to(qp, IBV_QPS_RESET);
  const IpAddress address = peer.host.station.address(config.gid);
  test::must(test::to_init(config).apply(qp));
  test::must(test::to_rtr(config, {address, peer.qp->qp_num, peer.config.psn}).apply(qp));
  if (state == IBV_QPS_RTS) test::must(test::to_rts(config).apply(qp));
  if (config.type == IBV_QPT_UD) ah_ = host.create_ah(address, config.gid);
}

uint32_t End::some_size(Input& input) const {
  const auto packets = input.pick<uint32_t>({0, 0, 1, 1, 2, 3, 5, 20});
  return std::min(packets * mtu() + input.pick<uint32_t>({0, 0, 1, 8, 8, 63, mtu() - 1}),
                  GuardedMemory::kRegionSize);
}

uint32_t End::srq_number() const {
  return config.type == IBV_QPT_XRC_RECV ? test::number_of(srq_) : 0;
}

void End::post_request(Input& input, const End& peer) {
  if (config.type == IBV_QPT_XRC_RECV) return;
  test::Request request{.ah = ah_, .qp_num = peer.qp->qp_num};
  request.opcode = input.pick(
      {IBV_WR_SEND, IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
       IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
       IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_SEND_WITH_INV});
  const bool is_atomic =
      request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
  const uint32_t size = is_atomic ? 8 : some_size(input);
  request.sges = memory.local(input, size);
  request.remote = peer.memory.remote(input, size);
  request.key = peer.memory.window()->rkey;
  request.srq_num = peer.srq_number();
  request.flags = input.pick<unsigned>({IBV_SEND_SIGNALED, IBV_SEND_SIGNALED, 0,
                                        IBV_SEND_SIGNALED | IBV_SEND_FENCE | IBV_SEND_SOLICITED});
  for (uint32_t copies = input.pick({1, 1, 2, 6}); copies > 0; --copies) submit(request);
}

// A QP in ERR takes any number of requests, which would overrun the CQ.
void End::submit(test::Request request) {
  request.id = ++last_id_;
  if (requests_.size() < kDepth && test::try_post(qp, request) == 0) {
    requests_.push_back({request.id, request.flags != 0});
  }
}

void End::post_receive(Input& input) {
  if (config.type == IBV_QPT_XRC_SEND) return;
  const uint32_t size = input.one_in(4) ? some_size(input) : GuardedMemory::kRegionSize;
  const std::vector<ibv_sge> sges = memory.local(input, size);
  for (uint32_t copies = 1 + input.below(8); copies > 0 && receives_.size() < kDepth; --copies) {
    receives_.emplace(++last_id_, size);
    srq_ != nullptr ? test::post_receive(srq_, last_id_, sges)
                    : test::post_receive(qp, last_id_, sges);
  }
}

void End::load_alternate_path(const End& peer) const {
  const uint8_t gid = config.gid == test::kIpv4Gid ? test::kIpv6Gid : test::kIpv4Gid;
  ibv_qp_attr attr{.path_mig_state = IBV_MIG_REARM,
                   .alt_ah_attr = test::path_to(peer.host.station.address(gid), gid),
                   .alt_port_num = 1,
                   .alt_timeout = config.timeout};
  uroce_modify_qp(qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
}

// The QP's state or type may forbid any of these, and then nothing changes.
void End::disturb(Input& input, const End& peer) {
  ibv_qp_attr attr{.en_sqd_async_notify = 1};
  switch (input.below(8)) {
    case 0:
      return memory.revoke();
    case 1:
      attr.qp_state = IBV_QPS_SQD;
      uroce_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY);
      return;
    case 2:
      attr.qp_state = IBV_QPS_RTS;
      if (uroce_modify_qp(qp, &attr, IBV_QP_STATE) != 0) (void)test::to_rts(config).apply(qp);
      return;
    case 3:
      attr.qp_access_flags = input.number() & 0x0E;
      uroce_modify_qp(qp, &attr, IBV_QP_ACCESS_FLAGS);
      return;
    case 4:
      return load_alternate_path(peer);
    case 5:
      return host.station.limit_bursts(input.pick({1, 2, 32}));
    default:
      if (config.type == IBV_QPT_XRC_RECV) return;
      return submit({.opcode = IBV_WR_BIND_MW,
                     .key = memory.window()->rkey,
                     .mw = memory.window(),
                     .bind = memory.window_range()});
  }
}

void End::reap() {
  while (const std::optional<ibv_wc> wc = host.poll()) {
    while (!requests_.empty() && requests_.front().id != wc->wr_id) {
      CHECK(!requests_.front().signalled);
      requests_.pop_front();
    }
    CHECK(!requests_.empty());
    requests_.pop_front();
  }
  while (const std::optional<ibv_wc> wc = host.poll(receive_cq_)) {
    CHECK(!receives_.empty());
    CHECK_EQ(wc->wr_id, receives_.begin()->first);
    if (wc->status == IBV_WC_SUCCESS && wc->opcode == IBV_WC_RECV) {
      CHECK(wc->byte_len <= receives_.begin()->second);
    }
    receives_.erase(receives_.begin());
  }
}

bool End::is_busy() const {
  return std::ranges::any_of(requests_, &Posted::signalled) && test::state_of(qp) == IBV_QPS_RTS;
}

void End::flush() {
  test::move_to(qp, IBV_QPS_ERR);
  reap();
  CHECK(std::ranges::none_of(requests_, &Posted::signalled));
  if (srq_ == nullptr) CHECK(receives_.empty());
  requests_.clear();
}

}  // namespace uroce::fuzz
