#include "app/testpmd/traffic/run.h"

#include <fmt/core.h>

#include "app/testpmd/base/console.h"

namespace uroce::testpmd {

using std::chrono::floor;

Run::Run(const Device& device, const Plan& plan, Role role, const FixedIds& fixed)
    : device_(device), role_(role), qp_set_(device, plan, role, fixed) {}

void Run::connect(const ibv_ah_attr& path, const QpSetIds& remote) {
  traffic_ = make_traffic(qp_set_, role_);
  qp_set_.connect(path, remote);
}

void Run::start() {
  // With one seed, the two directions would suffer in step.
  device_.impair(plan().faults, role_ == Role::kInitiator ? plan().seed : ~plan().seed);
  running_ = true;
  restart_clock(Clock::now());
}

void Run::restart_clock(Instant now) { began_ = last_printed_ = now; }

void Run::observe(Instant now, bool prints_progress) {
  constexpr auto kUpdateTimePerQp = std::chrono::microseconds(20);
  if (now >= next_update_) {
    traffic_->update_totals();
    next_update_ = now + kUpdateTimePerQp * plan().qps;
  }
  const auto second = floor<std::chrono::seconds>(age(now));
  if (!prints_progress || second <= floor<std::chrono::seconds>(age(last_printed_))) return;
  const uint64_t messages = traffic_->totals().messages;
  const Rate rate = rate_of(messages - messages_printed_, plan().size, now - last_printed_);
  note(fmt::format("{:<12} {:>8} B {:>5} s {:>9.3f} Mmsg/s {:>8.2f} Gb/s", plan().name(),
                   plan().size, second.count(), rate.messages_per_second / 1e6,
                   rate.gigabits_per_second));
  last_printed_ = now;
  messages_printed_ = messages;
}

RunResult Run::end(Instant now) {
  running_ = false;
  device_.impair({}, 0);
  return result(now);
}

RunResult Run::result(Instant now) const {
  const Totals& totals = traffic_->totals();
  return {.plan = plan(),
          .messages = totals.messages,
          .checked_bytes = totals.checked_bytes,
          .elapsed = age(now),
          .latency = totals.latency};
}

}  // namespace uroce::testpmd
