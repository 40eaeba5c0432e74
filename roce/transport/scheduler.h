// Which QPs have something to do, and when. An idle QP is in none of these lists.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <utility>

#include "roce/transport/qp.h"

namespace uroce::roce {

using Uncounted = boost::intrusive::constant_time_size<false>;
template <Qp::ListHook Qp::* Hook>
using QpList =
    boost::intrusive::list<Qp, boost::intrusive::member_hook<Qp, Qp::ListHook, Hook>, Uncounted>;

class Scheduler {
 public:
  /// It has data to send, and joins the end of the line.
  void give_turn(Qp& qp) {
    if (!qp.turn_hook.is_linked()) turns_.push_back(qp);
  }
  /// It owes only an ACK or NAK, which need not wait behind other QPs' data.
  void answer_soon(Qp& qp) {
    if (!qp.answer_hook.is_linked()) answers_.push_back(qp);
  }
  [[nodiscard]] bool has_work() const { return !turns_.empty() || !answers_.empty(); }
  [[nodiscard]] bool has_turns() const { return !turns_.empty(); }
  Qp* next_turn() {
    Qp* qp = pop(turns_);
    if (!turns_.empty()) turns_.front().prefetch();
    return qp;
  }
  Qp* next_answer() { return pop(answers_); }

  /// It gets no turn until the network changes.
  void park(Qp& qp) {
    qp.turn_hook.unlink();
    parked_.push_back(qp);
  }
  void unpark_all() { turns_.splice(turns_.end(), parked_); }

  /// Only ever moves a wake-up forward: a QP that is woken early asks again. That makes restarting
  /// a timer, which every ACK does, one store.
  void wake_by(Qp& qp, Time time) {
    if (!qp.timer_hook.is_linked() || time < qp.wake_at) move_timer(qp, time);
  }
  [[nodiscard]] Time next_wake() const {
    return timers_.empty() ? kNever : timers_.begin()->wake_at;
  }
  Qp* next_woken(Time now) {
    if (next_wake() > now) return nullptr;
    Qp& qp = *timers_.begin();
    qp.timer_hook.unlink();
    return &qp;
  }

  static void forget(Qp& qp) {
    qp.turn_hook.unlink();
    qp.answer_hook.unlink();
    qp.window_hook.unlink();
    qp.timer_hook.unlink();
  }

  /// Asks the engine to look at the QP's queues. This alone may be called from any thread.
  void ring_doorbell(Qp& qp) {
    if (qp.doorbell_rung.exchange(true)) return;
    qp.next_doorbell = doorbells_.load(std::memory_order_relaxed);
    while (!doorbells_.compare_exchange_weak(qp.next_doorbell, &qp)) {
    }
  }
  [[nodiscard]] bool doorbell_rang() const { return doorbells_.load() != nullptr; }

  template <class Attend>
  void answer_doorbells(Attend attend) {
    while (doorbell_rang()) {
      for (Qp* next = doorbells_.exchange(nullptr); next != nullptr;) {
        Qp& qp = *std::exchange(next, next->next_doorbell);
        qp.doorbell_rung = false;
        attend(qp);
      }
    }
  }

 private:
  struct WakesEarlier {
    bool operator()(const Qp& a, const Qp& b) const { return a.wake_at < b.wake_at; }
  };

  [[gnu::noinline]] void move_timer(Qp& qp, Time time) {
    qp.timer_hook.unlink();
    qp.wake_at = time;
    timers_.insert(qp);
  }

  template <class Line>
  static Qp* pop(Line& line) {
    if (line.empty()) return nullptr;
    Qp& qp = line.front();
    line.pop_front();
    return &qp;
  }

  QpList<&Qp::turn_hook> turns_;
  QpList<&Qp::turn_hook> parked_;
  QpList<&Qp::answer_hook> answers_;
  boost::intrusive::multiset<Qp, boost::intrusive::member_hook<Qp, Qp::TreeHook, &Qp::timer_hook>,
                             boost::intrusive::compare<WakesEarlier>, Uncounted>
      timers_;
  std::atomic<Qp*> doorbells_ = nullptr;
};

}  // namespace uroce::roce
