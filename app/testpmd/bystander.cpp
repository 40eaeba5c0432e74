// Keeps the device moving under READs, atomics and unchecked WRITEs, and counts them by the QPs'
// message sequence numbers.
#include "app/testpmd/pattern.h"
#include "app/testpmd/traffic.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

class Bystander final : public Traffic {
 public:
  explicit Bystander(const Lanes& lanes)
      : lanes_(lanes), plan_(lanes.plan()), context_(lanes.cq()->context), msns_(plan_.qps) {
    if (!plan_.check || plan_.family() != Family::kRead) return;
    for (uint32_t lane = 0; lane < plan_.qps; ++lane) {
      for (uint32_t slot = 0; slot < lanes.layout().slots; ++slot) {
        pattern_of(plan_, lanes.layout(), lane, slot).fill(lanes.slot(lane, slot));
      }
    }
  }

  bool step() override { return uroce_poll(context_) > 0; }

  void survey() override {
    for (uint32_t lane = 0; lane < plan_.qps; ++lane) {
      uroce_qp_status status{.size = sizeof(uroce_qp_status)};
      must(uroce_query_qp_status(lanes_.qp(lane), &status), "query a QP");
      if (status.vendor_err != 0) {
        fail_completion({.status = IBV_WC_GENERAL_ERR,
                         .vendor_err = status.vendor_err,
                         .qp_num = lanes_.qp(lane)->qp_num});
      }
      totals_.messages += (status.msn - msns_[lane]) & kLargest24Bit;
      msns_[lane] = status.msn;
    }
  }

  void settle(uint64_t messages) override {
    survey();
    if (!plan_.check || plan_.family() != Family::kAtomic) return;
    uint64_t sum = 0;
    for (uint32_t lane = 0; lane < plan_.qps; ++lane) {
      sum += load<uint64_t>(lanes_.slot(lane, 0).data());
    }
    if (sum != messages) {
      refuse(EBADMSG, "the data check failed: ", messages, " atomics counted up to ", sum);
    }
  }

 private:
  const Lanes& lanes_;
  const Plan plan_;
  ibv_context* context_;
  std::vector<uint32_t> msns_;
};

}  // namespace

std::unique_ptr<Traffic> make_bystander(const Lanes& lanes) {
  return std::make_unique<Bystander>(lanes);
}

}  // namespace uroce::testpmd
