#include "roce/recovery/fair_share.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

/// The preamble, the FCS and the gap between frames.
constexpr uint32_t kFramingBytes = 24;
/// An interval outlasts a data centre's round trip, and lets each sender be seen.
constexpr Duration kShortestInterval = 1ms;
constexpr uint32_t kPacketsPerSender = 4;
/// A port counts as full within this much of its speed. A virtual port may run far above that.
constexpr double kTolerance = 0.02;
/// At this load, 1,000 paced senders of 4 KiB packets seldom make a queue of 200 kB.
constexpr double kLoad = 0.96;
/// The limit is lifted this long after the last overflow, since the port may be faster than it
/// says, and the senders may do as well without.
constexpr Duration kLimitPeriod = 1s;

}  // namespace

void FairShare::on_loss(uint32_t megabits_per_second, Time now) {
  port_rate_ = megabits_per_second / 1000.0;
  if (!is_measuring_.exchange(true, std::memory_order_relaxed)) interval_ = {.began_at = now};
  interval_.has_loss = true;
}

Duration FairShare::on_frame(Sender* sender, uint32_t frame_size, Time now) {
  if (now - interval_.began_at >= kShortestInterval &&
      interval_.packets >= kPacketsPerSender * interval_.senders) {
    end_interval(now);
  }
  const uint64_t bits = uint64_t{8} * (frame_size + kFramingBytes);
  interval_.bits += bits;
  if (sender == nullptr) return {};
  if (sender->interval_began_at != interval_.began_at) {
    *sender = {.interval_began_at = interval_.began_at};
    ++interval_.senders;
  }
  ++interval_.packets;
  ++sender->packets;
  const uint64_t before = std::exchange(sender->bits, sender->bits + bits);
  interval_.most_bits_of_a_sender = std::max(interval_.most_bits_of_a_sender, sender->bits);
  if (share_ == 0 || before > bits_before_telling_ || sender->bits <= bits_before_telling_)
    return {};
  ++interval_.told_senders;
  return Duration(std::llround(static_cast<double>(sender->bits) / sender->packets / share_));
}

void FairShare::end_interval(Time now) {
  const Interval past = std::exchange(interval_, {.began_at = now});
  const auto length = static_cast<double>((now - past.began_at).count());
  const double rate = static_cast<double>(past.bits) / length;
  const double goal = port_rate_ * kLoad;
  // The share never falls below this, though a peer that ignores it keeps the port full.
  const double equal = goal / std::max(past.senders, 1U);
  if (past.senders > 1 && past.has_loss && std::abs(rate - port_rate_) < port_rate_ * kTolerance) {
    // A full port does not show by how much the senders exceed it, so the fastest are halved.
    const double fastest = static_cast<double>(past.most_bits_of_a_sender) / length;
    share_ = std::max((share_ == 0 ? fastest : std::min(fastest, share_)) / 2, equal);
    limits_until_ = now + kLimitPeriod;
  } else if (share_ != 0 && now < limits_until_) {
    // The senders at the limit get what the others leave. They get half of it now, because they
    // may not have answered the last change yet.
    const double change = (goal - rate) / std::max(past.told_senders, 1U) / 2;
    share_ = std::max(std::min({share_ + change, share_ * 5 / 4, goal}), equal);
  } else {
    share_ = 0;
    is_measuring_.store(past.has_loss, std::memory_order_relaxed);
  }
  bits_before_telling_ = static_cast<uint64_t>(share_ * length / 4);
}

}  // namespace uroce::roce::recovery
