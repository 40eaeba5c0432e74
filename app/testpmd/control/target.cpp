// Serves whatever runs the initiator offers.
#include "app/testpmd/base/console.h"
#include "app/testpmd/control/negotiated_endpoint.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

class Target final : public NegotiatedEndpoint {
 public:
  Target(const Device& device, const Settings& settings)
      : NegotiatedEndpoint(device, settings, Role::kTarget) {}

 private:
  [[nodiscard]] bool prints_progress() const {
    return settings_.mode != Mode::kInProcess && !monitored();
  }

  void on_connected() override {
    if (prints_progress()) note(text("connected to ", Address(channel_.path().grh.dgid).str()));
  }

  bool handle(const Message& message, Instant now) override {
    if (const auto* offer = std::get_if<Offer>(&message); offer && !run_) {
      accept(*offer);
    } else if (const auto* finish = std::get_if<Finish>(&message); finish && running()) {
      conclude(*finish, now);
    } else {
      return false;
    }
    return true;
  }

  void accept(const Offer& offer) {
    Plan plan = offer.plan;
    validate(plan);
    plan.path_mtu = device_.choose_path_mtu(plan.path_mtu);
    prepare_run(plan);
    remote_ = offer.ids;
  }

  void on_prepared() override {
    connect_run(channel_.path(), remote_);
    channel_.send(Ready{run_->qp_set().ids()});
    // The answer leaves before the impairment begins.
    uroce_poll(device_.context());
    run_->start();
  }

  void conclude(const Finish& finish, Instant now) {
    run_->traffic().verify_count(finish.messages);
    const RunResult& ours = end_run(now);
    const Result result{ours.messages, ours.checked_bytes};
    merge(finish, result);
    channel_.send(result);
    run_.reset();
  }

  void step_run(Instant now) override { run_->observe(now, prints_progress()); }

  void on_interrupt(Instant now) override {
    if (connected()) {
      channel_.send(Stop{});
    } else {
      disconnect(now);
    }
  }

  QpSetIds remote_;
};

}  // namespace

std::unique_ptr<NegotiatedEndpoint> make_target(const Device& device, const Settings& settings) {
  return std::make_unique<Target>(device, settings);
}

}  // namespace uroce::testpmd
