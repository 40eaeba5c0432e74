#include "app/testpmd/traffic/qp_set.h"

#include <unistd.h>

#include <algorithm>

#include "roce/base/error.h"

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
      layout_(layout_of(plan, role)),
      buffer_(affordable(layout_.bytes, plan)),
      ids_{.psn = fixed.psn} {
  const ibv_qp_cap capacity{.max_send_wr = send_depth(plan, role),
                            .max_recv_wr = receive_depth(plan, role),
                            .max_send_sge = 1,
                            .max_recv_sge = 1,
                            .max_inline_data = plan.inlined() ? plan.size : 0};
  const uint32_t entries = plan.qps * (capacity.max_send_wr + capacity.max_recv_wr);
  cq_.reset(must(uroce_create_cq(device.context(), std::max(entries, 1U), nullptr, nullptr, 0),
                 "create a completion queue for this --depth and --qps"));
  for (uint32_t qp_index = 0; qp_index < plan.qps; ++qp_index) {
    qps_.push_back(create_qp(device.pd(), cq(), plan.reliable ? IBV_QPT_RC : IBV_QPT_UC, capacity,
                             fixed.first_qp == 0 ? 0 : fixed.first_qp + qp_index));
    ids_.qps.push_back(qps_.back()->qp_num);
  }
  while (idle_qps_.size() < plan.idle_qps) {
    idle_qps_.push_back(create_qp(device.pd(), cq(), qps_.front()->qp_type, kIdleCapacity, 0));
  }
}

bool QpSet::fault_in() {
  constexpr size_t kSlice = 1 << 20;
  const MutableBytes cold = buffer_.bytes().subspan(faulted_in_);
  const MutableBytes slice = cold.first(std::min(cold.size(), kSlice));
  std::ranges::fill(slice, 0);
  faulted_in_ += slice.size();
  if (slice.size() < cold.size()) return false;
  // A fixed key goes first, before the device can choose the same one.
  if (role_ == Role::kTarget) expose_memory();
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
  Connection connection{.path = path,
                        .path_mtu = plan_.path_mtu,
                        .send_psn = ids_.psn,
                        .receive_psn = remote.psn,
                        .timeout = plan_.qp_timeout,
                        .retry = plan_.retry,
                        .reads_in_flight = device_.most_reads_in_flight()};
  for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) {
    connection.remote_qp = remote.qps[qp_index];
    connect_qp(qp(qp_index), connection);
  }
  connection.reads_in_flight = kIdleDepth;
  for (const Qp& idle : idle_qps_) connect_qp(idle.get(), connection);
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
