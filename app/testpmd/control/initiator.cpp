// Offers each plan to the target, and runs it.
#include "app/testpmd/control/negotiated_endpoint.h"

namespace uroce::testpmd {
namespace {

class Initiator final : public NegotiatedEndpoint {
 public:
  Initiator(const Device& device, const Settings& settings)
      : NegotiatedEndpoint(device, settings, Role::kInitiator) {}

 private:
  void on_connected() override { offer_next(Clock::now()); }

  void offer_next(Instant now) {
    finish_.reset();
    if (outcome_.interrupted || outcome_.runs.size() == settings_.plans.size()) {
      disconnect(now);
      return;
    }
    Plan plan = settings_.plans[outcome_.runs.size()];
    plan.path_mtu = device_.choose_path_mtu(plan.path_mtu);
    prepare_run(plan);
  }

  void on_prepared() override {
    channel_.send(Offer{run_->plan(), run_->qp_set().ids()});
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

  void step_run(Instant now) override {
    run_->observe(now, /*prints_progress=*/!monitored());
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

  void on_interrupt(Instant now) override {
    if (!connected()) disconnect(now);
  }

  /// Each is set from when it is sent until it is answered.
  bool offered_ = false;
  std::optional<Finish> finish_;
};

}  // namespace

std::unique_ptr<NegotiatedEndpoint> make_initiator(const Device& device, const Settings& settings) {
  return std::make_unique<Initiator>(device, settings);
}

}  // namespace uroce::testpmd
