// Serves whatever runs the initiator offers.
#include "app/testpmd/console.h"
#include "app/testpmd/linked_end.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

class Target final : public LinkedEnd {
 public:
  Target(const Device& device, const Settings& settings)
      : LinkedEnd(device, settings, Role::kTarget) {}

 private:
  [[nodiscard]] bool aloud() const { return settings_.mode != Mode::kInProcess && !monitored(); }

  void on_connected() override {
    if (aloud()) note(text("connected to ", Address(channel_.path().grh.dgid).str()));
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
    channel_.send(Ready{run_->lanes().ids()});
    // The answer leaves before the impairment begins.
    uroce_poll(device_.context());
    run_->start();
  }

  void conclude(const Finish& finish, Instant now) {
    run_->traffic().settle(finish.messages);
    const RunResult& ours = end_run(now);
    const Result result{ours.messages, ours.checked_bytes};
    merge(finish, result);
    channel_.send(result);
    run_.reset();
  }

  void tend_run(Instant now) override { run_->observe(now, aloud()); }

  void wind_down(Instant now) override {
    if (connected()) {
      channel_.send(Stop{});
    } else {
      hang_up(now);
    }
  }

  LaneIds remote_;
};

}  // namespace

std::unique_ptr<LinkedEnd> make_target(const Device& device, const Settings& settings) {
  return std::make_unique<Target>(device, settings);
}

}  // namespace uroce::testpmd
