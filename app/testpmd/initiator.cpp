// Offers each plan to the target, and runs it.
#include "app/testpmd/linked_end.h"

namespace uroce::testpmd {
namespace {

class Initiator final : public LinkedEnd {
 public:
  Initiator(const Device& device, const Settings& settings)
      : LinkedEnd(device, settings, Role::kInitiator) {}

 private:
  void on_connected() override { offer_next(Clock::now()); }

  void offer_next(Instant now) {
    finish_.reset();
    if (outcome_.interrupted || outcome_.runs.size() == settings_.plans.size()) {
      hang_up(now);
      return;
    }
    Plan plan = settings_.plans[outcome_.runs.size()];
    plan.path_mtu = device_.choose_path_mtu(plan.path_mtu);
    prepare_run(plan);
  }

  void on_prepared() override {
    channel_.send(Offer{run_->plan(), run_->lanes().ids()});
    offered_ = true;
  }

  bool handle(const Message& message, Instant now) override {
    if (const auto* ready = std::get_if<Ready>(&message); ready && offered_) {
      offered_ = false;
      connect_run(channel_.path(), ready->ids);
      run_->start();
    } else if (const auto* result = std::get_if<Result>(&message); result && finish_) {
      merge(*finish_, *result);
      offer_next(now);
    } else if (std::holds_alternative<Stop>(message)) {
      outcome_.interrupted = true;
    } else {
      return false;
    }
    return true;
  }

  void tend_run(Instant now) override {
    run_->observe(now, /*aloud=*/!monitored());
    Traffic& traffic = run_->traffic();
    if (outcome_.interrupted || run_->age(now) >= settings_.duration.value_or(Interval::max())) {
      traffic.stop();
    }
    if (!traffic.finished()) return;
    const RunResult& result = end_run(now);
    finish_ = Finish{result.messages, result.checked_bytes,
                     static_cast<uint64_t>(result.elapsed.count())};
    channel_.send(*finish_);
  }

  void wind_down(Instant now) override {
    if (!connected()) hang_up(now);
  }

  /// Each is set from when it is sent until it is answered.
  bool offered_ = false;
  std::optional<Finish> finish_;
};

}  // namespace

std::unique_ptr<LinkedEnd> make_initiator(const Device& device, const Settings& settings) {
  return std::make_unique<Initiator>(device, settings);
}

}  // namespace uroce::testpmd
