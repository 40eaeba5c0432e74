// The QPs, completion queue and memory that one end needs for one run.
#pragma once

#include <optional>
#include <vector>

#include "app/testpmd/base/device.h"

namespace uroce::testpmd {

inline constexpr uint32_t kLargest24Bit = 0xffffff;

/// What one end must know of the other's QPs.
struct QpSetIds {
  std::vector<uint32_t> qps;
  /// Of the first request that each QP sends.
  uint32_t psn = 0;
  /// The target's memory.
  uint32_t rkey = 0;
  uint64_t address = 0;
};

/// Ids that are set by hand. The device chooses a QP number or key that is not.
struct FixedIds {
  /// The QPs' QP numbers count up from this one.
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
  [[nodiscard]] ibv_cq* cq() const { return cq_.get(); }
  [[nodiscard]] ibv_qp* qp(uint32_t qp_index) const { return qps_[qp_index].get(); }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// The slot of the QP's message with this number.
  [[nodiscard]] MutableBytes slot(uint32_t qp_index, uint64_t number) const {
    return buffer_.bytes().subspan(layout_.offset(qp_index, number), plan_.size);
  }
  [[nodiscard]] ibv_sge sge(uint32_t qp_index, uint64_t number) const {
    return buffer_.sge(layout_.offset(qp_index, number), plan_.size);
  }

 private:
  void expose_memory();

  const Device& device_;
  Plan plan_;
  Role role_;
  FixedIds fixed_;
  Layout layout_;
  Buffer buffer_;
  size_t faulted_in_ = 0;
  Mr exposed_;
  Cq cq_;
  std::vector<Qp> qps_;
  std::vector<Qp> idle_qps_;
  QpSetIds ids_;
  QpSetIds remote_;
};

}  // namespace uroce::testpmd
