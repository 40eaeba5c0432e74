#include "app/testpmd/traffic/qp_set.h"

#include <unistd.h>

#include <algorithm>

#include "app/testpmd/base/names.h"

namespace uroce::testpmd {
namespace {

/// Of an idle QP's sends, receives and READs.
constexpr uint8_t kIdleDepth = 16;
constexpr ibv_qp_cap kIdleCapacity{
    .max_send_wr = kIdleDepth, .max_recv_wr = kIdleDepth, .max_send_sge = 1, .max_recv_sge = 1};

/// Every page is touched, so asking for too many would end in the OOM killer and no message.
size_t affordable(uint64_t bytes, const Plan& plan) {
  const uint64_t memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  if (bytes > memory / 3) {
    refuse(
        ENOMEM, "the run needs ", bytes >> 20, " MiB of buffers, over a third of the memory: ",
        plan.region != 0 ? "lower --region" : "lower --size, --depth or --qps, or give --no-check");
  }
  return bytes;
}

}  // namespace

QpSet::QpSet(const Device& device, const Plan& plan, Role role, const FixedIds& fixed)
    : device_(device),
      plan_(plan),
      role_(role),
      fixed_(fixed),
      buffer_(affordable(layout_of(plan, plan.bidirectional ? Role::kInitiator : role).end, plan)),
      ids_{.psn = fixed.psn} {
  const ibv_qp_cap capacity{send_depth(plan, role), receive_depth(plan, role), 1, 1,
                            plan.inlined() ? plan.size : 0};
  const auto create_cq = [&] {
    const uint32_t entries = plan.qps * (capacity.max_send_wr + capacity.max_recv_wr);
    return Cq(must(uroce_create_cq(device.context(), std::max(entries, 1U), nullptr, nullptr, 0),
                   "create a completion queue for this --depth and --qps"));
  };
  send_cq_ = create_cq();
  if (plan.bidirectional) receive_cq_ = create_cq();
  if (plan.uses_srq(role)) {
    ibv_srq_init_attr attr{.attr = {plan.qps * capacity.max_recv_wr, 1}};
    srq_.reset(
        must(uroce_create_srq(device.pd(), &attr), "create an SRQ for this --depth and --qps"));
  }
  ibv_qp_init_attr_ex init{nullptr, send_cq(), receive_cq(),
                           srq(),   capacity,  static_cast<ibv_qp_type>(plan.transport)};
  for (uint32_t index = 0; index < plan.qps; ++index) {
    qps_.push_back(create_qp(device.pd(), init, fixed.first_qp == 0 ? 0 : fixed.first_qp + index));
    ids_.qps.push_back(qps_.back()->qp_num);
  }
  init.cap = kIdleCapacity;
  while (idle_qps_.size() < plan.idle_qps) idle_qps_.push_back(create_qp(device.pd(), init));
}

bool QpSet::fault_in() {
  constexpr size_t kSlice = 1 << 20;
  const MutableBytes cold = buffer_.bytes().subspan(faulted_in_);
  const MutableBytes slice = cold.first(std::min(cold.size(), kSlice));
  std::ranges::fill(slice, 0);
  faulted_in_ += slice.size();
  if (slice.size() < cold.size()) return false;
  // A fixed key goes first, before the device can choose the same one.
  if (plan_.receives(role_)) expose_memory();
  buffer_.register_in(device_.pd());
  return true;
}

void QpSet::connect(ibv_ah_attr path, const QpSetIds& remote) {
  if (remote.qps.size() != qps_.size()) {
    refuse(EPROTO, "the peer has ", remote.qps.size(), " QPs for our ", qps_.size());
  }
  remote_ = remote;
  path.grh.traffic_class = plan_.traffic_class;
  path.sl = plan_.priority;
  if (plan_.transport == IBV_QPT_UD) {
    address_handle_.reset(must(uroce_create_ah(device_.pd(), &path), "reach the peer"));
  }
  const uint64_t mtu = app::parse_choice(text(plan_.path_mtu), kPathMtus);
  ibv_qp_attr attr{.path_mtu = static_cast<ibv_mtu>(mtu),
                   .rq_psn = remote.psn,
                   .sq_psn = ids_.psn,
                   .ah_attr = path,
                   .timeout = plan_.qp_timeout,
                   .retry_cnt = plan_.retry};
  attr.max_rd_atomic = attr.max_dest_rd_atomic = device_.most_reads_in_flight();
  for (uint32_t index = 0; index < plan_.qps; ++index) {
    attr.dest_qp_num = remote.qps[index];
    connect_qp(qp(index), attr);
  }
  attr.max_rd_atomic = attr.max_dest_rd_atomic = kIdleDepth;
  for (const Qp& idle : idle_qps_) connect_qp(idle.get(), attr);
}

void QpSet::expose_memory() {
  constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                          IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  const MutableBytes bytes = buffer_.bytes();
  ibv_pd* pd = device_.pd();
  exposed_.reset(
      must(fixed_.rkey ? uroce_reg_mr_keyed(pd, bytes.data(), bytes.size(), fixed_.address, kAccess,
                                            *fixed_.rkey)
                       : uroce_reg_mr_iova(pd, bytes.data(), bytes.size(), fixed_.address, kAccess),
           "register memory for the peer"));
  ids_.rkey = exposed_->rkey;
  ids_.address = fixed_.address;
}

}  // namespace uroce::testpmd
