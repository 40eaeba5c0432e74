// The QPs, completion queue and memory that one end needs for one run. A lane is one QP with its
// share of the memory.
#pragma once

#include <optional>
#include <vector>

#include "app/testpmd/device.h"

namespace uroce::testpmd {

inline constexpr uint32_t kLargest24Bit = 0xffffff;

/// What one end must know of the other's lanes.
struct LaneIds {
  std::vector<uint32_t> qps;
  /// Of the first request that each QP sends.
  uint32_t psn = 0;
  /// The target's memory.
  uint32_t rkey = 0;
  uint64_t address = 0;
};

/// Ids that are set by hand. The device chooses a QP number or key that is not.
struct FixedIds {
  /// The lanes' QP numbers count up from this one.
  uint32_t first_qp = 0;
  uint32_t psn = 0;
  std::optional<uint32_t> rkey;
  uint64_t address = 0;
};

class Lanes {
 public:
  Lanes(const Device& device, const Plan& plan, Role role, const FixedIds& fixed);

  /// Faults in some more of the memory, and returns true once it is all in and registered. Doing
  /// it at once could leave the device unpolled for seconds.
  bool warm();

  void connect(ibv_ah_attr path, const LaneIds& remote);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const LaneIds& ids() const { return ids_; }
  [[nodiscard]] const LaneIds& remote() const { return remote_; }
  [[nodiscard]] ibv_cq* cq() const { return cq_.get(); }
  [[nodiscard]] ibv_qp* qp(uint32_t lane) const { return qps_[lane].get(); }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// The slot of the lane's message with this number.
  [[nodiscard]] MutableBytes slot(uint32_t lane, uint64_t number) const {
    return buffer_.bytes().subspan(layout_.offset(lane, number), plan_.size);
  }
  [[nodiscard]] ibv_sge piece(uint32_t lane, uint64_t number) const {
    return buffer_.piece(layout_.offset(lane, number), plan_.size);
  }

 private:
  void expose_memory();

  const Device& device_;
  Plan plan_;
  Role role_;
  FixedIds fixed_;
  Layout layout_;
  Buffer buffer_;
  size_t warmed_ = 0;
  Mr exposed_;
  Cq cq_;
  std::vector<Qp> qps_;
  std::vector<Qp> idle_qps_;
  LaneIds ids_;
  LaneIds remote_;
};

}  // namespace uroce::testpmd
