// An end whose QP numbers, PSNs and key were set by hand.
#include <fmt/core.h>

#include <numeric>

#include "app/testpmd/base/console.h"
#include "app/testpmd/control/endpoint.h"

namespace uroce::testpmd {
namespace {

class ManualEndpoint final : public Endpoint {
 public:
  ManualEndpoint(const Device& device, const Settings& settings)
      : Endpoint(device, settings, settings.role) {
    const Plan& plan = settings.plans.front();
    create_run(plan, settings.local);
    while (!run_->fault_in()) continue;

    const FixedIds& fixed = settings.remote;
    QpSetIds remote{std::vector<uint32_t>(plan.qps), fixed.psn, fixed.rkey.value_or(0),
                    fixed.address};
    std::iota(remote.qps.begin(), remote.qps.end(), fixed.first_qp);
    connect_run(device.path_to(*settings.peer), remote);

    const QpSetIds& ids = run_->qp_set().ids();
    std::string line = fmt::format("ready: QP {:#x}, PSN {:#x}", ids.qps.front(), ids.psn);
    if (role_ == Role::kTarget) {
      line += fmt::format(", R_Key {:#x} for {} bytes at {:#x}", ids.rkey,
                          layout_of(plan, role_).end, ids.address);
      run_->start();
    }
    note(line);
    last_progress_ = Clock::now();
  }

 private:
  void advance(Instant now) override {
    if (!running()) return start(now);
    observe_run(now, /*prints_progress=*/role_ == Role::kInitiator || messages_ > 0);
    if (const uint64_t messages = run_->messages(); messages != messages_) {
      if (messages_ == 0 && role_ == Role::kTarget) run_->restart_clock(now);
      messages_ = messages;
      last_progress_ = now;
    }
    if (role_ == Role::kTarget) return step_target(now);
    if (run_->source_is_done()) return conclude(now);
    if (now - last_progress_ > settings_.timeout) fail_on_timeout();
  }

  void on_interrupt(Instant now) override {
    if (role_ == Role::kTarget || !running()) conclude(now);
  }

  [[nodiscard]] std::string explain_timeout() const override {
    return "check that the peer is running, and that the two ends agree on the addresses, QP "
           "numbers, PSNs and --path-mtu";
  }

  void start(Instant now) {
    if (device_.link_is_up()) {
      run_->start();
      last_progress_ = now;
    }
    if (now - last_progress_ > settings_.timeout) refuse(ENETDOWN, kLinkIsDown);
  }

  void step_target(Instant now) {
    const Plan& plan = run_->plan();
    const bool silent = now - last_progress_ > settings_.timeout;
    // Plain UC WRITEs pass unseen, so there is no first message to wait for.
    if (messages_ == 0 && (plan.reliable() || plan.notifies())) {
      if (silent && settings_.timeout_given) fail_on_timeout();
      return;
    }
    const bool counting = plan.count != 0;
    if (counting && silent && plan.reliable()) fail_on_timeout();
    if ((counting && (messages_ >= plan.count || silent)) ||
        run_->age(now) >= settings_.run.duration.value_or(Interval::max())) {
      conclude(now);
    }
  }

  void conclude(Instant now) {
    const Plan& plan = run_->plan();
    constexpr auto kQuiet = std::chrono::milliseconds(100);
    if (role_ == Role::kInitiator) return close(now, kQuiet, settings_.timeout);
    RunResult& result = end_run(messages_ > 0 ? last_progress_ : now);
    if (!plan.reliable() && plan.count != 0 && !outcome_.interrupted) {
      result.lost = plan.count - std::min(plan.count, result.messages);
    }
    // If the last acknowledgement was lost, the request comes again after a timeout or two.
    close(now, 3 * timer_interval(plan.qp_timeout),
          outcome_.interrupted ? Interval::zero() : settings_.timeout);
  }

  [[noreturn]] void fail_on_timeout() const {
    refuse(ETIMEDOUT,
           fmt::format("no message was completed for {:g} s; {} were completed before that",
                       seconds(settings_.timeout), messages_));
  }

  uint64_t messages_ = 0;
  /// When `messages_` last grew, or the wait for the first began.
  Instant last_progress_;
};

}  // namespace

std::unique_ptr<Endpoint> make_manual_endpoint(const Device& device, const Settings& settings) {
  return std::make_unique<ManualEndpoint>(device, settings);
}

}  // namespace uroce::testpmd
