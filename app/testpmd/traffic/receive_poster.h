#pragma once

#include <utility>

#include "app/testpmd/traffic/qp_set.h"

namespace uroce::testpmd {

/// Keeps a QpSet's receive queues full. It posts one list for each run of receives on one queue.
class ReceivePoster {
 public:
  static constexpr size_t kBurst = 64;

  /// The id of a receive: whose memory it fills.
  struct Place {
    uint32_t qp_index;
    uint32_t slot;
  };

  /// Posts every receive. Each QP's go round its first `slots` slots.
  ReceivePoster(const QpSet& qp_set, Role role, uint32_t slots)
      : qp_set_(qp_set), layout_(layout_of(qp_set.plan(), role)) {
    const Plan& plan = qp_set.plan();
    for (size_t index = 0; index < kBurst; ++index) {
      sges_[index] = sge_of({});
      const int sges = plan.family() == Family::kSend && sges_[index].length != 0 ? 1 : 0;
      receives_[index] = {0, receives_.data() + index + 1, &sges_[index], sges};
    }
    for (uint32_t qp_index = 0; qp_index < plan.qps; ++qp_index) {
      for (uint32_t n = 0; n < receive_depth(plan, role); ++n) add({qp_index, n % slots});
    }
    flush();
  }

  static Place place_of(const ibv_wc& completion) { return std::bit_cast<Place>(completion.wr_id); }

  /// The receive is posted by the next flush() at the latest.
  void add(Place place) {
    if (count_ == kBurst || (place.qp_index != qp_index_ && qp_set_.srq() == nullptr)) flush();
    if (qp_set_.plan().check) sges_[count_] = sge_of(place);
    receives_[count_++].wr_id = std::bit_cast<uint64_t>(place);
    qp_index_ = place.qp_index;
  }

  void flush() {
    if (count_ == 0) return;
    ibv_recv_wr& last = receives_[std::exchange(count_, 0) - 1];
    last.next = nullptr;
    post_receive(qp_set_.qp(qp_index_), receives_.front(), qp_set_.srq());
    last.next = &last + 1;
  }

 private:
  [[nodiscard]] ibv_sge sge_of(Place place) const {
    const uint32_t grh = qp_set_.plan().grh_size();
    const ibv_sge data = qp_set_.sge(layout_.offset(place.qp_index, place.slot));
    return {data.addr - grh, data.length + grh, data.lkey};
  }

  const QpSet& qp_set_;
  const Layout layout_;
  std::array<ibv_recv_wr, kBurst> receives_{};
  std::array<ibv_sge, kBurst> sges_{};
  size_t count_ = 0;
  uint32_t qp_index_ = 0;
};

}  // namespace uroce::testpmd
