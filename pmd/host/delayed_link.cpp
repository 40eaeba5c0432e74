#include "pmd/host/delayed_link.h"

#include <new>

namespace uroce::pmd {

std::span<const wire::RxFrame> DelayedLink::receive(Time now) {
  for (; lent_ > 0; --lent_) held_.pop_front();
  if (held_.size() < kMostFrames) {
    for (const wire::RxFrame& frame : lower_.receive(now)) hold(frame, now + delay_);
  }
  for (; lent_ < burst_.size() && deadline() <= now; ++lent_) {
    burst_[lent_] = held_[lent_].frame;
    burst_[lent_].data = held_[lent_].bytes.data();
  }
  return {burst_.data(), lent_};
}

void DelayedLink::hold(const wire::RxFrame& frame, Time due) noexcept {
  try {
    held_.push_back({due, frame, {frame.data, frame.data + frame.size}});
  } catch (const std::bad_alloc&) {
    ++counters_.impair_lost;
  }
}

}  // namespace uroce::pmd
