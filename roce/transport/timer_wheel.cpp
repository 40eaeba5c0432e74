#include "roce/transport/timer_wheel.h"

namespace uroce::roce {

[[gnu::noinline]] void TimerWheel::insert(Qp& qp, Time time) {
  time = std::max(time, base_);
  const auto digits = static_cast<uint64_t>(time.time_since_epoch().count());
  const uint64_t difference = digits ^ static_cast<uint64_t>(base_.time_since_epoch().count());
  const size_t level = (std::bit_width(difference | 1) - 1) / kDigitBits;
  const size_t index = (digits >> (level * kDigitBits)) % kSlots;

  Slot& slot = levels_[level][index];
  qp.timer_hook.unlink();
  slot.earliest = slot.qps.empty() ? time : std::min(slot.earliest, time);
  slot.qps.push_back(qp);
  occupied_[level] |= uint64_t{1} << index;
  qp.wake_at = time;
  next_expiry_ = std::min(next_expiry_, time);
}

void TimerWheel::cancel(Qp& qp) {
  qp.timer_hook.unlink();
  qp.wake_at = kNever;
  find_next_expiry();
}

Qp* TimerWheel::pop_expired(Time now) {
  while (expired_.empty()) {
    if (next_expiry_ > now) return nullptr;
    cascade(now);
  }
  Qp& qp = expired_.front();
  expired_.pop_front();
  qp.wake_at = kNever;
  return &qp;
}

void TimerWheel::cascade(Time now) {
  if (Slot* slot = first_slot(); slot != nullptr && slot->earliest <= now) {
    base_ = slot->earliest;
    List qps;
    qps.swap(slot->qps);
    while (!qps.empty()) {
      Qp& qp = qps.front();
      qps.pop_front();
      qp.wake_at <= now ? expired_.push_back(qp) : insert(qp, qp.wake_at);
    }
  }
  find_next_expiry();
}

void TimerWheel::find_next_expiry() {
  const Slot* next = first_slot();
  next_expiry_ = next != nullptr ? next->earliest : kNever;
}

TimerWheel::Slot* TimerWheel::first_slot() {
  for (size_t level = 0; level < kLevels; ++level) {
    for (uint64_t& bits = occupied_[level]; bits != 0; bits &= bits - 1) {
      Slot& slot = levels_[level][std::countr_zero(bits)];
      if (!slot.qps.empty()) return &slot;
    }
  }
  return nullptr;
}

}  // namespace uroce::roce
