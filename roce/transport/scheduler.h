// Which QPs have something to send. An idle QP is in none of these lists.
#pragma once

#include <utility>

#include "roce/transport/qp.h"

namespace uroce::roce {

/// A responder acknowledges a message without AckReq once its QP has been quiet for this long, and
/// at most half as long again.
inline constexpr Duration kAckDelay = std::chrono::milliseconds(1);

class Scheduler {
 public:
  /// The QP has requests or READ responses to send, and joins the end of the round robin.
  void give_turn(Qp& qp) {
    if (!qp.turn_hook.is_linked()) turns_.push_back(qp);
  }
  [[nodiscard]] bool has_turns() const { return !is_empty(turns_); }
  Qp* next_turn() { return pop(turns_); }
  void prefetch_next_turns() const { prefetch_senders(turns_.begin(), turns_.end()); }

  /// The QP has an ACK, NAK or CNP to send, which need not wait behind other QPs' data.
  void schedule_ack(Qp& qp) {
    if (std::exchange(qp.ack_list, AckList::urgent) == AckList::urgent) return;
    qp.ack_hook.unlink();
    acks_.push_back(qp);
  }
  [[nodiscard]] bool has_acks() const { return !is_empty(acks_); }
  Qp* next_ack() {
    Qp* qp = pop(acks_);
    if (qp != nullptr) qp->ack_list = AckList::none;
    return qp;
  }

  /// The QP has received a message that did not ask for an ACK.
  void delay_ack(Qp& qp, Time now) {
    qp.responder.ack_delayed = true;
    qp.responder.last_request_at = now;
    if (qp.ack_list != AckList::none) return;
    qp.ack_list = AckList::delayed;
    delayed_acks_.push_back(qp);
    next_ack_scan_ = std::min(next_ack_scan_, now + kAckDelay);
  }
  /// When to call schedule_delayed_acks() next.
  [[nodiscard]] Time next_ack_scan() const { return next_ack_scan_; }
  /// Schedules the delayed ACKs of the QPs that have received no request after `quiet_since`.
  void schedule_delayed_acks(Time quiet_since, Time now) {
    for (auto next = delayed_acks_.begin(); next != delayed_acks_.end();) {
      if (Qp& qp = *next++; qp.responder.last_request_at <= quiet_since) schedule_ack(qp);
    }
    next_ack_scan_ = delayed_acks_.empty() ? kNever : now + kAckDelay / 2;
  }

  /// The QP's next hop is not known yet. It gets no turn until the network changes.
  void park(Qp& qp) {
    qp.turn_hook.unlink();
    parked_.push_back(qp);
  }
  void unpark_all() { turns_.splice(turns_.end(), parked_); }

  void remove(Qp& qp) {
    qp.turn_hook.unlink();
    qp.ack_hook.unlink();
    qp.ack_list = AckList::none;
    if (delayed_acks_.empty()) next_ack_scan_ = kNever;
  }

  /// Asks the engine to look at the QP's queues. Only this function may be called from any thread.
  void ring_doorbell(Qp& qp) {
    if (qp.doorbell_rung.exchange(true)) return;
    qp.next_doorbell = doorbells_.load(std::memory_order_relaxed);
    while (!doorbells_.compare_exchange_weak(qp.next_doorbell, &qp)) {
    }
  }
  [[nodiscard]] bool has_doorbells() const { return doorbells_.load() != nullptr; }

  template <class Handle>
  void take_doorbells(Handle handle) {
    while (has_doorbells()) {
      for (Qp* next = doorbells_.exchange(nullptr); next != nullptr;) {
        Qp& qp = *std::exchange(next, next->next_doorbell);
        qp.doorbell_rung = false;
        handle(qp);
      }
    }
  }

 private:
  /// Boost's empty() also tests for a null link, which a list's head never has.
  static bool is_empty(const auto& list) { return list.begin() == list.end(); }

  template <class List>
  static Qp* pop(List& list) {
    if (is_empty(list)) return nullptr;
    Qp& qp = list.front();
    list.pop_front();
    return &qp;
  }

  QpList<&Qp::turn_hook> turns_;
  QpList<&Qp::ack_hook> acks_;
  QpList<&Qp::ack_hook> delayed_acks_;
  Time next_ack_scan_ = kNever;
  std::atomic<Qp*> doorbells_ = nullptr;
  QpList<&Qp::turn_hook> parked_;
};

}  // namespace uroce::roce
