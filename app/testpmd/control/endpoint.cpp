#include "app/testpmd/control/endpoint.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "app/testpmd/base/console.h"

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

void Endpoint::drive(const std::vector<Endpoint*>& ends) noexcept {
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
  if (std::exchange(timed_out_, false)) {
    outcome_.error += "\n  " + (link_was_up_ ? explain_timeout() : std::string(kLinkIsDown));
  }
  // At the prompt, either end's `stop` is the usual end of a run.
  const bool peer_stopped = outcome_.interrupted && !interrupted() && !settings_.prompt.wanted();
  if (peer_stopped && role_ == Role::kInitiator && outcome_.error.empty())
    outcome_.error = "the target was interrupted, so the runs are incomplete";
  for (const RunResult& run : outcome_.runs) {
    if (!outcome_.error.empty() || !run.plan.sends(role_) || run.held_rate()) continue;
    outcome_.error = "the traffic fell more than 2% short of its rate: ask for a lower --rate";
  }
  const Record counters = device_.counters();
  outcome_.ends.push_back({role_, counters.since(std::exchange(counters_reported_, counters))});
  return std::exchange(outcome_, {});
}

void Endpoint::create_run(Plan plan, const FixedIds& ids) {
  plan.path_mtu = device_.choose_path_mtu(plan.path_mtu);
  validate(plan);
  run_.emplace(device_, plan, role_, ids);
}

void Endpoint::connect_run(const ibv_ah_attr& path, const QpSetIds& remote) {
  run_->connect(path, remote);
  if (on_run_connected) on_run_connected(path.grh.dgid, run_->qp_set());
}

void Endpoint::observe_run(Instant now, bool prints_progress) {
  run_->observe(now, settings_, prints_progress && !settings_.prompt.wanted());
  const bool time_is_up = run_->age(now) >= settings_.run.duration.value_or(Interval::max());
  if (outcome_.interrupted || (role_ == Role::kInitiator && time_is_up)) run_->stop();
}

RunResult& Endpoint::end_run(Instant now) { return outcome_.runs.emplace_back(run_->end(now)); }

void Endpoint::close(Instant now, Interval quiet, Interval limit) {
  if (running()) end_run(now);
  closing_ = Closing{quiet, now, now + limit};
  notify_peer();
}

Endpoint::Pace Endpoint::step() {
  if (!running()) {
    moved_ = uroce_poll(device_.context()) > 0;
    return tick(Clock::now());
  }
  if (run_->step()) {
    moved_ = true;
    if (run_->source_is_done()) return tick(Clock::now());
  }
  if (++steps_ % kStepsPerClockRead != 0) return Pace::kBusy;
  const Instant now = Clock::now();
  return now < next_tick_ ? Pace::kBusy : tick(now);
}

Endpoint::Pace Endpoint::tick(Instant now) {
  next_tick_ = now + kTick;
  const bool at_prompt = settings_.prompt.wanted();
  if (!closing_ && (at_prompt ? stop_asked_.load() : interrupted())) handle_interrupt(now);
  if (at_prompt && running() && now >= next_sample_) publish_sample(now);
  closing_ ? linger(now) : advance(now);
  if (std::exchange(moved_, false)) return Pace::kBusy;
  return running() ? Pace::kStalled : Pace::kIdle;
}

void Endpoint::publish_sample(Instant now) {
  next_sample_ = now + kSamplePeriod;
  RunResult run = run_->result(now);
  const std::scoped_lock lock(sample_mutex_);
  const std::optional<RunResult>& last = sample_.run;
  const bool goes_on = last && last->elapsed < run.elapsed && last->messages <= run.messages;
  sample_.rate =
      goes_on ? rate_of(run.messages - last->messages, run.plan.size, run.elapsed - last->elapsed)
              : run.rate();
  sample_.run = std::move(run);
}

Endpoint::Sample Endpoint::sample() const {
  const std::scoped_lock lock(sample_mutex_);
  return sample_;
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
  if (now >= std::min(closing_->quiet_since + closing_->quiet, closing_->limit)) finish();
}

void Endpoint::finish() {
  done_ = !settings_.run.keep_serving || interrupted_at_ || !listen_again();
  if (!done_) closing_.reset();
}

void Endpoint::fail(const std::exception& error) noexcept {
  try {
    // The outcome is then settled, and the peer may rightly be gone.
    if (closing_) return finish();
    const auto* refusal = dynamic_cast<const Error*>(&error);
    timed_out_ = refusal != nullptr && refusal->code() == ETIMEDOUT;
    outcome_.error = error.what();
    link_was_up_ = device_.link_is_up();
    close(Clock::now(), kQuietAfterFailure, kLimitAfterFailure);
    run_.reset();
  } catch (const std::exception&) {
    done_ = true;
  }
}

}  // namespace uroce::testpmd
