#include "app/testpmd/control/endpoint.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "app/testpmd/base/console.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

constexpr uint32_t kStepsPerClockRead = 64;
constexpr auto kTick = std::chrono::milliseconds(1);
constexpr auto kNap = std::chrono::microseconds(100);
constexpr auto kGraceAfterInterrupt = std::chrono::seconds(1);
constexpr auto kQuietAfterFailure = std::chrono::milliseconds(20);
constexpr auto kLimitAfterFailure = std::chrono::milliseconds(500);

}  // namespace

Endpoint::Endpoint(const Device& device, const Settings& settings, Role role)
    : device_(device), settings_(settings), role_(role) {}

void Endpoint::drive(std::initializer_list<Endpoint*> ends) noexcept {
  while (!std::ranges::all_of(ends, &Endpoint::done_)) {
    Pace pace = Pace::kIdle;
    for (Endpoint* end : ends) {
      try {
        if (!end->done_) pace = std::max(pace, end->step());
      } catch (const std::exception& error) {
        end->fail(error);
      }
    }
    if (pace == Pace::kIdle) std::this_thread::sleep_for(kNap);
    // The peer may be waiting for this very CPU.
    if (pace == Pace::kStalled) std::this_thread::yield();
  }
}

Outcome Endpoint::take_outcome() {
  if (timed_out_) {
    outcome_.error += "\n  ";
    outcome_.error += link_was_up_ ? explain_timeout() : std::string(kLinkIsDown);
  }
  outcome_.ends.push_back({role_, device_.counters()});
  return std::move(outcome_);
}

void Endpoint::connect_run(const ibv_ah_attr& path, const QpSetIds& remote) {
  run_->connect(path, remote);
  if (monitored()) monitor_->on_connected(path.grh.dgid, run_->qp_set());
}

RunResult& Endpoint::end_run(Instant now) {
  traffic_ = nullptr;
  return outcome_.runs.emplace_back(run_->end(now));
}

void Endpoint::close(Instant now, Interval quiet, Interval limit) {
  if (running()) end_run(now);
  closing_ = Closing{quiet, now, now + limit};
  notify_peer();
}

Endpoint::Pace Endpoint::step() {
  if (traffic_ == nullptr) {
    moved_ = uroce_poll(device_.context()) > 0;
    return tick(Clock::now());
  }
  if (traffic_->step()) {
    moved_ = true;
    if (traffic_->finished()) return tick(Clock::now());
  }
  if (++steps_ % kStepsPerClockRead != 0) return Pace::kBusy;
  const Instant now = Clock::now();
  return now < next_tick_ ? Pace::kBusy : tick(now);
}

Endpoint::Pace Endpoint::tick(Instant now) {
  next_tick_ = now + kTick;
  if (!closing_ && (monitored() ? monitor_->stop_asked() : interrupted())) handle_interrupt(now);
  if (monitored() && running() && now >= next_sample_) {
    next_sample_ = now + Monitor::kPeriod;
    monitor_->publish(run_->result(now));
  }
  if (closing_) {
    linger(now);
  } else {
    advance(now);
  }
  traffic_ = running() ? &run_->traffic() : nullptr;
  if (std::exchange(moved_, false)) return Pace::kBusy;
  return running() ? Pace::kStalled : Pace::kIdle;
}

void Endpoint::handle_interrupt(Instant now) {
  if (!interrupted_at_) {
    interrupted_at_ = now;
    outcome_.interrupted = true;
    on_interrupt(now);
  } else if (now - *interrupted_at_ > kGraceAfterInterrupt) {
    close(now, kQuietAfterFailure, kLimitAfterFailure);
  }
}

void Endpoint::linger(Instant now) {
  if (!peer_was_notified(now) || moved_) closing_->quiet_since = now;
  done_ = now >= std::min(closing_->quiet_since + closing_->quiet, closing_->limit);
}

void Endpoint::fail(const std::exception& error) noexcept {
  if (closing_) {
    // The outcome is settled, and the peer may rightly be gone.
    done_ = true;
    return;
  }
  const auto* refusal = dynamic_cast<const Error*>(&error);
  timed_out_ = refusal != nullptr && refusal->code() == ETIMEDOUT;
  try {
    outcome_.error = error.what();
    link_was_up_ = device_.link_is_up();
    close(Clock::now(), kQuietAfterFailure, kLimitAfterFailure);
    run_.reset();
  } catch (const std::exception&) {
    done_ = true;
  }
}

}  // namespace uroce::testpmd
