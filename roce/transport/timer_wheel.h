// The QPs' wake-up times, in a hierarchical timing wheel (Varghese and Lauck) that is armed lazily.
//
// A QP is in the wheel once, for the earliest of its deadlines. Restarting or cancelling a timer
// only changes a deadline in the QP. The QP then wakes too early, finds nothing due, and asks for a
// later wake-up.
#pragma once

#include "roce/transport/qp.h"

namespace uroce::roce {

class TimerWheel {
 public:
  void wake_by(Qp& qp, Time time) {
    if (time < qp.wake_at) insert(qp, time);
  }
  void cancel(Qp& qp);

  /// No QP wakes before this time.
  [[nodiscard]] Time next_expiry() const { return next_expiry_; }

  /// Takes a QP whose wake-up time has come out of the wheel. Null if there is none.
  Qp* pop_expired(Time now);

 private:
  // A time is read as a number with 6-bit digits. A QP's level is the highest digit in which its
  // time differs from `base_`, and its slot is the value of that digit.
  static constexpr size_t kDigitBits = 6;
  static constexpr size_t kSlots = size_t{1} << kDigitBits;
  static constexpr size_t kLevels = (63 + kDigitBits - 1) / kDigitBits;

  using List = QpList<&Qp::timer_hook>;
  struct Slot {
    List qps;
    Time earliest = kNever;
  };

  void insert(Qp& qp, Time time);
  /// Moves the QPs of the first occupied slot to `expired_` or to a lower level.
  void cascade(Time now);
  void find_next_expiry();
  /// Null if the wheel is empty.
  Slot* first_slot();

  Time next_expiry_ = kNever;
  /// No QP in a slot wakes before this time.
  Time base_{};
  List expired_;
  /// A bit for each slot that may hold QPs.
  std::array<uint64_t, kLevels> occupied_{};
  std::array<std::array<Slot, kSlots>, kLevels> levels_;
};

}  // namespace uroce::roce
