#include "roce/recovery/fair_share.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "roce/wire/inet.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

/// An interval outlasts a data centre's round trip, and lets each sender be seen.
constexpr Duration kShortestInterval = 1ms;
constexpr uint32_t kPacketsPerSender = 4;
/// A port counts as full within this much of its speed.
constexpr double kTolerance = 0.02;
/// A real port exceeds its speed only while its receive ring drains. One that does so for this many
/// intervals is virtual, and the speed that it states means nothing.
constexpr uint32_t kMostIntervalsOverSpeed = 8;
/// At this load, 1,000 paced senders of 4 KiB packets seldom make a queue of 200 kB.
constexpr double kLoad = 0.96;
/// The limit is lifted this long after the last overflow, since the senders may do as well without.
constexpr Duration kLimitPeriod = 1s;

double rate_of(uint64_t bits, Duration time) {
  return static_cast<double>(bits) / static_cast<double>(time.count());
}

}  // namespace

FairShare::Host& FairShare::join(const IpAddress& address) {
  Host& host = hosts_[address];
  ++host.engines;
  has_several_hosts_ = hosts_.size() > 1;
  return host;
}

void FairShare::leave(const IpAddress& address) {
  const auto host = hosts_.find(address);
  if (--host->second.engines == 0) hosts_.erase(host);
  has_several_hosts_ = hosts_.size() > 1;
}

void FairShare::on_loss(uint32_t megabits_per_second, Time now) {
  if (std::exchange(megabits_per_second_, megabits_per_second) != megabits_per_second) {
    intervals_over_speed_ = 0;
  }
  if (!has_several_hosts() || intervals_over_speed_ >= kMostIntervalsOverSpeed) return;
  if (!is_measuring_.exchange(true, std::memory_order_relaxed)) interval_ = {.began_at = now};
  interval_.has_loss = true;
}

Duration FairShare::on_frame(Sender* sender, uint32_t frame_size, Time now) {
  const bool has_seen_all = interval_.packets >= kPacketsPerSender * interval_.senders;
  if (now - interval_.began_at >= (has_seen_all ? kShortestInterval : kLimitPeriod)) {
    end_interval(now);
  }
  const uint64_t bits = uint64_t{8} * (frame_size + wire::kFramingBytes);
  interval_.bits += bits;
  if (sender == nullptr) return {};
  if (sender->interval_began_at != interval_.began_at) {
    *sender = {.interval_began_at = interval_.began_at, .spacing = sender->spacing};
    ++interval_.senders;
  }
  ++interval_.packets;
  ++sender->packets;
  sender->bits += bits;
  interval_.most_bits_of_a_sender = std::max(interval_.most_bits_of_a_sender, sender->bits);
  if (share_ == 0 || sender->is_told) return {};
  // A sender whose packets have become smaller is held back by its old spacing, far under the
  // share.
  sender->is_told = rate_of(sender->bits, last_length_) > share_ / 4 ||
                    sender->packets * sender->spacing > last_length_ / 4;
  if (!sender->is_told) return {};
  ++interval_.told_senders;
  const double packet_bits = static_cast<double>(sender->bits) / sender->packets;
  return sender->spacing = Duration(std::llround(packet_bits / share_));
}

void FairShare::end_interval(Time now) {
  const Interval past = std::exchange(interval_, {.began_at = now});
  last_length_ = now - past.began_at;
  const double rate = rate_of(past.bits, last_length_);
  const double speed = megabits_per_second_ / 1000.0;
  const bool is_over_speed = rate > speed * (1 + kTolerance);
  intervals_over_speed_ = is_over_speed ? intervals_over_speed_ + 1 : 0;
  const bool is_virtual = intervals_over_speed_ >= kMostIntervalsOverSpeed;
  share_ = is_virtual ? 0 : next_share(past, rate, speed, now);
  is_measuring_.store(!is_virtual && (share_ != 0 || past.has_loss || is_over_speed),
                      std::memory_order_relaxed);
}

/// Each step is measured from what the fastest sender does, and not from what it has been told. So
/// the share waits for senders that are far away, and for those that ignore it.
double FairShare::next_share(const Interval& past, double rate, double speed, Time now) {
  const double goal = speed * kLoad;
  const double equal = goal / std::max(past.senders, 1U);
  const double fastest = rate_of(past.most_bits_of_a_sender, last_length_);
  const double highest = share_ == 0 ? goal : std::min(share_ * 5 / 4, goal);
  if (past.senders > 1 && past.has_loss && std::abs(rate - speed) < speed * kTolerance) {
    limits_until_ = now + kLimitPeriod;
    // A full port does not show by how much the senders exceed it, so the fastest are halved.
    return std::max(std::min(fastest / 2, highest), equal);
  }
  if (share_ == 0 || now >= limits_until_) return 0;
  // The senders at the limit divide what the others leave.
  const double room = (goal - rate) / std::max(past.told_senders, 1U);
  const double change =
      std::clamp(fastest + room - share_, std::min(room, 0.0), std::max(room, 0.0));
  return std::max(std::min(share_ + change / 2, highest), equal);
}

}  // namespace uroce::roce::recovery
