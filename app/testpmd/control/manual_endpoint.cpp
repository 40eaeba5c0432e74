#include "app/testpmd/control/manual_endpoint.h"

#include <fmt/core.h>

#include <numeric>

#include "app/testpmd/base/console.h"

namespace uroce::testpmd {

ManualEndpoint::ManualEndpoint(const Device& device, const Settings& settings)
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
    line += fmt::format(", R_Key {:#x} for {} bytes at {:#x}", ids.rkey, layout_of(plan, role_).end,
                        ids.address);
    run_->start();
  }
  note(line);
  last_progress_ = Clock::now();
}

void ManualEndpoint::advance(Instant now) {
  if (!running()) return start(now);
  observe_run(now, /*prints_progress=*/role_ == Role::kInitiator || messages_ > 0);
  if (const uint64_t messages = run_->messages(); messages != messages_) {
    if (messages_ == 0 && role_ == Role::kTarget) run_->restart_clock(now);
    messages_ = messages;
    last_progress_ = now;
  }
  if (role_ == Role::kInitiator) return step_initiator(now);
  step_target(now);
}

void ManualEndpoint::on_interrupt(Instant now) {
  if (role_ == Role::kTarget || !running()) conclude(now);
}

std::string ManualEndpoint::explain_timeout() const {
  return "check that the peer is running, and that the two ends agree on the addresses, QP "
         "numbers, PSNs and --path-mtu";
}

void ManualEndpoint::start(Instant now) {
  if (!device_.link_is_up() && now - last_progress_ > settings_.timeout)
    refuse(ENETDOWN, kLinkIsDown);
  if (!device_.link_is_up()) return;
  run_->start();
  last_progress_ = now;
}

void ManualEndpoint::step_initiator(Instant now) {
  if (run_->source_is_done()) return conclude(now);
  if (now - last_progress_ > settings_.timeout) fail_on_timeout();
}

void ManualEndpoint::step_target(Instant now) {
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

void ManualEndpoint::conclude(Instant now) {
  const Plan& plan = run_->plan();
  if (role_ == Role::kInitiator)
    return close(now, std::chrono::milliseconds(100), settings_.timeout);
  RunResult& result = end_run(messages_ > 0 ? last_progress_ : now);
  if (!plan.reliable() && plan.count != 0 && !outcome_.interrupted) {
    result.lost = plan.count - std::min(plan.count, result.messages);
  }
  // If the last acknowledgement was lost, the request comes again after a timeout or two.
  close(now, 3 * timer_interval(plan.qp_timeout),
        outcome_.interrupted ? Interval::zero() : settings_.timeout);
}

void ManualEndpoint::fail_on_timeout() const {
  refuse(ETIMEDOUT, fmt::format("no message was completed for {:g} s, after {} had been",
                                seconds(settings_.timeout), messages_));
}

}  // namespace uroce::testpmd
