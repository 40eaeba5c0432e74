#include "test/support/cubic_flow.h"

#include <algorithm>
#include <cmath>

namespace uroce::test {
namespace {

/// Ethernet, IPv4, and TCP with timestamps.
constexpr size_t kTcpHeaders = 66;
constexpr double kCubicBeta = 0.7;
constexpr double kCubicC = 0.4;

}  // namespace

CubicFlow::CubicFlow(Station& bottleneck, uint32_t segment_size, Duration round_trip, Time now)
    : bottleneck_(bottleneck), frame_size_(segment_size + kTcpHeaders), round_trip_(round_trip) {
  run(now);
}

void CubicFlow::run(Time now) {
  for (; !in_flight_.empty() && next_event() <= now; in_flight_.pop_front()) {
    if (!in_flight_.front().is_lost) {
      ++delivered_;
      if (in_flight_.front().sent_at >= cut_at_) grow(now);
    } else if (in_flight_.front().sent_at >= cut_at_) {
      cut(now);
    }
  }
  while (static_cast<double>(in_flight_.size() + 1) <= window_) {
    const std::optional<Time> left_at = bottleneck_.queue_at_switch(frame_size_, now);
    // A loss shows once the segments before it have been answered.
    in_flight_.push_back({now, left_at.value_or(now) + round_trip_, !left_at});
  }
}

Duration CubicFlow::link_time() const {
  return delivered_ * bottleneck_.time_on_cable(frame_size_);
}

void CubicFlow::grow(Time now) {
  if (last_peak_ == 0) {
    ++window_;
    return;
  }
  const double seconds = std::chrono::duration<double>(now - cut_at_ + round_trip_).count();
  const double to_peak = std::cbrt((last_peak_ - window_after_cut_) / kCubicC);
  const double cubic = last_peak_ + kCubicC * std::pow(seconds - to_peak, 3);
  reno_window_ +=
      (reno_window_ < last_peak_ ? 3 * (1 - kCubicBeta) / (1 + kCubicBeta) : 1) / window_;
  window_ = std::max(window_ + std::clamp(cubic / window_ - 1, 0.0, 0.5), reno_window_);
}

void CubicFlow::cut(Time now) {
  // Fast convergence: a flow that is losing ground aims lower.
  last_peak_ = window_ < last_peak_ ? window_ * (1 + kCubicBeta) / 2 : window_;
  window_ = reno_window_ = window_after_cut_ = std::max(window_ * kCubicBeta, 2.0);
  cut_at_ = now;
}

}  // namespace uroce::test
