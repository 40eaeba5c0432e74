#include "roce/recovery/response_pacer.h"

#include <algorithm>
#include <utility>

namespace uroce::roce::recovery {
namespace {

/// Half as much again as a requester sends at once, so that parts which come on time never wait.
constexpr uint32_t kResponseBurstBytes = 96 * 1024;
/// No spacing that a peer asks for may hold up the other QPs of its address for longer.
constexpr Duration kLongestResponseWait = std::chrono::milliseconds(100);
/// Each new try at pacing costs such a program about one nap.
constexpr int kSuspensionInNaps = 32;

}  // namespace

Departure ResponsePacer::schedule(uint32_t bytes, Duration spacing, Time now, Duration poll_gap,
                                  Duration lone_wait) {
  stop_clock_for_pause(now);
  const Time clock = now - paused_for_;
  if (spacing == Duration{}) return {now, clock};
  slack_ = spacing * kResponseBurstBytes / bytes;
  const Duration longest_wait = now < suspended_until_ ? Duration{} : kLongestResponseWait;
  const Time due = std::clamp(next_due_, clock - slack_, clock + longest_wait);
  next_due_ = due + spacing;
  // No more parts than a requester sends at once may have woken the engine, and so not have waited
  // at all. Any wait that was claimed for them would hide a queue from the requester.
  const bool has_piled_up = due > clock;
  return {now - (has_piled_up ? poll_gap : lone_wait), std::max(due, clock)};
}

Time ResponsePacer::leaves_at(const Departure& departure, Time now) {
  stop_clock_for_pause(now);
  const Time time = departure.due + paused_for_;
  if (time > now) awaited_ = std::min(awaited_, time);
  return time;
}

void ResponsePacer::stop_clock_for_pause(Time now) {
  if (awaited_ > now) return;
  const Duration late = now - std::exchange(awaited_, kNever) - slack_;
  const bool was_late = std::exchange(was_late_, late > Duration{});
  if (!was_late_) return;
  if (!was_late) {
    paused_for_ += late;
    return;
  }
  // A program that naps whenever a poll sends nothing is late for every departure. It would get one
  // burst for each nap, so it does better with no pacing.
  suspended_until_ = now + kSuspensionInNaps * std::min(late, kLongestResponseWait);
}

}  // namespace uroce::roce::recovery
