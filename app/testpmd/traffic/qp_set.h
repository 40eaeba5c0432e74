// The QPs, completion queues and memory that one end needs for one run.
#pragma once

#include "app/testpmd/base/device.h"
#include "app/testpmd/traffic/plan.h"
#include "roce/wire/ids.h"

namespace uroce::testpmd {

/// What one end must know of the other's QPs.
struct QpSetIds {
  std::vector<uint32_t> qps;
  /// Of the first request that each QP sends.
  uint32_t psn = 0;
  /// The memory that the peer may read and write.
  uint32_t rkey = 0;
  uint64_t address = 0;
};

/// Ids that are set by hand. The device chooses a QP number or key that is not.
struct FixedIds {
  /// The QP numbers count up from this one.
  uint32_t first_qp = 0;
  uint32_t psn = 0;
  std::optional<uint32_t> rkey;
  uint64_t address = 0;
};

class QpSet {
 public:
  QpSet(const Device& device, const Plan& plan, Role role, const FixedIds& fixed);

  /// Faults in some more of the memory, and returns true once it is all in and registered. Doing
  /// it at once could leave the device unpolled for seconds.
  bool fault_in();

  void connect(ibv_ah_attr path, const QpSetIds& remote);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const QpSetIds& ids() const { return ids_; }
  [[nodiscard]] const QpSetIds& remote() const { return remote_; }
  [[nodiscard]] ibv_qp* qp(uint32_t qp_index) const { return qps_[qp_index].get(); }
  /// These two are one queue, unless the run is bidirectional.
  [[nodiscard]] ibv_cq* send_cq() const { return send_cq_.get(); }
  [[nodiscard]] ibv_cq* receive_cq() const { return receive_cq_ ? receive_cq_.get() : send_cq(); }
  /// These two are null unless the plan needs them.
  [[nodiscard]] ibv_srq* srq() const { return srq_.get(); }
  [[nodiscard]] ibv_ah* address_handle() const { return address_handle_.get(); }

  /// The memory of the message at this offset, which comes from a Layout.
  [[nodiscard]] MutableBytes slot(uint64_t offset) const {
    return buffer_.bytes().subspan(offset, plan_.size);
  }
  [[nodiscard]] ibv_sge sge(uint64_t offset) const { return buffer_.sge(offset, plan_.size); }

 private:
  void expose_memory();

  const Device& device_;
  Plan plan_;
  Role role_;
  FixedIds fixed_;

  Buffer buffer_;
  size_t faulted_in_ = 0;
  Mr exposed_;
  Cq send_cq_;
  Cq receive_cq_;
  Handle<ibv_srq, uroce_destroy_srq> srq_;
  Handle<ibv_ah, uroce_destroy_ah> address_handle_;
  std::vector<Qp> qps_;
  std::vector<Qp> idle_qps_;
  QpSetIds ids_;
  QpSetIds remote_;
};

}  // namespace uroce::testpmd
