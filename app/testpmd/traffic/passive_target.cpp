// Keeps the device moving under READs, atomics and unchecked WRITEs, and counts them by the QPs'
// sequence numbers.
#include <algorithm>

#include "app/testpmd/traffic/pattern.h"
#include "app/testpmd/traffic/traffic.h"

namespace uroce::testpmd {
namespace {

class PassiveTarget final : public Traffic {
 public:
  explicit PassiveTarget(const QpSet& qp_set)
      : qp_set_(qp_set),
        plan_(qp_set.plan()),
        layout_(layout_of(plan_, Role::kTarget)),
        progress_(plan_.qps) {
    if (!plan_.check || plan_.family() != Family::kRead) return;
    for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) {
      for (uint32_t slot = 0; slot < layout_.slots; ++slot) {
        pattern_of(plan_, layout_, qp_index, slot)
            .fill(qp_set.slot(layout_.offset(qp_index, slot)));
      }
    }
  }

  bool step() override { return uroce_poll(qp_set_.send_cq()->context) > 0; }

  // A long READ may come in parts that each add to the MSN, but its PSNs are the same however it
  // is cut.
  void update_totals() override {
    const bool by_psn = plan_.family() == Family::kRead;
    const uint32_t per_message =
        by_psn ? std::max((plan_.size + plan_.path_mtu - 1) / plan_.path_mtu, 1U) : 1;
    uint64_t messages = 0;
    for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) {
      uroce_qp_status status{.size = sizeof(uroce_qp_status)};
      must(uroce_query_qp_status(qp_set_.qp(qp_index), &status), "query a QP");
      if (status.vendor_err != 0) {
        fail_completion({.status = IBV_WC_GENERAL_ERR,
                         .vendor_err = status.vendor_err,
                         .qp_num = qp_set_.qp(qp_index)->qp_num});
      }
      const uint32_t sequence = by_psn ? status.expected_psn - qp_set_.remote().psn : status.msn;
      uint64_t& progress = progress_[qp_index];
      progress += (sequence - progress) & kMask24;
      messages += progress / per_message;
    }
    totals_.messages = messages;
  }

  void verify_count(uint64_t messages) override {
    update_totals();
    if (!plan_.check || plan_.family() != Family::kAtomic) return;
    uint64_t sum = 0;
    for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) {
      sum += load<uint64_t>(qp_set_.slot(layout_.offset(qp_index, 0)).data());
    }
    if (sum != messages) {
      refuse(EBADMSG, "the data check failed: ", messages, " atomics counted up to ", sum);
    }
  }

 private:
  const QpSet& qp_set_;
  const Plan plan_;
  const Layout layout_;
  /// How far each QP's PSN or MSN has advanced, without wrapping.
  std::vector<uint64_t> progress_;
};

}  // namespace

std::unique_ptr<Traffic> make_passive_target(const QpSet& qp_set) {
  return std::make_unique<PassiveTarget>(qp_set);
}

}  // namespace uroce::testpmd
